package codeobj

import "debug/dwarf"

// Parameters returns the names that the debug information gives the parameters of the function at
// addr, in order. It has none with line tables only.
func (o *Object) Parameters(addr uint64) (names []string) {
	defer survive()
	u := o.unitAt(addr)
	if u == nil {
		return nil
	}
	function := u.scopes().innermost(addr)
	if function == nil {
		return nil
	}
	for function.caller != nil {
		function = function.caller
	}
	info := o.debug()
	r, known := info.data.Reader(), functionNames{info.data.Reader(), make(map[dwarf.Offset]string)}
	r.Seek(function.entry)
	if entry, err := r.Next(); err != nil || entry == nil || !entry.Children {
		return nil
	}
	for range info.size { // as in readDebugInfo
		entry, err := r.Next()
		if err != nil || entry == nil || entry.Tag == 0 {
			break
		}
		if entry.Tag == dwarf.TagFormalParameter {
			names = append(names, known.of(entry))
		}
		r.SkipChildren()
	}
	return names
}
