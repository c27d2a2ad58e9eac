package shader

import (
	"bytes"
	"slices"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/inflight"
	"github.com/wavegraft/wavegraft/isa"
)

// What a compiler emitted must pass the strict checks on every path, also on those that no test program takes.
func TestShippedCodeRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	walkFile(t, testkit.RocRAND(t), 3, 150)
	if testkit.Full() {
		walkFile(t, testkit.RocSPARSE(t), 16, 150)
	}
}

func TestTheWalkFindsAWaitThatWasRemoved(t *testing.T) {
	object, err := codeobj.Parse(testkit.CompileKernel(t, "gfx908", `extern "C" __global__ void k(int *p) { *p = 1; }`))
	if err != nil {
		t.Fatal(err)
	}
	kernel, waitForScalars, nop := object.Kernels[0], []byte{0x7f, 0xc0, 0x8c, 0xbf}, []byte{0, 0, 0x80, 0xbf}
	if fault := walkKernel(t, object, kernel, bytes.ReplaceAll(object.Code(kernel.Entry), waitForScalars, nop), 10); fault == nil || fault.Kind != MissingWait {
		t.Errorf("got %v", fault)
	}
}

// eachObject visits a library's code objects for the tested GPUs that Debian builds for.
func eachObject(t *testing.T, path string, visit func(*codeobj.Object)) {
	file := testkit.Must(container.Open(path))
	defer func() { _ = file.Close() }()
	visited := 0
	for _, entry := range file.Entries {
		if p := entry.ID().Processor; p != nil && slices.Contains([]string{"gfx908", "gfx90a", "gfx1030"}, p.Name) {
			visit(testkit.Must(codeobj.Parse(testkit.Must(entry.Bytes()))))
			visited++
		}
	}
	if visited == 0 {
		t.Errorf("%s has no code", path)
	}
}

func TestEveryShippedInstructionIsImplemented(t *testing.T) {
	t.Parallel()
	paths := []string{testkit.RocRAND(t)}
	if testkit.Full() {
		paths = append(paths, testkit.RocSPARSE(t))
	}
	type form struct {
		set      *isa.Set
		op       isa.Op
		encoding isa.Encoding
	}
	seen := map[form]bool{}
	for _, path := range paths {
		eachObject(t, path, func(object *codeobj.Object) {
			device, set := testkit.Must(NewDevice(object.Target, new(memory.Space))), testkit.Must(isa.For(object.Target.Processor, 0))
			for _, f := range object.Functions {
				for code := object.Code(f.Address)[:f.Size]; len(code) > 0; {
					in := testkit.Must(set.Decode(code))
					key := form{set, in.Op(), in.Encoding()}
					if !seen[key] && !device.Implements(in) {
						t.Errorf("%v: %v in %s is not implemented", object.Target, in, f.Name)
					}
					seen[key], code = true, code[in.Size():]
				}
			}
		})
	}
	if len(seen) < 500 {
		t.Errorf("only %d forms were seen", len(seen))
	}
}

// walkFile walks every nth kernel, up to a number of nodes each.
func walkFile(t *testing.T, path string, every, limit int) {
	walked := 0
	eachObject(t, path, func(object *codeobj.Object) {
		for _, kernel := range object.Kernels {
			if walked++; walked%every == 0 {
				if problem := walkKernel(t, object, kernel, object.Code(kernel.Entry), limit); problem != nil {
					t.Errorf("%v %s: %v", object.Target, kernel.Name, problem)
				}
			}
		}
	})
}

func walkKernel(t *testing.T, object *codeobj.Object, kernel *codeobj.Kernel, code []byte, limit int) *Fault {
	space := new(memory.Space)
	device, err := NewDevice(object.Target, space)
	if err != nil || space.Map(kernel.Entry, code, memory.ReadOnly) != nil {
		t.Fatal(kernel.Name, err)
	}
	p, err := device.program(profile{lanes: kernel.Descriptor.Lanes(), Registers: kernel.Descriptor.Registers(object.Target.Processor)})
	if err != nil {
		t.Fatal(err)
	}
	stack, seen, translated := []*node{p.entryAt(kernel.Entry)}, map[*node]bool{}, map[uint64]bool{}
	for len(stack) > 0 && len(seen) < limit {
		n := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[n] {
			continue
		}
		seen[n] = true
		if problem := alarm(n, !translated[n.pc]); problem != nil {
			return problem
		}
		translated[n.pc] = true
		for _, pc := range successors(n) {
			stack = append(stack, n.successor(pc, inflight.ToMemory|inflight.ToLDS))
		}
	}
	return nil
}

func successors(n *node) (addresses []uint64) {
	last := n.insts[len(n.insts)-1]
	if slices.ContainsFunc(n.insts, func(in located) bool { return in.Op() == isa.STrap }) {
		return nil
	}
	if last.Is(isa.Branch) && !last.Is(isa.Indirect) {
		addresses = append(addresses, n.end+uint64(4*last.Field(isa.Simm16)))
	}
	if last.Is(isa.Conditional) || !last.Is(isa.Branch|isa.EndProgram|isa.Call) {
		addresses = append(addresses, n.end)
	}
	return addresses
}

// alarm returns the fault that a wave would meet in the node whatever its data, if any.
func alarm(n *node, isNewBlock bool) (fault *Fault) {
	at := len(n.insts) - 1
	defer func() {
		if fault, _ = recover().(*Fault); fault != nil {
			fault.PC, fault.Instruction = n.insts[at].pc, n.insts[at].String()
		}
	}()
	if original := n.program.blocks[n.pc].steps; len(n.steps) > 0 && (len(original) == 0 || &n.steps[0] != &original[0]) {
		at = n.origins[len(n.steps)-1]
		n.steps[len(n.steps)-1](nil)
	}
	for at = 0; isNewBlock && at < len(n.insts); at++ {
		t := translator{program: n.program, Inst: n.insts[at].Inst}
		if failure := t.checkRegisters(); failure != nil {
			failure(nil)
		}
		if s := t.translate(); t.refused {
			s(nil)
		}
	}
	return nil
}
