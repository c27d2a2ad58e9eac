package container

import (
	"bytes"
	"debug/elf"
	"fmt"
	"iter"
	"slices"
)

// maxFalseHeaders bounds the time that a scan spends on bytes that only look like headers.
const maxFalseHeaders = 1000

// embedded is a file of no known format, with the units that a scan found in it.
type embedded struct {
	at    region
	units []*unit
}

func (r *reader) scanWhole(whole region) part {
	return &embedded{at: whole, units: r.scan(whole)}
}

// scan finds units at any alignment among other data, such as byte arrays in a program.
func (r *reader) scan(room region) []*unit {
	var units []*unit
	next, rejected := room.start, 0
	for candidate, head := range r.headers(room, elfMagic, bundleMagic, compressedMagic, offloadMagic) {
		if r.damaged >= maxDamage {
			break
		}
		if candidate.start < next {
			continue
		}
		u, err := r.parseUnit(candidate)
		if err == nil && len(u.entries)+len(u.damage) > 0 {
			units, next = append(units, r.keep(u)), u.at.end()
			continue
		}
		// Programs that handle bundles hold the magic too, but hardly a whole header.
		if err != nil && isCodeObject(head) {
			r.damage(candidate, err)
		}
		if rejected++; rejected == maxFalseHeaders {
			r.damage(candidate, fmt.Errorf("gave up the search after %d false headers", rejected))
			break
		}
	}
	return units
}

// nextBundle returns room from the next bundle on, or nothing. It passes over bare code objects,
// which after damage are the remains of a bundle.
func (r *reader) nextBundle(room region) region {
	for candidate := range r.headers(room, bundleMagic, compressedMagic, offloadMagic) {
		return candidate
	}
	return room.from(room.size)
}

// headers yields, in order, the rest of room from each plausible header, and its first bytes.
func (r *reader) headers(room region, magics ...string) iter.Seq2[region, []byte] {
	return func(yield func(region, []byte) bool) {
		buffer := make([]byte, min(room.size, chunkSize+headSize))
		for ; room.size > 0; room = room.from(chunkSize) {
			chunk := buffer[:min(room.size, int64(len(buffer)))]
			if err := room.fill(chunk); err != nil {
				r.damage(room, err)
				return
			}
			for _, at := range indexAll(chunk, magics) {
				head := chunk[at:min(at+headSize, len(chunk))]
				if at < chunkSize && plausible(head) && !yield(room.from(int64(at)), head) {
					return
				}
			}
		}
	}
}

func indexAll(data []byte, magics []string) []int {
	var found []int
	for _, magic := range magics {
		for at := 0; ; at++ {
			i := bytes.Index(data[at:], []byte(magic))
			if i < 0 {
				break
			}
			at += i
			found = append(found, at)
		}
	}
	slices.Sort(found)
	return found
}

// plausible tests the fields after a magic, which four bytes of any large file can match.
func plausible(head []byte) bool {
	switch {
	case len(head) < headSize:
		return false
	case has(head, bundleMagic):
		return le.Uint64(head[len(bundleMagic):])-1 < maxBundleEntries
	case has(head, compressedMagic):
		return le.Uint16(head[4:])-1 < 3 && method(le.Uint16(head[6:])) <= methodZstd
	case has(head, offloadMagic):
		return le.Uint32(head[4:])-1 < 2
	}
	return isCodeObject(head) && elf.Version(le.Uint32(head[20:])) == elf.EV_CURRENT && le.Uint16(head[52:]) == headSize
}
