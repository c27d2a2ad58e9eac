package codeobj

import (
	"debug/elf"
	"fmt"
	"slices"
)

// Symbol is a name for an address, or one that the loader must supply.
type Symbol struct {
	Name        string
	Value, Size uint64
	Type        elf.SymType
	Defined     bool
	Global      bool // the loader can look it up; weak symbols too
	Weak        bool
	Absolute    bool // Value is a number, which does not move with the object
}

// RelocationType says what a relocation writes.
type RelocationType uint32

// The relocation types. Loaders apply only the absolute ones and Relative64.
const (
	Abs32Lo      RelocationType = 1
	Abs32Hi      RelocationType = 2
	Abs64        RelocationType = 3
	Rel32        RelocationType = 4
	Rel64        RelocationType = 5
	Abs32        RelocationType = 6
	GOTPCRel     RelocationType = 7
	GOTPCRel32Lo RelocationType = 8
	GOTPCRel32Hi RelocationType = 9
	Rel32Lo      RelocationType = 10
	Rel32Hi      RelocationType = 11
	Relative64   RelocationType = 13 // the load base plus Addend
	Rel16        RelocationType = 14
)

// Relocation is a place that the loader, or for a relocatable object the linker, fills in.
type Relocation struct {
	Address uint64
	Type    RelocationType
	Symbol  Symbol // the zero Symbol if there is none
	Addend  int64
}

// Symbols returns the named symbols: those of .symtab, then those that only .dynsym has.
func (o *Object) Symbols() []Symbol { return o.symbols }

// Relocations returns the relocations that apply to loaded memory, in file order.
func (o *Object) Relocations() []Relocation { return o.relocations }

// Undefined returns the sorted names of the symbols that the object needs and does not define.
func (o *Object) Undefined() []string {
	var names []string
	for _, s := range o.symbols {
		if !s.Defined {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (o *Object) readSymbols() error {
	f := o.file
	f.symbolTables = make(map[uint32][]Symbol)
	for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
		index := f.indexOfType(kind)
		if index < 0 {
			continue
		}
		table, err := f.readSymbolTable(index)
		if err != nil {
			return fmt.Errorf("symbol table at offset %#x: %w", f.sections[index].Off, err)
		}
		f.symbolTables[uint32(index)] = table
		o.addSymbols(table)
	}
	for i := range f.sections {
		if s := &f.sections[i]; s.holdsRelocations() && f.appliesToMemory(s) {
			relocations, err := f.readRelocations(s)
			if err != nil {
				return err
			}
			o.relocations = append(o.relocations, relocations...)
		}
	}
	return nil
}

func (o *Object) addSymbols(table []Symbol) {
	known := make(map[string]bool, len(o.symbols))
	for _, s := range o.symbols {
		known[s.Name] = true
	}
	o.symbols = slices.Grow(o.symbols, max(len(table)-len(known), 0))
	for _, s := range table {
		if s.Name != "" && s.Type != elf.STT_FILE && !known[s.Name] {
			o.symbols = append(o.symbols, s)
		}
	}
}

func (f *elfFile) readSymbolTable(index int) ([]Symbol, error) {
	raw := decodeTable[elf.Sym64](f.sections[index].data)
	table := make([]Symbol, len(raw))
	for i, r := range raw {
		name, err := f.name(f.sections[index].Link, r.Name)
		if err != nil {
			return nil, fmt.Errorf("symbol %d: %w", i, err)
		}
		home := elf.SectionIndex(r.Shndx)
		table[i] = Symbol{
			Name: name, Value: r.Value, Size: r.Size, Type: elf.ST_TYPE(r.Info),
			Defined: home != elf.SHN_UNDEF, Absolute: home == elf.SHN_ABS,
			Global: elf.ST_BIND(r.Info) != elf.STB_LOCAL, Weak: elf.ST_BIND(r.Info) == elf.STB_WEAK,
		}
		if f.relocatable() && home < elf.SHN_LORESERVE && int(home) < len(f.sections) {
			table[i].Value += f.sections[home].Addr
		}
	}
	return table, nil
}

// appliesToMemory tells the loader's relocations from those that a linker has already applied
// and those of debug sections.
func (f *elfFile) appliesToMemory(relocations *section) bool {
	if !f.relocatable() {
		return relocations.has(elf.SHF_ALLOC)
	}
	return uint64(relocations.Info) < uint64(len(f.sections)) && f.sections[relocations.Info].has(elf.SHF_ALLOC)
}

func (f *elfFile) readRelocations(s *section) ([]Relocation, error) {
	var base uint64
	if f.relocatable() {
		base = f.sections[s.Info].Addr
	}
	symbols := f.symbolTables[s.Link]
	raw := decodeTable[elf.Rela64](s.data)
	relocations := make([]Relocation, len(raw))
	for i, r := range raw {
		relocations[i] = Relocation{Address: base + r.Off, Type: RelocationType(elf.R_TYPE64(r.Info)), Addend: r.Addend}
		if index := uint64(elf.R_SYM64(r.Info)); index >= uint64(max(len(symbols), 1)) {
			return nil, fmt.Errorf("relocation at offset %#x names symbol %d of %d", s.Off+uint64(i)*relaSize, index, len(symbols))
		} else if index > 0 {
			relocations[i].Symbol = symbols[index]
		}
	}
	return relocations, nil
}
