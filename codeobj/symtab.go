package codeobj

import (
	"debug/elf"
	"errors"
	"fmt"
	"slices"
)

// symbolTable is .symtab or .dynsym while symbols are added.
type symbolTable struct {
	section, strings *section
	entries          []elf.Sym64
	names            []string
	index            map[string]int // of the last entry with each name; globals follow locals
	locals           []elf.Sym64    // added; they go between the old locals and the globals
}

func (e *extension) openSymbolTable(number int) (*symbolTable, error) {
	s := e.sections[number]
	if uint64(s.Link) >= uint64(len(e.sections)) || !e.sections[s.Link].is(elf.SHT_STRTAB) || len(s.data) < symbolSize {
		return nil, fmt.Errorf("symbol table at offset %#x is empty or has no string table", s.Off)
	}
	t := &symbolTable{section: s, strings: e.sections[s.Link], entries: decodeTable[elf.Sym64](s.data), index: make(map[string]int)}
	for i, symbol := range e.old.file.symbolTables[uint32(number)] {
		t.names = append(t.names, symbol.Name)
		t.index[symbol.Name] = i
	}
	t.strings.data = slices.Clip(t.strings.data)
	return t, nil
}

// openSymbolTables gives a stripped object a .symtab again: local symbols have no other place.
func (e *extension) openSymbolTables() (static, dynamic *symbolTable, err error) {
	number := e.old.file.indexOfType(elf.SHT_DYNSYM)
	if number < 0 {
		return nil, nil, errors.New("the code object has no dynamic symbol table")
	}
	if dynamic, err = e.openSymbolTable(number); err != nil {
		return nil, nil, err
	}
	if own := e.old.file.indexOfType(elf.SHT_SYMTAB); own >= 0 {
		static, err = e.openSymbolTable(own)
		return static, dynamic, err
	}
	static, _ = e.openSymbolTable(number)
	static.section, static.strings = e.add(".symtab", elf.SHT_SYMTAB, 0, 8), e.add(".strtab", elf.SHT_STRTAB, 0, 1)
	static.section.Link, static.section.Info, static.section.Entsize = uint32(static.strings.number), dynamic.section.Info, symbolSize
	static.strings.data = dynamic.strings.data
	return static, dynamic, nil
}

func (t *symbolTable) addLocal(name string, home uint16, f Function) {
	t.locals = append(t.locals, elf.Sym64{
		Name: addString(&t.strings.data, name), Info: elf.ST_INFO(elf.STB_LOCAL, elf.STT_FUNC), Shndx: home, Value: f.Address, Size: f.Size,
	})
}

func (t *symbolTable) addGlobal(name string, kind elf.SymType, home uint16, addr, size uint64) error {
	if i, ok := t.index[name]; ok && elf.ST_BIND(t.entries[i].Info) != elf.STB_LOCAL {
		return fmt.Errorf("the code object already has a symbol %q", name)
	}
	t.index[name] = len(t.entries)
	t.names = append(t.names, name)
	t.entries = append(t.entries, elf.Sym64{
		Name: addString(&t.strings.data, name), Info: elf.ST_INFO(elf.STB_GLOBAL, kind), Other: uint8(elf.STV_PROTECTED),
		Shndx: home, Value: addr, Size: size,
	})
	return nil
}

// moveFunction makes a name stand for other code, and reports whether the table has that name.
func (t *symbolTable) moveFunction(name string, home uint16, addr, size uint64) bool {
	i, ok := t.index[name]
	if ok {
		s := &t.entries[i]
		s.Info, s.Shndx, s.Value, s.Size = elf.ST_INFO(elf.ST_BIND(s.Info), elf.STT_FUNC), home, addr, size
	}
	return ok
}

func (t *symbolTable) unusedName(name string) string {
	candidate := name
	for n := 2; t.index[candidate] != 0; n++ {
		candidate = fmt.Sprint(name, ".", n)
	}
	return candidate
}

func (e *extension) writeSymbols() error {
	static, dynamic, err := e.openSymbolTables()
	if err != nil {
		return err
	}
	sizes := e.nameFunctions(static)
	for _, t := range []*symbolTable{static, dynamic} {
		if err := e.nameKernels(t, sizes); err != nil {
			return err
		}
		for _, s := range e.graft.DataSymbols {
			if err := t.addGlobal(s.Name, elf.STT_OBJECT, e.data.number, e.Data+s.Value, s.Size); err != nil {
				return err
			}
		}
		e.store(t)
	}
	for _, s := range e.sections {
		if s.is(elf.SHT_HASH) {
			e.replace(s, sysvHashTable(dynamic.names))
		} else if s.is(elf.SHT_GNU_HASH) {
			e.replace(s, gnuHashTable(dynamic.names))
		}
	}
	return nil
}

// nameFunctions adds local symbols for the graft's functions and for the former code of kernels.
// It returns the sizes of the functions that named kernels start, by offset.
func (e *extension) nameFunctions(t *symbolTable) map[uint64]uint64 {
	sizes := make(map[uint64]uint64)
	for i := range e.graft.Kernels {
		k := &e.graft.Kernels[i]
		if k.Name != "" {
			sizes[k.Entry] = 0
		}
		if old := e.replaced(k); old != nil {
			if f, ok := e.old.FunctionAt(old.Entry); ok {
				t.addLocal(t.unusedName(k.Name+OriginalSuffix), e.old.file.sectionAt(f.Address).number, f)
			}
		}
	}
	for _, f := range e.graft.Functions {
		if _, isKernel := sizes[f.Address]; isKernel {
			sizes[f.Address] = f.Size
		} else if f.Name != "" && e.text != nil {
			t.addLocal(f.Name, e.text.number, Function{Address: e.Text + f.Address, Size: f.Size})
		}
	}
	return sizes
}

func (e *extension) nameKernels(t *symbolTable, sizes map[uint64]uint64) error {
	for i := range e.graft.Kernels {
		k := &e.graft.Kernels[i]
		if k.Name == "" {
			continue
		}
		entry, size, isNew := e.Text+k.Entry, sizes[k.Entry], e.replaced(k) == nil
		if isNew || !t.moveFunction(k.Name, e.text.number, entry, size) {
			if err := t.addGlobal(k.Name, elf.STT_FUNC, e.text.number, entry, size); err != nil {
				return err
			}
		}
		if isNew {
			if err := t.addGlobal(k.Name+DescriptorSuffix, elf.STT_OBJECT, e.descriptors.number, e.Descriptors[i], DescriptorSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// store writes the table to its sections. Added locals renumber the globals, also in relocations.
func (e *extension) store(t *symbolTable) {
	firstGlobal, added := min(t.section.Info, uint32(len(t.entries))), uint32(len(t.locals))
	t.section.Info = firstGlobal + added
	e.replace(t.section, encode(nil, slices.Insert(t.entries, int(firstGlobal), t.locals...)))
	e.replace(t.strings, t.strings.data)
	for _, s := range e.sections {
		if added == 0 || !s.holdsRelocations() || s.Link != uint32(t.section.number) {
			continue
		}
		relocations := decodeTable[elf.Rela64](s.data)
		for i, r := range relocations {
			if symbol := elf.R_SYM64(r.Info); symbol >= firstGlobal {
				relocations[i].Info = elf.R_INFO(symbol+added, elf.R_TYPE64(r.Info))
			}
		}
		s.data = encode(nil, relocations)
	}
}

func sysvHashTable(names []string) []byte {
	count := uint32(len(names))
	buckets, chains := make([]uint32, count), make([]uint32, count)
	for i := uint32(1); i < count; i++ {
		var hash uint32
		for _, c := range []byte(names[i]) {
			hash = hash<<4 + uint32(c)
			hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
		}
		chains[i], buckets[hash%count] = buckets[hash%count], i
	}
	return encode(nil, slices.Concat([]uint32{count, count}, buckets, chains))
}

// gnuHashTable has one bucket, as more would need the symbols reordered, and a filter that passes all.
func gnuHashTable(names []string) []byte {
	const buckets, firstSymbol, filterWords, filterShift, passAll = 1, 1, 1, 26, 0xffffffff
	words := []uint32{buckets, firstSymbol, filterWords, filterShift, passAll, passAll, 0}
	if len(names) > firstSymbol {
		words[len(words)-1] = firstSymbol
		for _, name := range names[firstSymbol:] {
			hash := uint32(5381)
			for _, c := range []byte(name) {
				hash = hash*33 + uint32(c)
			}
			words = append(words, hash&^1)
		}
		words[len(words)-1] |= 1 // ends the chain
	}
	return encode(nil, words)
}
