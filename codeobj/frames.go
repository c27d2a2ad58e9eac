package codeobj

import (
	"debug/dwarf"
	"slices"
	"strings"
)

// Frame is one function of those that an instruction is inlined through.
type Frame struct {
	Function string // mangled, where the compiler recorded that name
	Line            // in the innermost frame the instruction's own place, in the others the call's
}

func (f Frame) String() string {
	if f.File == "" {
		return f.Function
	}
	return f.Function + " at " + f.Line.String()
}

// Frames returns the frames of the instruction at addr, innermost first. Without debug
// information there is one, named by the symbol, and none if no symbol covers addr.
func (o *Object) Frames(addr uint64) []Frame {
	var frames []Frame
	place := o.place(addr)
	if u := o.unitAt(addr); u != nil {
		for s := u.scopes().innermost(addr); s != nil; s = s.caller {
			frames = append(frames, Frame{s.function, place})
			place = Line{u.lines().file(s.callFile), int(s.callLine), int(s.callColumn)}
		}
	}
	if len(frames) == 0 {
		frames = append(frames, Frame{Line: place})
	}
	// With line tables only, the debug information has short names and the symbol the full one.
	if f, ok := o.FunctionAt(addr); ok {
		frames[len(frames)-1].Function = f.Name
	}
	if len(frames) == 1 && frames[0] == (Frame{}) {
		return nil
	}
	return frames
}

// UserLine is like Line, but looks through the headers of HIP and of the compiler: for code that
// was inlined from them, such as threadIdx.x or atomicAdd, it returns the innermost call outside.
func (o *Object) UserLine(addr uint64) (Line, bool) {
	line, ok := o.Line(addr)
	if ok && line.inToolchain() {
		for _, frame := range o.Frames(addr) {
			if frame.Line.Line != 0 && !frame.inToolchain() {
				return frame.Line, true
			}
		}
	}
	return line, ok
}

func (l Line) inToolchain() bool {
	return strings.Contains(l.File, "/include/hip/") || strings.Contains(l.File, "/lib/clang/")
}

// scope is a function's body, or an inlined copy of one.
type scope struct {
	function                       string
	entry                          dwarf.Offset
	ranges                         [][2]uint64
	caller                         *scope
	callFile, callLine, callColumn int64
}

type scopeTable struct {
	spans []span[*scope] // by address, callers before callees
}

// innermost relies on nesting: the last range to start before addr lies within the scope sought.
func (t *scopeTable) innermost(addr uint64) *scope {
	i := lastSpanAtOrBefore(t.spans, addr)
	if i < 0 {
		return nil
	}
	s := t.spans[i].value
	for s != nil && !slices.ContainsFunc(s.ranges, func(r [2]uint64) bool { return r[0] <= addr && addr < r[1] }) {
		s = s.caller
	}
	return s
}

func (o *Object) readScopes(data *dwarf.Data, unit *dwarf.Entry) (table *scopeTable) {
	table = &scopeTable{}
	defer func() { sortSpans(table.spans) }()
	defer survive()
	names := functionNames{data.Reader(), make(map[dwarf.Offset]string)}
	r := data.Reader()
	r.Seek(unit.Offset)
	var open []*scope // for each entry whose children are being read, the scope around them
	for {
		entry, err := r.Next()
		if entry == nil || err != nil {
			return table
		}
		var current *scope
		if len(open) > 0 {
			current = open[len(open)-1]
		}
		switch entry.Tag {
		case 0:
			open = open[:len(open)-1]
		case dwarf.TagSubprogram:
			current = table.add(entry, o.codeRanges(data, entry), nil, names)
		case dwarf.TagInlinedSubroutine:
			current = table.add(entry, o.codeRanges(data, entry), current, names)
		}
		if entry.Children {
			open = append(open, current)
		}
		if len(open) == 0 {
			return table
		}
	}
}

func (t *scopeTable) add(entry *dwarf.Entry, ranges [][2]uint64, caller *scope, names functionNames) *scope {
	if len(ranges) == 0 {
		return caller
	}
	s := &scope{function: names.of(entry), entry: entry.Offset, ranges: ranges, caller: caller}
	s.callFile, _ = entry.Val(dwarf.AttrCallFile).(int64)
	s.callLine, _ = entry.Val(dwarf.AttrCallLine).(int64)
	s.callColumn, _ = entry.Val(dwarf.AttrCallColumn).(int64)
	for _, r := range ranges {
		t.spans = append(t.spans, span[*scope]{r[0], r[1], s})
	}
	return s
}

// functionNames follows references from a copy of a function to the entry that names it.
type functionNames struct {
	reader *dwarf.Reader
	known  map[dwarf.Offset]string
}

func (n functionNames) of(entry *dwarf.Entry) string {
	if name, ok := entry.Val(dwarf.AttrLinkageName).(string); ok {
		return name
	}
	for _, attr := range []dwarf.Attr{dwarf.AttrAbstractOrigin, dwarf.AttrSpecification} {
		if offset, ok := entry.Val(attr).(dwarf.Offset); ok {
			return n.at(offset)
		}
	}
	name, _ := entry.Val(dwarf.AttrName).(string)
	return name
}

func (n functionNames) at(offset dwarf.Offset) string {
	if _, ok := n.known[offset]; !ok {
		n.known[offset] = "" // ends a cycle of references
		n.reader.Seek(offset)
		if entry, err := n.reader.Next(); entry != nil && err == nil {
			n.known[offset] = n.of(entry)
		}
	}
	return n.known[offset]
}
