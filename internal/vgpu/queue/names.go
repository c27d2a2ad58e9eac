package queue

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

// kernelNames remembers the name of each kernel that ran since code was last loaded, by its descriptor's address.
type kernelNames struct {
	mu    sync.Mutex
	names map[uint64]string
}

func (k *kernelNames) lookup(space *memory.Space, descriptor uint64) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	name, known := k.names[descriptor]
	if !known {
		if k.names == nil {
			k.names = map[uint64]string{}
		}
		name = kernelName(space.Find(descriptor), descriptor)
		k.names[descriptor] = name
	}
	return name
}

func (k *kernelNames) anyIn(region *memory.Region) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for descriptor := range k.names {
		if region.Holds(descriptor, 1) {
			return true
		}
	}
	return false
}

func (k *kernelNames) forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.names)
}

// kernelName finds the loaded code object that holds a descriptor. It starts on a page with its ELF
// header, but not always at the start of its allocation, which small objects share.
func kernelName(region *memory.Region, descriptor uint64) string {
	const page = 4096
	if region == nil || region.Data == nil {
		return ""
	}
	offset := int(descriptor - region.Address)
	for start := offset &^ (page - 1); start >= 0; start -= page {
		if image := loadedImage(region.Data[start:]); bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
			if name, ok := image.descriptorAt(uint64(offset - start)); ok {
				return name
			}
		}
	}
	return ""
}

// loadedImage is a code object as the loader laid it out: indexed by address, and without the
// section headers that package elf needs. It is the program's memory, so nothing in it is trusted.
type loadedImage []byte

func (m loadedImage) from(address uint64) []byte { return m[min(address, uint64(len(m))):] }

func (m loadedImage) read(address uint64, into any) bool {
	_, err := binary.Decode(m.from(address), le, into)
	return err == nil
}

func (m loadedImage) dynamicTags() map[elf.DynTag]uint64 {
	tags := map[elf.DynTag]uint64{}
	var header elf.Header64
	var segment elf.Prog64
	m.read(0, &header)
	for i := range uint64(header.Phnum) {
		if !m.read(header.Phoff+i*uint64(header.Phentsize), &segment) || elf.ProgType(segment.Type) != elf.PT_DYNAMIC {
			continue
		}
		var entry elf.Dyn64
		for at := segment.Vaddr; m.read(at, &entry) && entry.Tag != 0; at += uint64(binary.Size(entry)) {
			tags[elf.DynTag(entry.Tag)] = entry.Val
		}
		break
	}
	return tags
}

// descriptorAt returns the name of the kernel whose descriptor symbol has the given address.
func (m loadedImage) descriptorAt(address uint64) (string, bool) {
	const valueOffset = 8
	tags := m.dynamicTags()
	symbols := m.from(tags[elf.DT_SYMTAB])
	// The table's length is not recorded, but another table follows it.
	for _, tag := range []elf.DynTag{elf.DT_HASH, elf.DT_GNU_HASH, elf.DT_STRTAB} {
		if tags[tag] > tags[elf.DT_SYMTAB] {
			symbols = symbols[:min(uint64(len(symbols)), tags[tag]-tags[elf.DT_SYMTAB])]
		}
	}
	for ; len(symbols) >= elf.Sym64Size; symbols = symbols[elf.Sym64Size:] {
		if le.Uint64(symbols[valueOffset:]) != address {
			continue
		}
		symbol, _, _ := bytes.Cut(m.from(tags[elf.DT_STRTAB]+uint64(le.Uint32(symbols))), []byte{0})
		if name, ok := strings.CutSuffix(string(symbol), ".kd"); ok {
			return name, true
		}
	}
	return "", false
}
