package capture

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/tool"
)

// block is memory that a kernel might reach.
type block struct {
	tool.Allocation      // its ID is 0 unless the runtime allocated or registered it
	code            bool // the kernel's whole code object
	globals         bool // a section of that

	region  *dump.Region // once it is reached
	content content
}

func (b *block) end() uint64 { return b.Address + b.Size }

// exists reports whether the block can still be read.
func (b *block) exists(held *host.Held) bool {
	if b.globals {
		return held.Loaded()
	}
	if b.ID != 0 {
		first, _ := held.Process.Find(b.Address)
		_, stillThere := held.Process.Find(b.end() - 1)
		return stillThere && first.ID != 0 && first.ID <= b.ID // one made later only has the same address
	}
	return slices.ContainsFunc(held.Process.Fixtures(), func(r tool.Range) bool { return b.Address-r.Address < r.Size }) &&
		mapped(held.PID, b.Address, b.Size)
}

// mapped reports whether a process has pages at both ends of a range. Nobody tells when managed
// memory is given back, and the GPU would fault on it.
func mapped(pid int, address, size uint64) bool {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	first, last := err != nil, err != nil
	for line := range strings.Lines(string(maps)) {
		var start, end uint64
		_, _ = fmt.Sscanf(line, "%x-%x", &start, &end) // then it is empty
		first, last = first || address-start < end-start, last || address+size-1-start < end-start
	}
	return first && last
}

// space is a process's GPU memory at one moment.
type space struct {
	readable func(*block) bool
	blocks   []*block // by address, disjoint
	globals  []*block
	last     *block // that was found
	closed   bool   // no further block joins the dump
}

func newSpace(held *host.Held) *space {
	code := &block{Allocation: tool.Allocation{Address: held.LoadBase, Size: dump.Extent(held.Object)}, code: true}
	all := []*block{code}
	add := func(a tool.Allocation) {
		if a.Size > 0 && !a.Freed && (a.Address >= code.end() || a.Address+a.Size <= code.Address) {
			all = append(all, &block{Allocation: a})
		}
	}
	for _, a := range held.Process.Allocations() {
		add(a)
	}
	for _, r := range held.Process.Fixtures() {
		add(tool.Allocation{Address: r.Address, Size: r.Size})
	}
	slices.SortFunc(all, func(a, b *block) int { return cmp.Compare(a.Address, b.Address) })

	s := &space{last: code, readable: func(b *block) bool {
		return held.Reaches(b.Address) && (b.ID != 0 || mapped(held.PID, b.Address, b.Size))
	}}
	for _, b := range all {
		if n := len(s.blocks); n > 0 && b.Address < s.blocks[n-1].end() { // as when host memory is registered twice
			before := s.blocks[n-1]
			before.Size, before.ID = max(before.end(), b.end())-before.Address, max(before.ID, b.ID)
		} else {
			s.blocks = append(s.blocks, b)
		}
	}
	for _, section := range held.Object.Sections() {
		if holdsVariables(held.Object, section) {
			s.globals = append(s.globals, &block{Allocation: tool.Allocation{Address: held.LoadBase + section.Address, Size: section.Size}, globals: true})
		}
	}
	return s
}

// holdsVariables reports whether a section can differ from the file. A program can set a __constant__
// variable, which may lie in a section that is not writable.
func holdsVariables(object *codeobj.Object, section codeobj.Section) bool {
	if section.Executable || section.Name == ".dynamic" || section.Name == ".relro_padding" {
		return false
	}
	return section.Writable || slices.ContainsFunc(object.Symbols(), func(s codeobj.Symbol) bool {
		return s.Value-section.Address < section.Size && s.Global && s.Defined && s.Type == elf.STT_OBJECT &&
			!strings.HasSuffix(s.Name, codeobj.DescriptorSuffix)
	})
}

// find returns the block that an address lies in or, as a range's end does, just behind. What
// the GPU cannot read, the kernel cannot either, and trying would end the program.
func (s *space) find(address uint64) *block {
	if address-s.last.Address < s.last.Size {
		return s.last
	}
	i, _ := slices.BinarySearchFunc(s.blocks, address, func(b *block, address uint64) int { return cmp.Or(cmp.Compare(b.Address, address), -1) })
	if i == 0 || address > s.blocks[i-1].end() {
		return nil
	}
	b := s.blocks[i-1]
	if !b.code && b.region == nil && !s.readable(b) {
		s.blocks = slices.Delete(s.blocks, i-1, i) // the code stays, so they never run out
		return nil
	}
	s.last = b
	return b
}
