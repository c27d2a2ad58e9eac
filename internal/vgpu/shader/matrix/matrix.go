// Package matrix computes the matrix instructions: MFMA and WMMA, dense and sparse.
//
// Products of f32 and f64 are chains of fused multiply-adds in the order of k. Narrower products
// are summed in f64 and rounded once. AMD does not publish how the hardware rounds those, so their
// last bits may differ from it.
package matrix

import (
	"fmt"
	"math"
	"sync"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/target"
)

// Modifiers are the fields of a matrix instruction. In the masks, bit 0 is for A, 1 for B and 2 for C.
type Modifiers struct {
	CBSZ, ABID, BLGP int
	NegLo, NegHi     int
	OpSel, OpSelHi   int
	IndexKey         int
	Clamp            bool
}

// Operands are a wave's registers for one product. D may be any of the others.
type Operands struct {
	D, A, B, C     []simd.Lanes
	Index          *simd.Lanes // of a sparse product
	ScaleA, ScaleB *simd.Lanes // of a scaled product
	Mode           alu.Mode
}

// Product is one matrix instruction, ready to run. It is safe for concurrent use.
type Product struct {
	shape
	modifiers  Modifiers
	a, b, c    operand // A by rows, B by columns, C and D by rows; each block after the other
	indexShift uint16
	flushes    bool
}

// operand is a matrix's entries in the order in which they are used.
type operand struct {
	element
	places      []place
	clear, flip [2]uint64 // bits to change, in the low and the high half of a dword
}

// flushesHalves lists where products of f16 and bf16 treat denormals as zero, whatever the mode.
var flushesHalves = map[target.Family]bool{target.GFX90A: true}

type productKey struct {
	name   string
	family target.Family
	lanes  int
	Modifiers
}

var products sync.Map // a kernel has thousands of these instructions, of a few kinds

// For returns the product that the instruction with the given isa.Op name computes.
func For(name string, family target.Family, lanes int, m Modifiers) (*Product, error) {
	key := productKey{name, family, lanes, m}
	if p, ok := products.Load(key); ok {
		return p.(*Product), nil
	}
	arrange := arrangements[family]
	if arrange == nil {
		return nil, fmt.Errorf("the matrix instructions of %v are not supported", family)
	}
	s, err := parseShape(name, family, m)
	if err != nil {
		return nil, err
	}
	l, err := arrange(&s, lanes, m)
	if err != nil {
		return nil, err
	}
	p := &Product{
		shape: s, modifiers: m, flushes: flushesHalves[family] && s.a.bits == 16,
		a: operand{element: s.a, places: table(s.blocks, s.m, s.storedK(), l.a)},
		b: operand{element: s.b, places: table(s.blocks, s.n, s.k, l.b)},
		c: operand{element: s.out, places: table(s.blocks, s.m, s.n, l.out)},
	}
	p.applySigns(m)
	p.chooseIndexes(m)
	products.Store(key, p)
	return p, nil
}

func table(blocks, rows, columns int, placeOf func(block, row, column int) place) []place {
	places := make([]place, 0, blocks*rows*columns)
	for i := range cap(places) {
		places = append(places, placeOf(i/columns/rows, i/columns%rows, i%columns))
	}
	return places
}

func (p *Product) applySigns(m Modifiers) {
	if p.a.bits == 64 { // these have no lane patterns, and use the field for this
		m.NegLo = m.BLGP
	}
	sign := func(o *operand, mask, which int) uint64 {
		if o.float == alu.None {
			return 0
		}
		return uint64(mask>>which&1) << (o.bits - 1)
	}
	p.a.flip = [2]uint64{sign(&p.a, m.NegLo, 0), sign(&p.a, m.NegHi, 0)}
	p.b.flip = [2]uint64{sign(&p.b, m.NegLo, 1), sign(&p.b, m.NegHi, 1)}
	negate, absolute := sign(&p.c, m.NegLo, 2), sign(&p.c, m.NegHi, 2)
	p.c.flip, p.c.clear = [2]uint64{negate, negate}, [2]uint64{absolute, absolute}
}

// chooseIndexes picks one of the sets that fit in the index register, at two bits for each of a lane's entries of A.
func (p *Product) chooseIndexes(m Modifiers) {
	key := m.IndexKey
	if m.CBSZ&3 == 0 {
		key += m.ABID
	}
	perLane := int(p.a.places[len(p.a.places)-1].bit)/p.a.bits + 1
	p.indexShift = uint16(key * 2 * perLane % 32)
}

// Sparse reports whether the product adds to D, and takes an index.
func (p *Product) Sparse() bool { return p.sparse }

// Registers returns how many registers A, B and D have.
func (p *Product) Registers() (a, b, d int) { return p.a.registers(), p.b.registers(), p.c.registers() }

func (o *operand) registers() int { return (int(o.places[len(o.places)-1].bit) + o.bits + 31) / 32 }

// workspace is large enough for any instruction.
type workspace struct{ a, b, c, picked [2048]float64 }

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Run computes D = A×B + C in all lanes, whatever EXEC says.
func (p *Product) Run(o *Operands) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	const keepsF32Denormals = 0x30
	flush := p.flushes || p.a.float == alu.F32 && o.Mode&keepsF32Denormals == 0
	a, b, c := p.a.read(w.a[:], o.A, flush), p.b.read(w.b[:], o.B, flush), p.c.read(w.c[:], o.C, flush)
	if p.scaled {
		p.scale(a, o.ScaleA, 0)
		p.scale(b, o.ScaleB, 1)
	}
	dot := p.accumulator()
	depth := p.storedK()
	for row := range p.blocks * p.m {
		columns, sums := b[row/p.m*p.n*p.k:], c[row*p.n:][:p.n]
		if p.sparse {
			columns = p.pick(w.picked[:], columns, row, o.Index)
		}
		dot(sums, a[row*depth:][:depth], columns)
	}
	p.write(o, c, flush)
}

// pick returns the entries of each column of B that meet the stored entries of a row of A.
func (p *Product) pick(into, b []float64, row int, index *simd.Lanes) []float64 {
	depth := p.storedK()
	for stored, at := range p.a.places[row*depth:][:depth] {
		k := stored/2*4 + int(index[at.lane]>>(p.indexShift+at.bit/uint16(p.a.bits)*2)&3)
		for j := range p.n {
			into[j*depth+stored] = b[j*p.k+k]
		}
	}
	return into
}

// scale multiplies each 32 entries along k by a power of two, a byte of the lane that belongs to them.
func (p *Product) scale(entries []float64, scales *simd.Lanes, which int) {
	shift := 8 * (p.modifiers.OpSel>>which&1 | p.modifiers.OpSelHi>>which&1<<1)
	for start := 0; start < len(entries); start += 32 {
		exponent := uint8(scales[start/p.k+start%p.k/32*p.m] >> shift)
		factor := math.Ldexp(1, int(exponent)-127)
		if exponent == math.MaxUint8 {
			factor = math.NaN()
		}
		for i := range 32 {
			entries[start+i] *= factor
		}
	}
}

func (o *operand) read(into []float64, registers []simd.Lanes, flush bool) []float64 {
	into, mask := into[:len(o.places)], uint64(1)<<o.bits-1
	for i, p := range o.places {
		first, shift := p.bit/32, p.bit%32
		code := uint64(registers[first][p.lane])
		if int(shift)+o.bits > 32 {
			code |= uint64(registers[first+1][p.lane]) << 32
		}
		half := p.bit / 16 % 2
		code = code>>shift&mask&^o.clear[half] ^ o.flip[half]
		if flush {
			code = o.flush(code)
		}
		into[i] = o.value(code)
	}
	return into
}

// exponentMasks are for the types whose denormals can be flushed.
var exponentMasks = [...]uint64{alu.F16: 0x7c00, alu.BF16: 0x7f80, alu.F32: 0x7f80_0000}

func (e element) flush(code uint64) uint64 {
	if code&exponentMasks[e.float] == 0 {
		return code & (1 << (e.bits - 1))
	}
	return code
}

func (p *Product) write(o *Operands, sums []float64, flush bool) {
	mask := uint32(uint64(1)<<p.c.bits - 1)
	for i, at := range p.c.places {
		var code uint64
		switch {
		case p.c.float != alu.None:
			code = p.c.float.Round(sums[i], o.Mode&alu.F16Saturates)
		case p.modifiers.Clamp:
			code = uint64(int64(min(max(sums[i], math.MinInt32), math.MaxInt32)))
		default:
			code = uint64(int64(sums[i]))
		}
		if flush {
			code = p.c.flush(code)
		}
		word, shift := &o.D[at.bit/32][at.lane], at.bit%32
		*word = *word&^(mask<<shift) | uint32(code)<<shift
		if p.c.bits == 64 {
			o.D[at.bit/32+1][at.lane] = uint32(code >> 32)
		}
	}
}
