package container

import (
	"context"
	"errors"
	"hash/crc32"
	"sort"
)

const zipMagic = "PK\x03\x04"

// The parts of a ZIP64 archive, and where in them the numbers lie that follow a member's data.
const (
	zipLocalSize, zipLocalSumAt     = 30, 14
	zipCentralSize, zipCentralSumAt = 46, 16
	zipSizesSize                    = 16 // both sizes: last in a local header, and last but for its offset in a central one
	zipEndSize, zipDirectoryAt      = 56, 48
	zipLocatorSize, zipEndAt        = 20, 8
	zipTailSize                     = zipEndSize + zipLocatorSize + 22
)

var errUnusualZIP = errors.New("the IREE module's ZIP directory is not as IREE writes it")

// zipDataOffset returns the length of a local header, given its start.
func zipDataOffset(header []byte) int64 {
	b := flatBuffer(header)
	return zipLocalSize + b.number(26, 2) + b.number(28, 2)
}

// mendZIP corrects the headers of IREE's uncompressed ZIP64 archive once its members' data has
// changed in place and moved. archive/zip cannot keep the data where the module expects it.
func mendZIP(ctx context.Context, file region, moves []move) (region, error) {
	moved := func(offset int64) int64 {
		if i := sort.Search(len(moves), func(i int) bool { return moves[i].from.end() > offset }); i > 0 {
			return offset + moves[i-1].to.end() - moves[i-1].from.end()
		}
		return offset
	}
	end := file.size - zipTailSize
	tail, err := file.read("the end of the ZIP archive", uint64(end), zipTailSize)
	if err != nil || !has(tail, "PK\x06\x06") {
		return region{}, errUnusualZIP
	}
	start := moved(int64(le.Uint64(tail[zipDirectoryAt:])))
	le.PutUint64(tail[zipDirectoryAt:], uint64(start))
	le.PutUint64(tail[zipEndSize+zipEndAt:], uint64(end))
	directory, err := file.read("the ZIP directory", uint64(start), uint64(end-start))
	if err != nil {
		return region{}, err
	}
	changes := patches{{start, regionOf(directory)}, {end, regionOf(tail)}}
	for rest, free := flatBuffer(directory), int64(0); len(rest) > 0; {
		const extraSize = 4 + zipSizesSize + 8
		length := zipCentralSize + rest.number(28, 2) + extraSize
		if !has(rest, "PK\x01\x02") || rest.number(30, 4) != extraSize || length > int64(len(rest)) {
			return region{}, errUnusualZIP
		}
		record := rest[:length]
		old, size := record.number(length-8, 8), record.number(length-16, 8)
		header, err := file.read("a ZIP header", uint64(moved(old)), zipLocalSize)
		if err != nil || !has(header, zipMagic) || moved(old) < free {
			return region{}, errUnusualZIP
		}
		first := moved(old) + zipDataOffset(header)
		data, err := file.slice("a ZIP member", uint64(first), uint64(moved(old+zipDataOffset(header)+size)-first))
		if err != nil {
			return region{}, err
		}
		sum := crc32.NewIEEE()
		if _, err := data.writeTo(cancellable{ctx, sum}); err != nil {
			return region{}, err
		}
		changes.put(moved(old)+zipLocalSumAt, encoded(sum.Sum32()))
		changes.put(first-zipSizesSize, encoded(data.size, data.size))
		le.PutUint32(record[zipCentralSumAt:], sum.Sum32())
		for i, number := range []int64{data.size, data.size, moved(old)} {
			le.PutUint64(record[length-24+8*int64(i):], uint64(number))
		}
		rest, free = rest[length:], first+data.size
	}
	return changes.apply(file)
}
