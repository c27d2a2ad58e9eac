package container

import "iter"

// flatBuffer is a FlatBuffer that is read without its schema, since releases of IREE number the
// same fields differently. Places are offsets in it, and whatever lies outside it reads as 0.
type flatBuffer []byte

// maxFields is more than any table of interest has.
const maxFields = 32

func (b flatBuffer) number(at, size int64) int64 {
	var word [8]byte
	if at >= 0 && at+size <= int64(len(b)) {
		copy(word[:], b[at:at+size])
	}
	return int64(le.Uint64(word[:]))
}

// follow returns the place that the offset at a place leads to.
func (b flatBuffer) follow(at int64) int64 { return at + b.number(at, 4) }

// field returns the place of a table's field, or 0 if it is left out.
func (b flatBuffer) field(table int64, index int) int64 {
	layout := table - int64(int32(b.number(table, 4)))
	if row := 4 + 2*int64(index); row < b.number(layout, 2) && b.number(layout+row, 2) != 0 {
		return table + b.number(layout+row, 2)
	}
	return 0
}

func (b flatBuffer) fields(table int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for index := range maxFields {
			if at := b.field(table, index); at != 0 && !yield(at) {
				return
			}
		}
	}
}

// tables returns what a field lists, if it is a vector of tables.
func (b flatBuffer) tables(field int64) (tables []int64) {
	vector := b.follow(field)
	for i := range b.number(vector, 4) {
		table := b.follow(vector + 4 + 4*i)
		if table%4 != 0 || b.number(table, 4) == 0 {
			return nil
		}
		tables = append(tables, table)
	}
	return tables
}
