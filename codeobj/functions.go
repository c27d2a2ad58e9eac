package codeobj

import (
	"cmp"
	"debug/elf"
	"slices"
)

// findFunctions lists the function symbols, and the entries of kernels that have none.
//
// A symbol without a size, as is common in assembly, runs up to the next one. But compilers write one
// too, for a function that has no code, so it gives way to any other and must hold more than padding.
func (o *Object) findFunctions() {
	var functions, doubtful []Function
	sizes := make(map[uint64]uint64)
	add := func(f Function) {
		if o.Code(f.Address) == nil {
			return
		}
		known, seen := sizes[f.Address]
		if sizes[f.Address] = max(known, f.Size); !seen {
			functions = append(functions, f)
		}
	}
	mayBeEmpty := o.sizelessKernels()
	for _, k := range o.Kernels {
		if f := (Function{k.Name, k.Entry, k.headerlessSize}); mayBeEmpty[k] {
			doubtful = append(doubtful, f)
		} else {
			add(f)
		}
	}
	for _, s := range o.symbols {
		if f := (Function{s.Name, s.Value, s.Size}); s.isFunction() && s.Size == 0 {
			doubtful = append(doubtful, f)
		} else if s.isFunction() {
			add(f)
		}
	}
	for _, f := range doubtful {
		add(f)
	}
	o.measureFunctions(functions, sizes)
	o.Functions = slices.DeleteFunc(functions, func(f Function) bool {
		k := o.byName[f.Name]
		return sizes[f.Address] == 0 && (k == nil || mayBeEmpty[k]) && isPadding(o.Code(f.Address)[:f.Size])
	})
	for k := range mayBeEmpty {
		_, hasCode := o.FunctionAt(k.Entry)
		k.Empty = !hasCode || sizes[k.Entry] > 0
	}
}

func (s *Symbol) isFunction() bool { return s.Defined && s.Type == elf.STT_FUNC }

// sizelessKernels returns those whose symbol has no size and whose metadata counts no VGPR.
func (o *Object) sizelessKernels() map[*Kernel]bool {
	kernels := make(map[*Kernel]bool)
	for _, s := range o.symbols {
		if !s.isFunction() || s.Size > 0 {
			continue
		}
		if k := o.byName[s.Name]; k != nil && k.HasMetadata && k.Metadata.VGPRs == 0 {
			kernels[k] = true
		}
	}
	return kernels
}

// measureFunctions sorts functions, and gives each the size stated for its address, as far as there is room.
func (o *Object) measureFunctions(functions []Function, sizes map[uint64]uint64) {
	slices.SortFunc(functions, func(a, b Function) int { return cmp.Compare(a.Address, b.Address) })
	for i := range functions {
		f := &functions[i]
		room := uint64(len(o.Code(f.Address)))
		if i+1 < len(functions) {
			room = min(room, functions[i+1].Address-f.Address)
		}
		f.Size = min(cmp.Or(sizes[f.Address], room), room)
	}
}

// isPadding reports whether code has only the words that assemblers and linkers put between functions.
func isPadding(code []byte) bool {
	const sNop, sCodeEnd = 0xbf800000, 0xbf9f0000
	for ; len(code) >= 4; code = code[4:] {
		if word := le.Uint32(code); word != 0 && word != sNop && word != sCodeEnd {
			return false
		}
	}
	return true
}
