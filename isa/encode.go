package isa

// encoder puts a request into the bits of one entry after another.
type encoder struct {
	request
	Inst
	hasLiteral bool
}

// encode makes the instruction, on top of the given bits, and reads it back to see that it all fitted.
func (c *encoder) encode(e *entry, given uint64) (Inst, problem) {
	if p := c.misfit(e); p.reason != "" {
		return Inst{}, p
	}
	head := e.bits ^ uint64(c.values[Ignored]) | given
	c.entry, c.hasLiteral = e, false
	c.words = words{uint32(head), uint32(head >> 32), uint32(e.tail), uint32(e.tail >> 32)}
	for i := range e.all { // first, as they decide the width of some operands
		if p := &e.all[i]; p.field != 0 {
			if reason := c.putField(p); reason != "" {
				return Inst{}, problem{field: p.field, reason: reason, late: p.width != 0}
			}
		}
	}
	for _, p := range e.operands {
		if reason := c.putOperand(p); reason != "" {
			return Inst{}, problem{role: p.role, reason: reason, late: c.roles&(1<<p.role) != 0}
		}
	}
	p := c.check()
	p.late = true
	return c.Inst, p
}

func (c *encoder) putField(p *part) string {
	value := int64(p.neutral)
	if c.fields&(1<<p.field) != 0 {
		value = c.values[p.field]
	} else if p.field == Enable {
		value = int64(c.roles >> Src0 & 15)
	}
	switch {
	case p.width == 0 && p.count == 0: // part of the opcode; a VDst or the operation may imply it
		if value != int64(p.neutral) || c.fields&(1<<p.field) == 0 && c.mustBeAsked(p.field) {
			return "must be 1"
		}
	case p.width == 0:
		for i, b := range p.bits[:p.count] {
			if b != alwaysSet {
				c.words.setIf(b, value>>p.weight(i)&1 != 0)
			}
		}
	case p.kind == asDpp8FI:
		c.words.or(p.pos, p.width, uint32(value+1))
	default:
		c.words.or(p.pos, p.width, uint32(value))
	}
	if c.fields&(1<<p.field) != 0 && !c.holds(p, value) {
		return "is out of range"
	}
	return ""
}

func (c *encoder) mustBeAsked(f Field) bool {
	return f != GLC && f != GDS && (f != LDSBit || c.entry.encoding == MUBUF && c.entry.op != BufferStoreLdsDword)
}

func (c *encoder) holds(p *part, value int64) bool {
	got := c.number(p)
	switch p.field {
	case OpSelHi: // all ones will do for any number of sources
		return value&^7 == 0 && got&value == got&(1<<p.count-1)
	case Imm32:
		return got == value || int64(int32(got)) == value
	default:
		return got == value
	}
}

func (c *encoder) putOperand(p *part) string {
	o := c.operands[p.role]
	if o.Kind == None {
		if p.is(hidden) || p.kind == asFixedVCC || p.kind == asExported || c.givenInOtherRole(p) ||
			p.kind == asImageAddress && c.imageCount(p) == 0 {
			return ""
		}
		return "is missing"
	}
	if !p.is(hidden) && (o.Neg && p.neg == 0 || o.Abs && p.abs == 0 || o.Sext && p.sext == 0 || o.High && p.high == 0) {
		return "cannot take that modifier"
	}
	c.words.setIf(p.neg, o.Neg)
	c.words.setIf(p.abs, o.Abs)
	c.words.setIf(p.sext, o.Sext)
	switch {
	case o.Kind != Register:
		return c.putConstant(p, o)
	case o.Reg.File == Vector || o.Reg.File == Accumulator:
		c.words.setIf(p.high, o.High)
		return c.putVector(p, o.Reg)
	default:
		return c.putScalar(p, o.Reg)
	}
}

func (c *encoder) givenInOtherRole(p *part) bool {
	for i := range c.entry.all {
		if other := &c.entry.all[i]; other.is(hidden) && other.kind == p.kind && other.pos == p.pos && c.roles&(1<<other.role) != 0 {
			return true
		}
	}
	return false
}

func (c *encoder) putVector(p *part, r Reg) string {
	switch {
	case r.File == Vector && !p.is(takesVector):
		return "cannot be a vector register"
	case r.File == Accumulator && !p.is(takesAccumulator):
		return "cannot be an accumulator"
	case int(r.Index)+int(r.Count) > numVGPRs || p.is(lowOnly) && r.Index >= 128:
		return "is out of range"
	case r.Index%2 != 0 && (p.is(evenOnly) || r.Count > 1 && c.entry.image != nil && c.entry.set.processor.EvenVGPRTuples):
		return "must start at an even register"
	case p.kind == asExported && c.field(Compr) != 0:
		c.words.or(32+8*uint8((p.role-Src0)/2), 8, uint32(r.Index))
	default:
		c.words.or(p.pos, p.width, uint32(r.Index)>>p.shift)
	}
	c.words.setIf(p.other, p.kind == asSource)
	c.words.setIf(p.acc, r.File != p.file)
	return ""
}

func (c *encoder) putScalar(p *part, r Reg) string {
	s := c.entry.set
	code := -1
	switch {
	case (p.kind == asFixedVCC || p.kind == asSdwaMask) && r == s.VCC():
		return ""
	case p.kind == asFixedVCC:
		return "must be VCC"
	case r.File == Special && c.allowsSpecial(p, r):
		code = int(r.Index)
	case r.File != Scalar || r.Index >= NumScalars || r == Null && p.count > 2 && p.role != SDst && p.role != SData:
	case r.Index < numSGPRs && int(r.Index+r.Count) > s.processor.SGPRs:
	case r.Index >= firstTTMP && r.Index < M0.Index && s.scalarCode[min(r.Index+r.Count, M0.Index)-1] < 0:
	case r == M0 && p.is(takesM0), r.Overlaps(Exec) && p.is(takesExec), r != M0 && !r.Overlaps(Exec) && p.is(takesScalar):
		code = int(s.scalarCode[r.Index])
	}
	if code < 0 {
		return "cannot be that register"
	}
	c.putCode(p, uint32(code))
	return ""
}

func (c *encoder) putCode(p *part, code uint32) {
	c.words.or(p.pos, p.width, code>>p.shift)
	c.words.setIf(p.other, p.kind != asSource)
}

func (c *encoder) putConstant(p *part, o Operand) string {
	if o.Kind == Inline && p.is(takesInline) {
		if code, ok := inlineCode(o.Value, p.constantType(p.typ)); ok {
			c.putCode(p, code)
			return ""
		}
	}
	if !p.is(takesLiteral) && p.kind != asConstantK {
		return "cannot be that constant"
	}
	literal, ok := p.literalFor(o.Value)
	if o.Kind == Literal && o.Value <= 0xffffffff {
		literal, ok = uint32(o.Value), true
	}
	if !ok {
		return "does not fit in a literal"
	}
	if c.hasLiteral && c.literal() != literal {
		return "needs a second literal"
	}
	c.hasLiteral, c.words[c.entry.size/4] = true, literal
	c.putCode(p, literalCode)
	return ""
}

// check reads the instruction back. That finds wrong widths, and operands that must agree and do not.
func (c *encoder) check() problem {
	e := c.entry
	for _, p := range e.operands {
		if want := &c.operands[p.role]; want.Kind == Register {
			if got, _ := c.register(p); got != want.Reg && (got.File != Special || !got.Overlaps(want.Reg)) {
				return problem{role: p.role, reason: "has the wrong width or alignment, or differs from an operand that shares its bits"}
			}
		}
	}
	if (c.words.head()^e.bits)&e.mask != 0 || !c.measure() {
		return problem{reason: "a field is out of range"}
	}
	if e.half == 0 && e.class&VALU == 0 {
		e.set.identify(&c.Inst) // another row may claim these bits, as when an offset is 0
	}
	return c.illegal()
}
