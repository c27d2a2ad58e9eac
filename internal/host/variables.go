package host

import (
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// variable is a place in the program's memory.
type variable struct {
	address, size uint64
	local         bool // static in its source file
	ambiguous     bool // several such have the name
}

// neededSymbols returns the undefined symbols that the loader will ask for. Others are leftovers:
// clang 15 leaves one behind for each __shared__ variable of an inline function.
func neededSymbols(object *codeobj.Object) (needed []string) {
	if len(object.Undefined()) == 0 {
		return nil
	}
	for _, relocation := range object.Relocations() {
		if symbol := relocation.Symbol; symbol.Name != "" && !symbol.Defined {
			needed = append(needed, symbol.Name)
		}
	}
	for _, symbol := range object.Symbols() {
		if !symbol.Defined && symbol.Type == elf.STT_OBJECT {
			needed = append(needed, symbol.Name)
		}
	}
	slices.Sort(needed)
	return slices.Compact(needed)
}

// bindVariables makes the symbols that a code object leaves undefined stand for the program's host
// variables of the same names. For one that it cannot bind, the runtime will refuse the object.
func (p *process) bindVariables(l agent.Load, undefined []string) {
	undefined = slices.DeleteFunc(undefined, func(name string) bool { return p.conn.Defines(l, name) })
	if len(undefined) == 0 {
		return
	}
	libraries, err := p.conn.Libraries()
	if err != nil {
		return
	}
	variables := findVariables(libraries, undefined)
	for _, name := range undefined {
		if err := p.bindVariable(l, name, variables[name]); err != nil {
			p.fail(results.Error{Kind: "undefined-symbol", Detail: fmt.Sprintf("GPU code needs %s: %v", spell(name), err)})
		}
	}
}

func spell(symbol string) string {
	if demangled := names.Demangle(symbol); demangled != symbol {
		return fmt.Sprintf("%s (%s)", demangled, symbol)
	}
	return symbol
}

func (p *process) bindVariable(l agent.Load, name string, v *variable) error {
	switch {
	case v == nil:
		return errors.New("neither the program nor its libraries have a variable of that name; " +
			"define one, and if the program is stripped, link it with -rdynamic")
	case v.ambiguous:
		return errors.New("the program has several static variables of that name; make one of them global")
	}
	address, err := p.conn.Pin(v.address, max(v.size, 1))
	if err != nil {
		return fmt.Errorf("the host variable cannot be pinned (%w); it must be writable", err)
	}
	p.pinned[l.Executable] = append(p.pinned[l.Executable], v.address)
	p.memory.addFixture(l.Executable, address, v.size)
	return p.conn.Define(l, name, address)
}

// findVariables looks in load order, as the dynamic linker does. A static variable serves only
// where no global one has the name.
func findVariables(libraries []agent.Library, wanted []string) map[string]*variable {
	found := make(map[string]*variable, len(wanted))
	for _, name := range wanted {
		found[name] = nil
	}
	missing := len(found)
	for _, library := range libraries {
		for _, symbol := range dataSymbols(library.Path) {
			earlier, isWanted := found[symbol.Name]
			if !isWanted || earlier != nil && !earlier.local {
				continue
			}
			v := &variable{address: library.Base + symbol.Value, size: symbol.Size, local: elf.ST_BIND(symbol.Info) == elf.STB_LOCAL}
			v.ambiguous = v.local && earlier != nil
			if found[symbol.Name] = v; !v.local {
				missing--
			}
		}
		if missing == 0 {
			break
		}
	}
	return found
}

// dataSymbols returns the variables that a file defines, or none if it cannot be read.
func dataSymbols(path string) []elf.Symbol {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	exported, _ := file.DynamicSymbols() // either table may be absent
	all, _ := file.Symbols()
	return slices.DeleteFunc(append(exported, all...), func(symbol elf.Symbol) bool {
		return elf.ST_TYPE(symbol.Info) != elf.STT_OBJECT || symbol.Section == elf.SHN_UNDEF || symbol.Section == elf.SHN_ABS
	})
}
