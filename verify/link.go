package verify

import (
	"encoding/binary"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
)

// link returns a copy of an unlinked object in which calls and branches between its own symbols
// have their offsets, so that they can be followed.
func link(obj *codeobj.Object) (*codeobj.Object, error) {
	linked, err := codeobj.Parse(slices.Clone(obj.Image()))
	if err != nil {
		return nil, err
	}
	for _, r := range linked.Relocations() {
		place := linked.Code(r.Address) // lies in the copy
		if len(place) < 4 {
			continue
		}
		distance := int64(r.Symbol.Value-r.Address) + r.Addend
		if !r.Symbol.Defined {
			distance = 1<<40 | 1<<30 // out of the object
		}
		switch r.Type {
		case codeobj.Rel32, codeobj.Rel32Lo:
			binary.LittleEndian.PutUint32(place, uint32(distance))
		case codeobj.Rel32Hi:
			binary.LittleEndian.PutUint32(place, uint32(distance>>32))
		case codeobj.Rel16:
			if r.Symbol.Defined {
				binary.LittleEndian.PutUint16(place, uint16((distance-4)/4))
			}
		}
	}
	return linked, nil
}
