package replay

import (
	"cmp"
	"slices"
)

// move says where a range of addresses has gone.
type move struct{ from, size, to uint64 }

// moves maps addresses. It is sorted by origin.
type moves []move

func sorted(m moves) moves {
	slices.SortFunc(m, func(a, b move) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.size, b.size)) })
	return m
}

// apply returns where an address has gone. The end of a range goes with it, unless another starts there.
func (m moves) apply(address uint64) (uint64, bool) {
	i, _ := slices.BinarySearchFunc(m, address, func(m move, address uint64) int { return cmp.Or(cmp.Compare(m.from, address), -1) })
	if i == 0 || address-m[i-1].from > m[i-1].size {
		return address, false
	}
	return m[i-1].to + address - m[i-1].from, true
}

// changesAny reports whether any address maps to another.
func (m moves) changesAny() bool {
	return slices.ContainsFunc(m, func(m move) bool { return m.from != m.to })
}

func (m moves) reversed() moves {
	back := make(moves, len(m))
	for i, forth := range m {
		back[i] = move{forth.to, forth.size, forth.from}
	}
	return sorted(back)
}

// applyToAll maps whatever looks like an address at a multiple of 4 bytes in data. It returns data
// itself if nothing does, and else a copy in spare.
func (m moves) applyToAll(data []byte, spare *[]byte) []byte {
	low, reach := m[0].from, m[len(m)-1].from+m[len(m)-1].size-m[0].from
	result := data
	for i := 0; i+8 <= len(data); i += 4 {
		word := le.Uint64(data[i:])
		if word-low > reach {
			continue
		}
		if to, found := m.apply(word); found && to != word {
			if &result[0] == &data[0] {
				*spare = append((*spare)[:0], data...)
				result = *spare
			}
			le.PutUint64(result[i:], to)
			i += 4
		}
	}
	return result
}
