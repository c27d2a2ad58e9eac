package prefetch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/wavegraft/wavegraft/isa"
)

// plan is what one assembly file and the code object made from it are to become.
type plan struct {
	source    *source
	decisions []decision // in file order
	image     []byte     // nil if the code is right already
}

// newPlan checks the assembly against a code object and decides the sites named label, or all for "".
// If dump is not nil, it gets each instruction of the functions with sites, with its address.
func newPlan(s *source, image []byte, label string, dump io.Writer) (*plan, error) {
	c, err := parseCode(image)
	if err != nil {
		return nil, err
	}
	p := &plan{source: s}
	for _, f := range s.functions {
		at, err := p.check(f, c)
		if err != nil {
			return nil, err
		}
		if at != nil && len(f.sites) > 0 {
			p.decisions = append(p.decisions, at.decide(label)...)
			at.dump(dump, s.path)
		}
	}
	for _, d := range p.decisions {
		if err := p.apply(d, c); err != nil {
			return nil, s.errorf(int(d.function.statements[d.site.index].line), "%w", err)
		}
	}
	return p, p.checkKinship(c)
}

// check returns nil for a function without sites that cannot be compared.
func (p *plan) check(f *function, c *code) (*placed, error) {
	_, present := c.symbols[f.name]
	switch hasSites := len(f.sites) > 0; {
	case hasSites && f.obscure != nil:
		return nil, p.source.errorf(int(f.obscure.line), "a function with prefetch sites cannot hold %q: its size is known only to the assembler", f.obscure.text)
	case hasSites && !present:
		return nil, p.source.errorf(f.line, "%w: it has no symbol %s", errMismatch, f.name)
	case !present || f.obscure != nil:
		// The linker drops functions that nothing calls.
		return nil, nil
	}
	at, err := p.source.place(f, c)
	if len(f.sites) == 0 && !errors.Is(err, errMismatch) {
		return nil, nil
	}
	return at, err
}

// checkKinship catches assembly from another source altogether, which has no function in common.
func (p *plan) checkKinship(c *code) error {
	for _, f := range p.source.functions {
		if _, ok := c.symbols[f.name]; ok {
			return nil
		}
	}
	if len(c.Functions) == 0 {
		return nil
	}
	return p.source.errorf(1, "%w: they have no function in common", errMismatch)
}

func (p *plan) apply(d decision, c *code) error {
	if err := d.operands.checkRange(); err != nil {
		return err
	}
	set, err := c.setFor(d.function.name)
	if err != nil {
		return err
	}
	if !set.Has(isa.SPrefetchInstPcRel) {
		return fmt.Errorf("%s has no %s", c.Target, mnemonic)
	}
	offset, ok := c.FileOffset(uint64(d.address))
	held, isSite := decodeSite(set, c.Code(uint64(d.address)))
	// The assembly may have been patched alone before, or a run cut short between the two files.
	wasPlaceholder := d.operands == d.site.operands && d.result != Unchanged && !held.nop && held.offset == 0 && held.length >= d.operands.length
	if !ok || !isSite || held != d.site.operands && held != d.operands && !wasPlaceholder {
		return fmt.Errorf("%w: it has no such instruction at %#x", errMismatch, d.address)
	}
	if held == d.operands {
		return nil
	}
	words, err := encodeSite(set, d.operands)
	if err != nil {
		return err
	}
	if p.image == nil {
		p.image = slices.Clone(c.Image())
	}
	copy(p.image[offset:], words)
	return nil
}

func decodeSite(set *isa.Set, code []byte) (operands, bool) {
	if nops, err := encodeSite(set, operands{nop: true}); err == nil && bytes.HasPrefix(code, nops) {
		return operands{nop: true}, true
	}
	inst, err := set.Decode(code)
	if err != nil || inst.Op() != isa.SPrefetchInstPcRel || !hasFixedLength(inst) {
		return operands{}, false
	}
	return operands{offset: inst.Field(isa.Offset), length: inst.Field(isa.Imm)}, true
}

// hasFixedLength reports whether no register adds to a prefetch's length.
func hasFixedLength(inst isa.Inst) bool {
	register := inst.Operand(isa.SOffset)
	return register.Kind == isa.None || register.Reg == isa.Null
}

func encodeSite(set *isa.Set, o operands) ([]byte, error) {
	if o.nop {
		nop, err := set.Build(isa.SNop)
		return nop.Append(nop.Append(nil)), err
	}
	inst, err := set.Build(isa.SPrefetchInstPcRel, isa.Offset.Is(o.offset), isa.SOffset.Is(isa.Null.Operand()), isa.Imm.Is(o.length))
	return inst.Append(nil), err
}

// confirm decodes the sites in a code object that was read back, and compares them with the plan.
func (p *plan) confirm(image []byte) error {
	c, err := parseCode(image)
	if err != nil {
		return err
	}
	for _, d := range p.decisions {
		set, err := c.setFor(d.function.name)
		if err != nil {
			return err
		}
		if held, ok := decodeSite(set, c.Code(uint64(d.address))); !ok || held != d.operands {
			return p.source.errorf(int(d.function.statements[d.site.index].line), "the patched object reads back wrong at %#x", d.address)
		}
	}
	return nil
}

func (p *placed) dump(w io.Writer, path string) {
	if w == nil {
		return
	}
	fmt.Fprintf(w, "%s: %s\n", path, p.name)
	for i, s := range p.statements {
		fmt.Fprintf(w, "%8d  %08x  %s\n", s.line, p.addresses[i], s.text)
	}
}
