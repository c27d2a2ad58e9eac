// Package opcodes gives the mix of executed instructions, by mnemonic and unit.
// It follows from the block counts, so it costs no more than they do.
package opcodes

import (
	"cmp"
	"slices"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
)

// Tool is the tool "opcodes".
type Tool struct{}

// Name implements tool.Tool.
func (Tool) Name() string { return "opcodes" }

// Instrument implements tool.Tool.
func (Tool) Instrument(k *tool.Kernel) error {
	k.CountBlocks()
	return nil
}

// Report implements tool.Reporter.
func (Tool) Report(counts *tool.Counts, into *results.Kernel) error {
	mix := map[results.Opcode]uint64{}
	for i := range into.Blocks {
		block := &into.Blocks[i]
		if block.Executions == 0 {
			continue
		}
		insts, err := counts.Insts(block)
		if err != nil {
			return err
		}
		for _, inst := range insts {
			mix[results.Opcode{Mnemonic: mnemonic(inst.Inst), Unit: unit(inst.Inst)}] += block.Executions
		}
	}
	for opcode, executions := range mix {
		opcode.Executions = executions
		into.Opcodes = append(into.Opcodes, opcode)
	}
	slices.SortFunc(into.Opcodes, func(a, b results.Opcode) int {
		return cmp.Or(cmp.Compare(b.Executions, a.Executions), cmp.Compare(a.Mnemonic, b.Mnemonic))
	})
	return nil
}

// mnemonic names both halves of a dual instruction, which counts as one.
func mnemonic(inst isa.Inst) string {
	if inst.Encoding() == isa.VOPD {
		x, y := inst.Halves()
		return x.Mnemonic() + " :: " + y.Mnemonic()
	}
	return inst.Mnemonic()
}

var units = []struct {
	class isa.Class
	name  string
}{
	{isa.Branch | isa.Call, "branch"},
	{isa.Matrix, "matrix"},
	{isa.VALU, "valu"},
	{isa.ScalarMemory, "smem"},
	{isa.VectorMemory, "vmem"},
	{isa.LDS, "lds"},
	{isa.Export, "export"},
}

func unit(inst isa.Inst) string {
	for _, u := range units {
		if inst.Is(u.class) {
			return u.name
		}
	}
	if inst.Encoding() == isa.SOPP { // waits, barriers, messages and the like
		return "control"
	}
	return "salu"
}
