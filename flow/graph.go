// Package flow finds the blocks, loops and calls of GPU code, and which
// registers hold something at each instruction.
package flow

import (
	"errors"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/isa"
)

// Graph is all the code that a wave can reach from one entry, callees included.
// It is not changed after Build and may be shared between goroutines.
type Graph struct {
	Set       *isa.Set
	Entry     *Block
	Blocks    []*Block    // by address
	Functions []*Function // by address
	// Indirect lists the blocks at which an IndirectCall or IndirectJump may
	// arrive within this code object, by address.
	Indirect []*Block

	grant codeobj.Registers // the kernel's
}

// Function is the reachable part of one function symbol. In stripped code it
// runs from one called address to the next.
type Function struct {
	Name    string
	Address uint64
	Blocks  []*Block // by address
}

// Block is a run of instructions that is entered at the first and left at the last.
// A call ends a block.
type Block struct {
	Index    int // in Graph.Blocks
	Function *Function
	Insts    []Inst // never empty
	Exit     Exit
	// Next is where a block falls through to or a call returns to. Target is where a
	// branch or a direct call leads. Either is nil where the compiler ended the
	// path because it cannot be taken, as after a call that never returns.
	Next, Target *Block
	Preds        []*Block // those that fall through, branch or return from a call to here
	Loop         *Loop    // the innermost one, or nil
	Called       bool     // a call or an indirect jump may arrive here
	InCallee     bool     // reachable from a block that is Called

	broken error // why the code after Insts cannot be followed
}

// Inst is an instruction at its address in the code object.
type Inst struct {
	isa.Inst
	Address uint64
}

// End returns the address that follows the instruction.
func (i Inst) End() uint64 { return i.Address + uint64(i.Size()) }

// Target returns the address that a branch or s_call_b64 leads to.
func (i Inst) Target() uint64 { return i.End() + uint64(4*int64(int16(i.Field(isa.Simm16)))) }

// Exit says how control leaves a block.
type Exit uint8

// The ways to leave a block.
const (
	FallThrough  Exit = iota // to Next
	Jump                     // to Target; long branches and direct tail calls too
	Branch                   // to Target or to Next
	Call                     // to Target, which returns to Next
	IndirectCall             // to one of Graph.Indirect or to another code object, which returns to Next
	IndirectJump             // to one of Graph.Indirect, to another code object or back to a caller
	Return                   // to a caller
	End                      // the wave ends
)

// Address returns the address of the block's first instruction.
func (b *Block) Address() uint64 { return b.Insts[0].Address }

// Last returns the block's last instruction.
func (b *Block) Last() Inst { return b.Insts[len(b.Insts)-1] }

// Successors appends the blocks that follow b within its own call to buf.
func (b *Block) Successors(buf []*Block) []*Block {
	if b.Next != nil {
		buf = append(buf, b.Next)
	}
	if b.Target != nil && b.Exit != Call {
		buf = append(buf, b.Target)
	}
	return buf
}

// Reasons for which code cannot be followed, besides those of isa.Set.Decode.
var (
	ErrNoCode      = errors.New("control leaves the executable sections")
	ErrOverlap     = errors.New("a branch leads into the middle of this instruction")
	ErrUnsupported = errors.New("this kind of control flow is not supported")
)

// Error says where code cannot be followed.
type Error struct {
	Address uint64
	Err     error
}

func (e *Error) Error() string { return fmt.Sprintf("code at %#x: %v", e.Address, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// PreloadHeader is the size of the code in front of a kernel with preloaded
// arguments. Only firmware that cannot preload runs it.
const PreloadHeader = 256

// Build returns the graph of a kernel and of every function that it may call.
// With preloaded arguments, the graph starts after the PreloadHeader.
// Code that cannot be followed gives an *Error.
func Build(obj *codeobj.Object, kernel *codeobj.Kernel) (*Graph, error) {
	return withLoops(buildKernel(obj, kernel, &Arena{}))
}

func buildKernel(obj *codeobj.Object, kernel *codeobj.Kernel, arena *Arena) (*Graph, error) {
	set, err := isa.For(obj.Target.Processor, kernel.Descriptor.Lanes())
	if err != nil {
		return nil, err
	}
	entry := kernel.Entry
	if _, preloaded := kernel.Descriptor.Preloaded(); preloaded > 0 {
		entry += PreloadHeader
	}
	grant := kernel.Descriptor.Registers(obj.Target.Processor)
	return (&builder{obj: obj, set: set, entry: entry, name: kernel.Name, grant: &grant, arena: arena}).build()
}

// BuildFunction returns the graph of one function and of what it jumps to. It
// follows no call, so Target is nil in blocks that end with one.
func BuildFunction(obj *codeobj.Object, function codeobj.Function, lanes int) (*Graph, error) {
	set, err := isa.For(obj.Target.Processor, lanes)
	if err != nil {
		return nil, err
	}
	return withLoops((&builder{obj: obj, set: set, entry: function.Address, name: function.Name, arena: &Arena{}}).build())
}
