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

// walkFile walks every nth kernel, up to a number of nodes each.
func walkFile(t *testing.T, path string, every, limit int) {
	file, err := container.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	walked := 0
	for _, entry := range file.Entries {
		if id := entry.ID(); id.Processor == nil || !slices.Contains([]string{"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"}, id.Processor.Name) {
			continue
		}
		image, err := entry.Bytes()
		if err != nil {
			t.Fatal(err)
		}
		object, err := codeobj.Parse(image)
		if err != nil {
			t.Fatal(err)
		}
		for _, kernel := range object.Kernels {
			if walked++; walked%every == 0 {
				if problem := walkKernel(t, object, kernel, object.Code(kernel.Entry), limit); problem != nil {
					t.Errorf("%v %s: %v", object.Target, kernel.Name, problem)
				}
			}
		}
	}
	if walked == 0 {
		t.Errorf("%s has no kernels", path)
	}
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
