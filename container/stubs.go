package container

import (
	"bytes"
	"debug/elf"
)

// Stub is the host function that launches a kernel.
type Stub struct {
	Name    string // its symbol; "" in a stripped file
	Address uint64 // in the host file; in an object file, from the start of its section
}

// Stub returns the host function that launches one of the entry's kernels, given by symbol name.
// It needs an ELF host file with symbols, or a stripped one for x86-64. The first call for a file
// reads its symbols and constructors.
func (e *Entry) Stub(kernel string) (Stub, bool) {
	if e.stubs == nil {
		return Stub{}, false
	}
	index := e.stubs()
	if stub, ok := index[stubKey{e.Bundle, kernel}]; ok {
		return stub, true
	}
	stub := index[stubKey{0, kernel}]
	return stub, stub != Stub{}
}

// stubKey names a kernel. Static kernels of different bundles may share a name; bundle 0 means any.
type stubKey struct {
	bundle int
	kernel string
}

type stubIndex map[stubKey]Stub

// stubFinder follows each kernel's handle to its stub. A handle is a word of data that is named
// like the kernel and points at the stub; older compilers used the stub itself.
type stubFinder struct {
	*links
	functions map[uint64]Stub // by address
	found     stubIndex
}

// findStubs returns what it can: damage to a host's tables costs only stubs.
func (h *hostELF) findStubs() stubIndex {
	l, err := readRelocations(h)
	if err != nil {
		return nil
	}
	f := &stubFinder{links: l, functions: make(map[uint64]Stub), found: make(stubIndex)}
	f.readSymbols()
	if !l.relocatable() {
		f.readOffloadEntries()
		if elf.Machine(h.header.Machine) == elf.EM_X86_64 {
			f.readConstructors()
		}
	}
	return f.found
}

func (f *stubFinder) readSymbols() {
	type handle struct {
		name    string
		address uint64
	}
	var handles []handle
	for _, table := range f.symbols {
		names, _ := f.host.sectionBytes(table.names)
		// Names may overlap in the table, but not so that they outgrow it many times over.
		budget := 16 * len(names)
		for i := range table.rows {
			s := &table.rows[i]
			kind := elf.ST_TYPE(s.Info)
			if s.Shndx == 0 || kind != elf.STT_FUNC && (kind != elf.STT_OBJECT || s.Size != 8) || budget < 0 {
				continue
			}
			text, _, _ := bytes.Cut(names[min(int(s.Name), len(names)):], []byte{0})
			budget -= len(text)
			h := handle{string(text), f.base(s) + s.Value}
			if handles = append(handles, h); kind == elf.STT_FUNC {
				f.functions[h.address] = Stub{h.name, s.Value}
			}
		}
	}
	for _, h := range handles {
		f.register(0, h.name, h.address)
	}
}

// register notes a kernel's stub. Where one key has two, neither is kept.
func (f *stubFinder) register(bundle int, kernel string, handle uint64) {
	address := handle
	if _, isFunction := f.functions[handle]; !isFunction && !f.isCode(handle) {
		address = f.word(handle)
	}
	stub, named := f.functions[address]
	if !named {
		if !f.isCode(address) {
			return
		}
		stub.Address = address
	}
	key := stubKey{bundle, kernel}
	if earlier, ok := f.found[key]; ok && earlier != stub {
		stub = Stub{}
	}
	f.found[key] = stub
}

// readOffloadEntries reads the table from which the new offload driver registers kernels.
func (f *stubFinder) readOffloadEntries() {
	const rowSize, handleAt, nameAt, sizeAt = 56, 16, 24, 32
	for _, s := range f.host.holders {
		start, _ := f.addressOf(s)
		for row := start; s.name == "llvm_offload_entries" && row+rowSize <= start+uint64(s.at.size); row += rowSize {
			if f.word(row+sizeAt) == 0 {
				f.register(0, f.text(f.word(row+nameAt)), f.word(row+handleAt))
			}
		}
	}
}

func (f *stubFinder) isCode(address uint64) bool {
	for _, p := range f.host.segments {
		if elf.ProgType(p.Type) == elf.PT_LOAD && address-p.Vaddr < p.Filesz {
			return address != 0 && elf.ProgFlag(p.Flags)&elf.PF_X != 0
		}
	}
	return false
}

// loaded returns the file from the byte at an address on, or nothing.
func (f *stubFinder) loaded(address uint64) region {
	offset, ok := f.host.offsetOf(address)
	if f.relocatable() {
		offset, ok = address, true
	}
	if !ok {
		return f.host.at.first(0)
	}
	return f.host.at.from(int64(min(offset, uint64(f.host.at.size))))
}

// word returns the pointer at an address, or 0.
func (f *stubFinder) word(address uint64) uint64 {
	var stored uint64
	at := f.loaded(address)
	if at.decode("a pointer", 0, &stored) != nil {
		return 0
	}
	return f.resolve(uint64(at.start-f.host.at.start), stored)
}

// text returns the string at an address.
func (f *stubFinder) text(address uint64) string {
	for _, limit := range []int64{1 << 10, 64 << 10} {
		data, _ := f.loaded(address).first(limit).bytes()
		if text, _, ended := bytes.Cut(data, []byte{0}); ended {
			return string(text)
		}
	}
	return ""
}
