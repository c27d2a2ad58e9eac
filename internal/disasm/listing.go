// Package disasm prints the machine code of code objects in LLVM's syntax.
package disasm

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/isa"
)

// Line is an instruction, or a word that is none.
type Line struct {
	Address  uint64
	Inst     isa.Inst // zero if Bytes are no instruction
	Bytes    []byte
	IsTarget bool // a branch of the same function leads here
	branches bool // to a fixed place; a call too
}

// Target returns where a direct branch or call leads.
func (l *Line) Target() (uint64, bool) {
	if !l.branches {
		return 0, false
	}
	return l.target(), true
}

// target stands apart so that Target, which is asked of every line, is inlined.
func (l *Line) target() uint64 {
	return l.Address + uint64(len(l.Bytes)) + 4*uint64(l.Inst.Field(isa.Simm16))
}

// AppendText appends the line as llvm-objdump prints it. A branch goes to the label, if one is given.
func (l *Line) AppendText(b []byte, label string) []byte {
	switch {
	case l.Inst.Op() == 0 && len(l.Bytes) == 4:
		return fmt.Appendf(b, ".long 0x%08x", binary.LittleEndian.Uint32(l.Bytes))
	case l.Inst.Op() == 0:
		b = append(b, ".byte"...)
		for _, value := range l.Bytes {
			b = fmt.Appendf(b, " 0x%02x,", value)
		}
		return b[:len(b)-1]
	}
	b = l.Inst.AppendText(b)
	if label == "" {
		return b
	}
	for b[len(b)-1] != ' ' { // the distance is the last operand
		b = b[:len(b)-1]
	}
	return append(b, label...)
}

// Label returns the local label of an address.
func Label(address uint64) string { return string(appendLabel(make([]byte, 0, 24), address)) }

func appendLabel(b []byte, address uint64) []byte {
	return strconv.AppendUint(append(b, ".L"...), address, 16)
}

// Object is a code object, ready to be listed. It is safe for concurrent use.
type Object struct {
	*codeobj.Object
	otherLanes int               // the wave size of functions that are not kernels
	marks      map[uint64]string // symbols without a type, which llvm-objdump prints in branches
}

// NewObject prepares a code object. It fails if its processor's instructions are not supported.
func NewObject(obj *codeobj.Object) (*Object, error) {
	o := &Object{Object: obj, marks: map[uint64]string{}}
	// A function has the wave size of the kernels that call it. Where they differ, take the default.
	for i, k := range obj.Kernels {
		if i > 0 && k.Descriptor.Lanes() != o.otherLanes {
			o.otherLanes = 0
			break
		}
		o.otherLanes = k.Descriptor.Lanes()
	}
	for _, s := range obj.Symbols() {
		if s.Defined && !s.Absolute && s.Type == elf.STT_NOTYPE && s.Name != "" {
			o.marks[s.Value] = min(cmp.Or(o.marks[s.Value], s.Name), s.Name)
		}
	}
	_, err := isa.For(obj.Target.Processor, 0)
	return o, err
}

// kernelOf returns nil for a function that is no kernel.
func (o *Object) kernelOf(f codeobj.Function) *codeobj.Kernel {
	if k := o.Kernel(f.Name); k != nil && k.Entry == f.Address {
		return k
	}
	return nil
}

// Set returns the instructions at a function's own wave size.
func (o *Object) Set(f codeobj.Function) *isa.Set {
	lanes := o.otherLanes
	if k := o.kernelOf(f); k != nil {
		lanes = k.Descriptor.Lanes()
	}
	if !o.Target.Processor.HasWave32 {
		lanes = 0 // whatever a descriptor says
	}
	set, _ := isa.For(o.Target.Processor, lanes) // NewObject has seen that there is one
	return set
}

// Lines appends a function's lines to buf.
func (o *Object) Lines(f codeobj.Function, buf []Line) []Line {
	first := len(buf)
	buf = o.decode(f, buf, false)
	lines := buf[first:]
	for i := range lines {
		if target, ok := lines[i].Target(); ok {
			if j, found := lineAt(lines, target); found {
				lines[j].IsTarget = true
			}
		}
	}
	return buf
}

// decode appends a function's lines without looking at branches. With asLLVM it takes for no
// instruction what LLVM does.
func (o *Object) decode(f codeobj.Function, buf []Line, asLLVM bool) []Line {
	set, code := o.Set(f), o.Code(f.Address)
	for at := 0; uint64(at) < f.Size; {
		buf = append(buf, Line{Address: f.Address + uint64(at)})
		line := &buf[len(buf)-1]
		line.Inst, _ = set.Decode(code[at:])
		if op := line.Inst.Op(); asLLVM && (op == isa.VPermlane16B32 || op == isa.VPermlanex16B32) && line.Inst.HasField(isa.Ignored) {
			line.Inst = isa.Inst{}
		}
		line.branches = line.Inst.Is(isa.Branch|isa.Call) && !line.Inst.Is(isa.Indirect)
		size := cmp.Or(line.Inst.Size(), min(4, len(code)-at))
		line.Bytes, at = code[at:at+size], at+size
	}
	return buf
}

func lineAt(lines []Line, address uint64) (int, bool) {
	low, high := 0, len(lines)
	for low < high { // by hand, as slices.BinarySearchFunc would copy each line
		if middle := (low + high) / 2; lines[middle].Address < address {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(lines) && lines[low].Address == address
}

// TargetLabel names where one of a function's lines branches to: a label among those lines, or
// another function. It returns "" for any other line.
func (o *Object) TargetLabel(lines []Line, line *Line) string {
	target, ok := line.Target()
	if !ok {
		return ""
	}
	if _, found := lineAt(lines, target); found {
		return Label(target)
	}
	if f, found := o.FunctionAt(target); found && f.Address == target {
		return names.Safe(f.Name)
	}
	return ""
}
