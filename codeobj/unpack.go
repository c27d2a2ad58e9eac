package codeobj

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var (
	errNamelessKernel = errors.New("a kernel has no name")
	errEmptyArgument  = errors.New("an argument has no keys")
)

// unpacker walks MessagePack. Its strings share the document's memory, and it neither recurses
// nor allocates on a count that the document states. After an error it reads only zeros.
type unpacker struct {
	document string
	source   *strings.Reader
	decoder  *msgpack.Decoder
	args     []Arg // reused from kernel to kernel
	err      error
}

func newUnpacker(document string) *unpacker {
	source := strings.NewReader(document)
	return &unpacker{document: document, source: source, decoder: msgpack.NewDecoder(source)}
}

func (r *unpacker) offset() int { return len(r.document) - r.source.Len() }

func (r *unpacker) fail(err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("byte %d: %w", r.offset(), err)
		r.source.Reset("")
	}
}

// length checks a count just read: each thing counted takes at least a byte.
func (r *unpacker) length(n int, err error) int {
	if r.fail(err); n > r.source.Len() {
		r.fail(io.ErrUnexpectedEOF)
		return 0
	}
	return max(n, 0)
}

func (r *unpacker) string() string {
	if rest := r.document[r.offset():]; rest != "" && msgpcode.IsFixedString(rest[0]) { // as nearly all are
		if end := 1 + int(rest[0]&msgpcode.FixedStrMask); end <= len(rest) {
			r.source.Reset(rest[end:])
			return rest[1:end]
		}
	}
	n, start := r.length(r.decoder.DecodeBytesLen()), r.offset()
	_, err := r.source.Seek(int64(n), io.SeekCurrent)
	r.fail(err)
	return r.document[start : start+n]
}

func (r *unpacker) int() int {
	n, err := r.decoder.DecodeInt64()
	if r.fail(err); n < 0 || n > math.MaxUint32 {
		r.fail(fmt.Errorf("%d is no size or count", n))
	}
	return int(n)
}

// eachKey reads a map. visit must read or skip the value.
func (r *unpacker) eachKey(visit func(name string)) {
	for n := r.length(r.decoder.DecodeMapLen()); n > 0 && r.err == nil; n-- {
		visit(r.string())
	}
}

// eachElement reads an array. visit must read or skip the element.
func (r *unpacker) eachElement(visit func()) {
	for n := r.length(r.decoder.DecodeArrayLen()); n > 0 && r.err == nil; n-- {
		visit()
	}
}

// skip passes over a value and returns its encoding.
func (r *unpacker) skip() string {
	start := r.offset()
	for pending := 1; pending > 0 && r.err == nil; pending-- {
		switch code, err := r.decoder.PeekCode(); {
		case err != nil:
			r.fail(err)
		case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
			pending += 2 * r.length(r.decoder.DecodeMapLen())
		case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
			pending += r.length(r.decoder.DecodeArrayLen())
		case msgpcode.IsString(code) || msgpcode.IsBin(code):
			r.string()
		case msgpcode.IsExt(code):
			r.fail(errors.New("MessagePack extensions are not supported"))
		default:
			r.fail(r.decoder.Skip())
		}
	}
	return r.document[start:r.offset()]
}

// unpackMap reads a map into the fields of value and returns its encoding. If entries is not nil,
// it gets the encoding of each key's value.
func unpackMap[T any](r *unpacker, keys schema[T], value *T, entries rawMap) string {
	start := r.offset()
	r.eachKey(func(name string) {
		at := r.offset()
		if k, ok := keys[name]; ok {
			r.field(k.field(value))
		} else {
			r.skip()
		}
		if entries != nil {
			entries[name] = r.document[at:r.offset()]
		}
	})
	return r.document[start:r.offset()]
}

func (r *unpacker) field(field any) {
	switch field := field.(type) {
	case *int:
		*field = r.int()
	case *string:
		*field = r.string()
	case *bool:
		var err error
		*field, err = r.decoder.DecodeBool()
		r.fail(err)
	case *[3]int:
		sizes := field[:0]
		r.eachElement(func() { sizes = append(sizes, r.int()) })
	case *[]Arg:
		r.args = r.args[:0]
		r.eachElement(func() {
			r.args = append(r.args, Arg{})
			a := &r.args[len(r.args)-1]
			if a.raw = unpackMap(r, argKeys, a, nil); len(a.raw) <= 1 {
				r.fail(errEmptyArgument)
			}
		})
		*field = slices.Clone(r.args)
	}
}
