// Package verify checks a code object against the rules of the hardware that nothing enforces while it
// runs: descriptors and metadata, branches, operands, wait states and waits.
//
// It reads the code and never runs it, so every path through the control-flow graph counts as possible.
package verify

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
)

// Rule names a kind of finding.
type Rule string

// The rules.
const (
	Descriptor Rule = "descriptor" // a kernel's descriptor contradicts itself or the processor
	Metadata   Rule = "metadata"   // the metadata contradicts the descriptor or the code
	Registers  Rule = "registers"  // code names a register that its kernel was not granted
	GroupSize  Rule = "group-size" // the largest workgroup does not fit with the kernel's registers
	Alignment  Rule = "alignment"  // of a kernel's entry or descriptor
	Decode     Rule = "decode"     // control reaches bytes that are no instruction
	Branch     Rule = "branch"     // control leaves the code, or enters an instruction in the middle
	Operand    Rule = "operand"    // the hardware cannot take these operands together
	Sequence   Rule = "sequence"   // instructions that belong together are apart
	WaitState  Rule = "wait-state" // two instructions are too close
	Wait       Rule = "wait"       // a register is used while an operation on it is in flight
	Padding    Rule = "padding"    // LLVM would add wait states here that AMD's manuals do not ask for
	Drain      Rule = "drain"      // LLVM would wait for all operations here; hand-written code may know better
)

// Rules lists every rule.
func Rules() []Rule {
	return []Rule{Descriptor, Metadata, Registers, GroupSize, Alignment, Decode, Branch, Operand, Sequence, WaitState, Wait, Padding, Drain}
}

// Finding is one broken rule. Its strings may come from the file and hold any bytes.
type Finding struct {
	Rule        Rule
	Function    string       // the symbol that holds Address, or else the kernel that reaches it
	Address     uint64       // of the instruction, or of the kernel's entry
	Instruction string       // empty if the finding is about a kernel as a whole
	Line        codeobj.Line // zero without debug information
	Message     string
}

func (f Finding) String() string {
	text := fmt.Sprintf("%s at %#x", f.Function, f.Address)
	if f.Line.Line > 0 {
		text += fmt.Sprintf(" (%v)", f.Line)
	}
	if f.Instruction != "" {
		text += ": " + f.Instruction
	}
	return fmt.Sprintf("%s: %s [%s]", text, f.Message, f.Rule)
}

// Object checks every kernel and function of obj, on all cores, and returns the findings by address.
// It fails only if the instructions of obj's processor are not known.
func Object(obj *codeobj.Object) ([]Finding, error) {
	c, err := newChecker(obj)
	if err != nil {
		return nil, err
	}
	c.checkMissingKernels()
	each(c.obj.Kernels, c.checkKernel)
	c.checkOtherFunctions()
	return c.sorted(), nil
}

// Kernel is like Object, but checks only one of obj's kernels and the functions that it may call.
func Kernel(obj *codeobj.Object, kernel *codeobj.Kernel) ([]Finding, error) {
	c, err := newChecker(obj)
	if err != nil {
		return nil, err
	}
	c.checkKernel(kernel)
	return c.sorted(), nil
}

func newChecker(obj *codeobj.Object) (*checker, error) {
	_, err := isa.For(obj.Target.Processor, obj.Target.Processor.Lanes)
	if err == nil && obj.Relocatable {
		obj, err = link(obj)
	}
	return &checker{obj: obj, routines: map[routineKey]*routine{}, entered: map[uint64]bool{}}, err
}

func each[T any](items []T, do func(T)) {
	next := make(chan T, len(items))
	for _, item := range items {
		next <- item
	}
	close(next)
	var workers sync.WaitGroup
	for range min(len(items), runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for item := range next {
				do(item)
			}
		})
	}
	workers.Wait()
}

// checker holds what the checks of one object share.
type checker struct {
	obj *codeobj.Object

	mutex    sync.Mutex
	findings []Finding
	routines map[routineKey]*routine
	entered  map[uint64]bool // the functions that have been checked, alone or as part of another
}

var arenas = sync.Pool{New: func() any { return new(flow.Arena) }}

func (c *checker) checkKernel(k *codeobj.Kernel) {
	c.checkDescriptor(k)
	c.checkMetadata(k)
	if k.Empty {
		return
	}
	c.enter(k.Entry)
	arena := arenas.Get().(*flow.Arena)
	defer arenas.Put(arena)
	g, err := arena.Build(c.obj, k)
	if err != nil {
		c.reportBroken(k.Name, k.Entry, k.Descriptor.Lanes(), err)
		return
	}
	if !slices.ContainsFunc(g.Blocks, func(b *flow.Block) bool { return b.Exit != flow.FallThrough && b.Next == nil || endsInTrap(b) }) {
		last := g.Blocks[len(g.Blocks)-1].Last()
		c.report(k.Name, last, Branch, "the kernel runs past its end: no path reaches s_endpgm")
	}
	c.checkUsage(k, c.checkCallTree(g, k.Name))
	for _, block := range g.Indirect {
		if opensAsCompiled(block) {
			c.routine(g, block, k.Name)
		}
	}
	if _, preloaded := k.Descriptor.Preloaded(); preloaded > 0 {
		c.checkAlone(codeobj.Function{Name: k.Name, Address: k.Entry}, k.Descriptor.Lanes(), true)
	}
}

func endsInTrap(b *flow.Block) bool {
	op := b.Last().Op()
	return op == isa.STrap || op == isa.SSethalt
}

// checkOtherFunctions checks those that no kernel reaches, at the wave size of the first kernel.
func (c *checker) checkOtherFunctions() {
	lanes := c.obj.Target.Processor.Lanes
	if len(c.obj.Kernels) > 0 {
		lanes = c.obj.Kernels[0].Descriptor.Lanes()
	}
	others := slices.DeleteFunc(slices.Clone(c.obj.Functions), func(f codeobj.Function) bool {
		return c.entered[f.Address] || c.obj.Kernel(f.Name) != nil || len(c.obj.Code(f.Address)) == 0
	})
	each(others, func(f codeobj.Function) { c.checkAlone(f, lanes, false) })
}

func (c *checker) checkAlone(f codeobj.Function, lanes int, isKernel bool) {
	g, err := flow.BuildFunction(c.obj, f, lanes)
	if err != nil {
		c.reportBroken(f.Name, f.Address, lanes, err)
		return
	}
	if g.Entry != nil {
		returns := slices.ContainsFunc(g.Blocks, func(b *flow.Block) bool { return b.Exit == flow.Return })
		c.checkRoutine(&routine{}, g, g.Entry, f.Name, isKernel || !returns && !opensAsCompiled(g.Entry))
	}
}

func (c *checker) enter(address uint64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.entered[address] = true
}

func (c *checker) reportBroken(name string, entry uint64, lanes int, err error) {
	f := Finding{Rule: Descriptor, Function: name, Address: entry, Message: err.Error()}
	if broken, ok := errors.AsType[*flow.Error](err); ok {
		f.Rule, f.Address, f.Message = Decode, broken.Address, broken.Err.Error()
		if errors.Is(err, flow.ErrNoCode) || errors.Is(err, flow.ErrOverlap) {
			f.Rule = Branch
		}
		f.Instruction = c.textAt(broken.Address, lanes)
	}
	c.add(f)
}

func (c *checker) textAt(address uint64, lanes int) string {
	code := c.obj.Code(address)
	if set, err := isa.For(c.obj.Target.Processor, lanes); err == nil {
		if inst, err := set.Decode(code); err == nil {
			return inst.String()
		}
	}
	if len(code) < 4 {
		return ""
	}
	return fmt.Sprintf(".long 0x%02x%02x%02x%02x", code[3], code[2], code[1], code[0])
}

func (c *checker) report(name string, inst flow.Inst, rule Rule, format string, args ...any) {
	c.add(Finding{Rule: rule, Function: name, Address: inst.Address, Instruction: inst.String(), Message: fmt.Sprintf(format, args...)})
}

func (c *checker) reportKernel(k *codeobj.Kernel, rule Rule, format string, args ...any) {
	c.add(Finding{Rule: rule, Function: k.Name, Address: k.Entry, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) add(f Finding) {
	if function, ok := c.obj.FunctionAt(f.Address); ok && f.Instruction != "" {
		f.Function = function.Name
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.findings = append(c.findings, f)
}

// sorted returns the findings, each once, with their source lines.
func (c *checker) sorted() []Finding {
	slices.SortFunc(c.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Rule, b.Rule),
			cmp.Compare(a.Message, b.Message), cmp.Compare(a.Function, b.Function))
	})
	findings := slices.Compact(c.findings)
	for i := range findings {
		findings[i].Line, _ = c.obj.Line(findings[i].Address)
	}
	return findings
}
