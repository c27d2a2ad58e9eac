package tool

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
)

// pack gives the same bytes for the same value.
func pack(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := msgpack.NewEncoder(&out)
	encoder.UseCompactInts(true)
	err := encoder.Encode(value)
	return out.Bytes(), err
}

// numbers are most of a note, and encoding them by reflection is slow.
type numbers []int

func (list numbers) EncodeMsgpack(e *msgpack.Encoder) error {
	err := e.EncodeArrayLen(len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		err = e.EncodeInt(int64(list[i]))
	}
	return err
}

// packedByName is encoded in the order of its keys, which the library does for few kinds of map.
type packedByName map[string]msgpack.RawMessage

func (m packedByName) EncodeMsgpack(e *msgpack.Encoder) error {
	err := e.EncodeMapLen(len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		err = errors.Join(err, e.EncodeString(name), m[name].EncodeMsgpack(e))
	}
	return err
}
