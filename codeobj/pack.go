package codeobj

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/wavegraft/wavegraft/target"
)

// rawMap is a MessagePack map whose values stay encoded.
type rawMap map[string]string

// notesWith returns the notes that o has once it holds g.
func (o *Object) notesWith(g *Graft) []Note {
	replaced := make(map[string]string)
	var added []string
	for i := range g.Kernels {
		if k := &g.Kernels[i]; k.Name == "" {
			continue
		} else if o.Kernel(k.Name) != nil {
			replaced[k.Name] = o.packKernel(k)
		} else {
			added = append(added, o.packKernel(k))
		}
	}
	notes, parts := slices.Clone(o.notes), o.metadata
	if len(parts) == 0 {
		notes, parts = append(notes, metadataNote(nil)), []noteParts{{header: o.newHeader()}}
	}
	for i, n := range notes {
		if n.isMetadata() {
			notes[i].Data = parts[0].pack(replaced, added)
			parts, added = parts[1:], nil
		}
	}
	return append(notes, g.Notes...)
}

func (o *Object) newHeader() rawMap {
	header := rawMap{"amdhsa.version": pack([]int{1, min(o.Version-3, 2)})}
	if o.Version >= 4 {
		header["amdhsa.target"] = pack("amdgcn-amd-amdhsa--" + o.Target.String())
	}
	return header
}

// pack returns the note, with some kernels replaced, by name, and others added.
func (n noteParts) pack(replaced map[string]string, added []string) []byte {
	kernels := make([]string, len(n.kernels))
	for i, k := range n.kernels {
		kernels[i] = cmp.Or(replaced[k.name], k.raw)
	}
	root := maps.Clone(n.header)
	root[kernelsKey] = packArray(append(kernels, added...))
	return []byte(root.pack())
}

func (o *Object) packKernel(k *GraftKernel) string {
	m := k.Metadata
	if m.Lanes == 0 {
		m.takeFrom(o.Target.Processor, k.Descriptor)
	}
	if symbol := k.Name + DescriptorSuffix; m.Symbol != symbol {
		m.Name, m.Symbol = k.Name, symbol
	}
	if m.MaxGroupSize == 0 {
		m.MaxGroupSize = target.MaxGroupSize
	}
	m.KernargAlign = max(m.KernargAlign, 4)
	m.LDS, m.Scratch = int(k.Descriptor.LDSSize), int(k.Descriptor.ScratchSize)
	if old := o.Kernel(k.Name); old != nil && old.HasMetadata && old.Metadata.raw == m.raw {
		return packChanges(kernelKeys, &m, &old.Metadata, entriesOf(m.raw)) // it has been read before
	}
	return packMap(kernelKeys, &m, m.raw)
}

// packMap encodes value. What it has in common with the map that it was read from, and the keys
// that it has no field for, keep their bytes.
func packMap[T any](keys schema[T], value *T, readFrom string) string {
	var before T
	entries := make(rawMap)
	if readFrom != "" {
		unpackMap(newUnpacker(readFrom), keys, &before, entries)
	}
	return packChanges(keys, value, &before, entries)
}

func entriesOf(packed string) rawMap {
	entries, r := make(rawMap, len(kernelKeys)), newUnpacker(packed)
	r.eachKey(func(name string) { entries[name] = r.skip() })
	return entries
}

// packChanges encodes value, given the entries that before was read from.
func packChanges[T any](keys schema[T], value, before *T, entries rawMap) string {
	for name, k := range keys {
		field := k.field(value)
		switch _, present := entries[name]; {
		case present && sameField(field, k.field(before)):
		case !k.required && reflect.ValueOf(field).Elem().IsZero():
			delete(entries, name)
		default:
			entries[name] = packField(field)
		}
	}
	return entries.pack()
}

func sameField(a, b any) bool {
	if args, ok := a.(*[]Arg); ok {
		return slices.Equal(*args, *b.(*[]Arg))
	}
	return reflect.ValueOf(a).Elem().Equal(reflect.ValueOf(b).Elem())
}

func packField(field any) string {
	args, ok := field.(*[]Arg)
	if !ok {
		return pack(field)
	}
	packed := make([]string, len(*args))
	for i, a := range *args {
		packed[i] = packMap(argKeys, &a, a.raw)
	}
	return packArray(packed)
}

// packer writes to memory, so it cannot fail.
type packer struct {
	bytes.Buffer
	encoder *msgpack.Encoder
}

func newPacker() *packer {
	p := &packer{}
	p.encoder = msgpack.NewEncoder(&p.Buffer)
	return p
}

func pack(value any) string {
	p := newPacker()
	_ = p.encoder.Encode(value)
	return p.String()
}

func packArray(elements []string) string {
	p := newPacker()
	_ = p.encoder.EncodeArrayLen(len(elements))
	for _, element := range elements {
		p.WriteString(element)
	}
	return p.String()
}

// pack sorts the keys, as LLVM does.
func (m rawMap) pack() string {
	p := newPacker()
	_ = p.encoder.EncodeMapLen(len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		_ = p.encoder.EncodeString(name)
		p.WriteString(m[name])
	}
	return p.String()
}
