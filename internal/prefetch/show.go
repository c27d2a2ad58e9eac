package prefetch

import (
	"fmt"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/isa"
)

// Prefetch is an instruction prefetch in machine code.
type Prefetch struct {
	Function    string
	Address     uint64
	Instruction string

	// The lines that it covers, from Start up to End. Where a register gives the address, Lines is 0;
	// where one adds to the length, they are those of a register that holds 0.
	Start, End, Lines int64
	Outside           bool // some line holds no byte of the function
}

// canPrefetch reports whether an entry's GPU has these instructions. The error names a GPU that is
// too new for that to be known.
func canPrefetch(e *container.Entry) (bool, error) {
	processor := e.ID().Processor
	if processor == nil {
		return false, nil
	}
	set, err := isa.For(processor, 0)
	if err != nil && processor.PrefetchBits > 0 {
		return false, fmt.Errorf("%s: %w", e.File, err)
	}
	return err == nil && set.Has(isa.SPrefetchInstPcRel), nil
}

// Find returns the instruction prefetches in an entry's functions, by address.
func Find(e *container.Entry) ([]Prefetch, error) {
	if can, err := canPrefetch(e); !can || !e.Kind.IsMachineCode() {
		return nil, err
	}
	image, err := e.Bytes()
	if err != nil {
		return nil, err
	}
	c, err := parseCode(image)
	if err != nil {
		return nil, fmt.Errorf("%s: the code for %s: %w", e.File, e.Target, err)
	}
	var found []Prefetch
	for _, f := range c.Functions {
		set, err := c.setFor(f.Name)
		if err != nil {
			return nil, err
		}
		code := c.Code(f.Address)
		code = code[:min(f.Size, uint64(len(code)))]
		for at := 0; at < len(code); {
			inst, err := set.Decode(code[at:])
			if err != nil {
				// Data among the code.
				at += 4
				continue
			}
			if op := inst.Op(); op == isa.SPrefetchInstPcRel || op == isa.SPrefetchInst {
				p := Prefetch{Function: f.Name, Address: f.Address + uint64(at), Instruction: inst.String()}
				if op == isa.SPrefetchInstPcRel {
					p.measure(inst, int64(f.Address), int64(f.Address)+int64(len(code)))
				}
				found = append(found, p)
			}
			at += inst.Size()
		}
	}
	return found, nil
}

func (p *Prefetch) measure(inst isa.Inst, start, end int64) {
	// The hardware reads five bits of the length.
	p.Lines = inst.Field(isa.Imm)&31 + 1
	p.Start = lineOf(int64(p.Address) + prefetchSize + inst.Field(isa.Offset))
	p.End = p.Start + p.Lines*lineSize
	p.Outside = p.Start < lineOf(start) || p.End-lineSize >= end
}
