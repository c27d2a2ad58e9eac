package isa

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/target"
)

// Set is the instructions of one processor at one wave size. It is safe for concurrent use.
type Set struct {
	processor *target.Processor
	lanes     int
	dialect
	variant     *variant
	scalars     [256]Reg
	scalarCode  [NumScalars]int16 // the inverse; -1 where there is none
	laneMasks   struct{ vcc, exec Reg }
	decoder     node
	halves      node             // decodes the variant's halfRows
	byOp        [NumOps][]*entry // in the order that Build tries them
	dual        *entry
	dualEntries [2][32]*entry // by half and opcode
}

// entry is a row as a Set uses it.
type entry struct {
	*layout
	op       Op
	encoding Encoding // the layout's, and so is class: both are asked for at every turn
	class    Class
	bits     uint64
	spelling string
	fallback bool // one of the halfRows
}

// layout is a form with its parts at hand.
type layout struct {
	form
	set       *Set
	all       []part
	operands  []*part
	plain     []plainOperand // the same, unless irregular
	implicit  []Access
	irregular bool    // the fields have a say in what is accessed
	checked   []*part // those of which some values are invalid, or call for a literal
	roles     uint32  // which it has
	fields    uint64
	byRole    [NumRoles]uint8
	byField   [NumFields]uint8 // like byRole, an index into all plus one
}

var sets [len(variants)]struct {
	once sync.Once
	set  *Set
}

// For returns the instructions of p in waves of 32 or 64 lanes; 0 means p's default.
func For(p *target.Processor, lanes int) (*Set, error) {
	lanes = cmp.Or(lanes, p.Lanes)
	known := false
	for i := range variants {
		if v := &variants[i]; v.processor == p.Name {
			if known = true; v.lanes == lanes {
				sets[i].once.Do(func() { sets[i].set = newSet(p, v) })
				return sets[i].set, nil
			}
		}
	}
	if known {
		return nil, fmt.Errorf("%s has no waves of %d lanes", p.Name, lanes)
	}
	return nil, fmt.Errorf("the instructions of %s are not supported, only those of gfx8 to gfx12.0", p.Name)
}

func newSet(p *target.Processor, v *variant) *Set {
	s := &Set{processor: p, lanes: v.lanes, dialect: dialectOf(p.Family), variant: v}
	s.fillRegisters()
	var layouts [len(forms)]*layout
	tables := registerTables{}
	var decodable, fallbacks []*entry
	for i := range rows {
		r := &rows[i]
		if r.in&(v.rows|v.halfRows) == 0 {
			continue
		}
		if layouts[r.form] == nil {
			layouts[r.form] = s.newLayout(&forms[r.form], tables)
		}
		e := &entry{layouts[r.form], r.op, forms[r.form].encoding, forms[r.form].class, r.bits, r.spelling, r.in&v.rows == 0}
		if e.half != 0 {
			s.dualEntries[e.half-1][dualOpcode(int(e.half-1), e.bits)] = e
			continue
		}
		if e.op == VDual {
			s.dual = e
		}
		if e.fallback {
			fallbacks = append(fallbacks, e)
			continue
		}
		decodable = append(decodable, e)
		s.byOp[e.op] = append(s.byOp[e.op], e)
	}
	for _, entries := range &s.byOp {
		slices.SortStableFunc(entries, func(a, b *entry) int {
			return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.encoding, b.encoding),
				cmp.Compare(a.class&Returning, b.class&Returning), cmp.Compare(len(a.all), len(b.all)), cmp.Compare(a.bits, b.bits))
		})
	}
	s.decoder = newNode(decodable, 0)
	s.addFallbacks(fallbacks)
	return s
}

func (s *Set) fillRegisters() {
	s.scalars = s.scalarCodes(s.processor)
	for i := range s.scalarCode {
		s.scalarCode[i] = -1
	}
	for code, r := range s.scalars {
		if r.File == Scalar && (r != Null || s.hasNull) && (!r.Overlaps(XnackMask) || s.processor.HasXNACK) {
			s.scalarCode[r.Index] = int16(code)
		}
	}
	s.laneMasks.vcc, s.laneMasks.exec = S(int(VCC.Index), s.lanes/32), S(int(Exec.Index), s.lanes/32)
}

func (s *Set) newLayout(f *form, tables registerTables) *layout {
	l := &layout{form: *f, set: s, all: make([]part, len(f.parts))}
	for i, index := range f.parts {
		p := &l.all[i]
		if *p = parts[index]; p.typ == LaneMask {
			p.count = uint8(s.lanes / 32)
		}
		if p.role != Implicit {
			l.byRole[p.role], l.roles = uint8(i+1), l.roles|1<<p.role
			l.operands, p.table = append(l.operands, p), tables.of(l, p)
		} else if p.field != 0 {
			l.byField[p.field], l.fields = uint8(i+1), l.fields|1<<p.field
		}
		if p.needsCheck() {
			l.checked = append(l.checked, p)
		}
	}
	l.implicit = s.appendUses(nil, f.reads, f.writes)
	if l.irregular = l.hasIrregularAccesses(); !l.irregular {
		for _, p := range l.operands {
			l.plain = append(l.plain, plainOperand{p.table, Access{Role: p.role, Read: p.is(reads), Write: p.is(writes)}, p.pos})
		}
	}
	return l
}

// Processor returns the processor that the set is for.
func (s *Set) Processor() *target.Processor { return s.processor }

// Lanes returns the wave size.
func (s *Set) Lanes() int { return s.lanes }

// VCC returns as much of VCC as the wave has lanes.
func (s *Set) VCC() Reg { return s.laneMasks.vcc }

// Exec returns as much of EXEC as the wave has lanes.
func (s *Set) Exec() Reg { return s.laneMasks.exec }

// Has reports whether the processor has the operation.
func (s *Set) Has(op Op) bool { return op < NumOps && len(s.byOp[op]) > 0 }

// Ops lists the operations that the processor has, in order.
func (s *Set) Ops() []Op {
	var ops []Op
	for op := range Op(NumOps) {
		if s.Has(op) {
			ops = append(ops, op)
		}
	}
	return ops
}
