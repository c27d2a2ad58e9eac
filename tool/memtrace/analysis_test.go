package memtrace

import (
	"math/rand/v2"
	"testing"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

func judge(h *hardware, space, kind string, bytes int, active uint64, address func(lane int) int) results.Access {
	sum := site{Access: results.Access{Site: results.Site{Space: space, Kind: kind, LaneBytes: bytes}}}
	r := &trace.Row{
		Dispatch: &trace.Dispatch{Apertures: trace.Apertures{Shared: 1 << 16, Scratch: 2 << 16}},
		Location: &trace.Location{Site: sum.Site}, Active: active, Addresses: make([]uint64, 64),
	}
	for lane := range r.Lanes() {
		r.Addresses[lane] = uint64(address(lane))
	}
	new(analyst).add(&sum, h, r, routesOf(r))
	return sum.Access
}

const allLanes = ^uint64(0)

func every(stride int) func(int) int { return func(lane int) int { return stride * lane } }

func TestCacheLinesEqualACountOfEveryByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		space, size, reach := []string{"global", scratch}[random.IntN(2)], []int{1, 2, 4, 8, 12, 16}[random.IntN(6)], 1+random.IntN(3000)
		bytes, lines := map[int]bool{}, map[int]bool{}
		got := judge(&cdna, space, load, size, random.Uint64()|1, func(lane int) int {
			address := random.IntN(reach)
			for at := address; at < address+size; at++ {
				placed := at
				if space == scratch {
					placed = at/4*256 + 4*lane + at%4
				}
				bytes[placed], lines[placed/64] = true, true
			}
			return address
		})
		if int(got.CacheLines) != len(lines) || int(got.FewestCacheLines) != (len(bytes)+63)/64 {
			t.Fatalf("%s, %d bytes: %d lines and at least %d, want %d for %d bytes", space, size, got.CacheLines, got.FewestCacheLines, len(lines), len(bytes))
		}
	}
}

func TestBankConflictsFollowEachGenerationsRules(t *testing.T) {
	pair := func(other int) uint64 { return 1 | 1<<other }
	for _, c := range []struct {
		name              string
		on                *hardware
		kind              string
		bytes             int
		active            uint64
		address           func(int) int
		cycles, conflicts uint64
	}{
		{"a row", &cdna, load, 4, allLanes, every(4), 2, 0},
		{"a column", &cdna, load, 4, allLanes, every(128), 64, 62},
		{"a padded column", &cdna, load, 4, allLanes, every(132), 2, 0},
		{"a broadcast", &cdna, load, 4, allLanes, every(0), 2, 0},
		{"bytes of one dword", &cdna, store, 1, allLanes, every(1), 2, 0},
		{"one counter", &cdna, atomic, 4, allLanes, every(0), 64, 62},
		{"a row of doubles", &cdna, load, 8, allLanes, every(8), 4, 0},
		{"a row of vectors", &cdna3, load, 16, allLanes, every(16), 8, 0},
		{"a wave of 32", &rdna3, store, 4, 1<<32 - 1, every(8), 2, 1},
		{"a row in 64 banks", &cdna4, load, 4, allLanes, every(4), 1, 0},
		{"a column in 64 banks", &cdna4, load, 4, allLanes, every(128), 32, 31},
		{"vectors in 64 banks", &cdna4, load, 16, allLanes, every(16), 4, 0},
		{"lanes 0 and 20 load together", &cdna3, load, 16, pair(20), every(256), 2, 1},
		{"and store apart", &cdna3, store, 16, pair(20), every(256), 2, 0},
		{"lanes 0 and 4 load apart", &rdna3, load, 16, pair(4), every(256), 2, 0},
		{"but not on gfx12", &rdna4, load, 16, pair(4), every(256), 2, 1},
		{"lanes 0 and 12 on gfx950", &cdna4, load, 16, pair(12), every(256), 2, 1},
	} {
		if got := judge(c.on, shared, c.kind, c.bytes, c.active, c.address); got.BankCycles != c.cycles || got.BankConflicts != c.conflicts {
			t.Errorf("%s: %d cycles and %d conflicts, want %d and %d", c.name, got.BankCycles, got.BankConflicts, c.cycles, c.conflicts)
		}
	}
}

func TestEachLaneIsInOneGroup(t *testing.T) {
	for family, h := range generations {
		for _, rule := range append(h.loads[:], h.stores[:]...) {
			var sum, all uint64
			for _, group := range rule.groups {
				sum, all = sum+group, all|group
			}
			if sum != allLanes || all != allLanes {
				t.Errorf("%v has the groups %x", family, rule.groups)
			}
		}
	}
}

func TestAFlatAccessIsJudgedWhereEachLaneWent(t *testing.T) {
	got := judge(&cdna, flat, load, 4, allLanes, func(lane int) int { return []int{0x1000 + 4*lane, 1<<48 + 128*lane, 2 << 48, 2 << 48}[lane/16] })
	if got.CacheLines != 1+2 || got.BankCycles != 16 || got.Bytes != 256 {
		t.Errorf("got %+v", got)
	}
}

func TestTheStrideIsThatOfMostNeighbours(t *testing.T) {
	for name, c := range map[string]struct {
		active  uint64
		address func(int) int
		want    []int64
	}{
		"backwards":        {allLanes, func(lane int) int { return 4096 - 8*lane }, []int64{-8}},
		"rows of a tile":   {allLanes, func(lane int) int { return lane/16*4096 + lane%16*4 }, []int64{4}},
		"every other lane": {0x5555, every(4), []int64{4}},
		"one address":      {allLanes, every(0), []int64{0}},
		"scattered":        {allLanes, func(lane int) int { return lane * lane * 4 }, nil},
		"one lane":         {8, every(4), nil},
	} {
		if got := judge(&cdna, "global", load, 4, c.active, c.address).Strides; len(got) != len(c.want) || len(got) > 0 && got[0].Bytes != c.want[0] {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// The emulator has one shader engine and one die, so these layouts, from HIP's __smid, are tried here.
func TestPlacesAreReadFromEachGenerationsBits(t *testing.T) {
	for _, c := range []struct {
		on   *hardware
		id   uint32
		want trace.Place
	}{
		{&cdna, 0xffff0000 | 6<<13 | 13<<8 | 3<<6 | 2<<4 | 9, trace.Place{Slot: 9, SIMD: 2, ComputeUnit: 13, Engine: 6}},
		{&cdna3, 7<<13 | 8<<8 | 1<<4 | 7, trace.Place{Slot: 7, SIMD: 1, ComputeUnit: 8, Engine: 3, Die: 5}},
		{&rdna3, 5<<18 | 1<<16 | 3<<10 | 1<<8 | 15, trace.Place{Slot: 15, ComputeUnit: 32 + 2*3 + 1, Engine: 5}},
		{&rdna2, 3<<18 | 2<<8, trace.Place{SIMD: 1, Engine: 3}},
	} {
		record, r := make([]byte, addressesAt), trace.Row{Location: new(trace.Location)}
		le.PutUint64(record[idAt:], 0xf5<<32|uint64(c.id))
		if !c.on.readRecord(&r, record) || r.Place != c.want {
			t.Errorf("%#x is %+v, want %+v", c.id, r.Place, c.want)
		}
	}
}

func TestARepeatedRowGetsTheVerdictThatItWouldGetAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, space := range []string{"global", shared, scratch} {
		s := &site{Access: results.Access{Site: results.Site{Space: space, Kind: load, LaneBytes: 4}}}
		var lines, cycles uint64
		for range 2000 {
			base, stride, active := []int{1, 4, 64, 256}[random.IntN(4)]*random.IntN(5), 4<<random.IntN(2), allLanes>>random.IntN(2)
			alone := judge(&cdna4, space, load, 4, active, func(lane int) int { return base + stride*lane })
			lines, cycles = lines+alone.CacheLines, cycles+alone.BankCycles
			r := &trace.Row{Location: &trace.Location{Site: s.Site}, Active: active, Addresses: alone.Sample.Addresses}
			new(analyst).add(s, &cdna4, r, routesOf(r))
		}
		if s.CacheLines != lines || s.BankCycles != cycles {
			t.Errorf("%s: %d lines and %d cycles, want %d and %d", space, s.CacheLines, s.BankCycles, lines, cycles)
		}
	}
}
