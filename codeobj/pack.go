package codeobj

import (
	"bytes"
	"maps"
	"reflect"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/wavegraft/wavegraft/target"
)

// rawMap is a MessagePack map whose values stay encoded.
type rawMap map[string]string

// notesWith returns the notes that o has once it holds g.
func (o *Object) notesWith(g *Graft) ([]Note, error) {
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
	notes := slices.Clone(o.notes)
	if !slices.ContainsFunc(notes, Note.isMetadata) {
		notes = append(notes, metadataNote([]byte(o.headerOfNewNote().pack())))
	}
	for i, n := range notes {
		if !n.isMetadata() {
			continue
		}
		data, err := replaceKernels(n.Data, replaced, added)
		if err != nil {
			return nil, err
		}
		notes[i].Data, added = data, nil
	}
	return append(notes, g.Notes...), nil
}

// headerOfNewNote returns all of a metadata note but its kernels.
func (o *Object) headerOfNewNote() rawMap {
	if o.noteHeader != nil {
		return o.noteHeader
	}
	header := rawMap{"amdhsa.version": pack([]int{1, min(o.Version-3, 2)})}
	if o.Version >= 4 {
		header["amdhsa.target"] = pack("amdgcn-amd-amdhsa--" + o.Target.String())
	}
	return header
}

func replaceKernels(note []byte, replaced map[string]string, added []string) ([]byte, error) {
	var kernels []string
	root, err := unpackNote(note, func(m Metadata) {
		if packed, ok := replaced[m.kernelName()]; ok {
			m.raw = packed
		}
		kernels = append(kernels, m.raw)
	})
	if err != nil {
		return nil, err
	}
	root[kernelsKey] = packArray(append(kernels, added...))
	return []byte(root.pack()), nil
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
	return packMap(kernelKeys, &m, m.raw)
}

// packMap encodes value. What it has in common with the map that it was read from, and the keys
// that it has no field for, keep their bytes.
func packMap[T any](keys schema[T], value *T, readFrom string) string {
	var before T
	entries := make(rawMap)
	if readFrom != "" {
		unpackMap(newUnpacker(readFrom), keys, &before)
		r := newUnpacker(readFrom)
		r.eachKey(func(name string) { entries[name] = r.skip() })
	}
	for name, k := range keys {
		field := k.field(value)
		switch _, present := entries[name]; {
		case present && reflect.DeepEqual(field, k.field(&before)):
		case !k.required && reflect.ValueOf(field).Elem().IsZero():
			delete(entries, name)
		default:
			entries[name] = packField(field)
		}
	}
	return entries.pack()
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
