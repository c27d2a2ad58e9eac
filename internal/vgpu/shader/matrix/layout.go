package matrix

import (
	"errors"

	"github.com/wavegraft/wavegraft/target"
)

// place is where an entry lies in a tuple of registers: the lane, and the first bit within the lane's dwords.
type place struct{ lane, bit uint16 }

func at(lane, bit int) place { return place{uint16(lane), uint16(bit)} }

// layout says where a generation keeps the entries of an instruction's matrices.
// Along k, a counts the stored entries.
type layout struct {
	a, b func(block, rowOrColumn, k int) place
	out  func(block, row, column int) place
}

// arrange may change the shape to one that gives the same result.
type arrange func(s *shape, lanes int, m Modifiers) (layout, error)

var arrangements = map[target.Family]arrange{
	target.GFX908: mfma, target.GFX90A: mfma, target.GFX942: mfma, target.GFX950: mfma,
	target.GFX11: replicatedWMMA, target.GFX115: replicatedWMMA, target.GFX12: dealtWMMA,
}

// deal hands indexes out to groups of lanes, run at a time, and returns which group gets an
// index and as which of its entries. All the layouts are made this way.
func deal(index, run, groups int) (group, entry int) {
	return index / run % groups, index/(run*groups)*run + index%run
}

// lanePatterns give, for each value of BLGP, the quarter of the wave from which each quarter takes B.
var lanePatterns = [8][4]uint16{
	{0, 1, 2, 3}, {0, 1, 0, 1}, {2, 3, 2, 3}, {1, 2, 3, 0}, {0, 0, 0, 0}, {1, 1, 1, 1}, {2, 2, 2, 2}, {3, 3, 3, 3},
}

func mfma(s *shape, lanes int, m Modifiers) (layout, error) {
	groups := lanes / (s.m * s.blocks)
	input := func(depth, bits, block, i, k int) place {
		run := depth / groups
		if run*bits == 256 { // eight registers are two operands of four
			run /= 2
		}
		group, entry := deal(k, run, groups)
		return at(i+s.m*(block+s.blocks*group), entry*bits)
	}
	broadcast, source, pattern := 1<<m.CBSZ, m.ABID, lanePatterns[m.BLGP&7]
	if s.sparse || s.chosen || s.a.bits == 64 {
		broadcast, source, pattern = 1, 0, lanePatterns[0]
	}
	if broadcast > s.blocks {
		return layout{}, errors.New("cbsz asks for more blocks than the instruction has")
	}
	rows, side := 4, 1 // rows that a lane gets at a time, and blocks that lie side by side in a register
	if s.out.bits == 64 {
		rows = 1
	}
	if s.m == 4 {
		side = s.blocks
	}
	return layout{
		a: func(block, i, k int) place {
			return input(s.storedK(), s.a.bits, block-block%broadcast+source%broadcast, i, k)
		},
		b: func(block, j, k int) place {
			p := input(s.k, s.b.bits, block, j, k)
			return place{pattern[p.lane/16]*16 + p.lane%16, p.bit}
		},
		out: func(block, i, j int) place {
			groups := lanes / (s.n * side)
			group, entry := deal(i, rows, groups)
			return at(j+s.n*(block%side+side*group), (block/side*s.m/groups+entry)*s.out.bits)
		},
	}, nil
}

// replicatedWMMA is gfx11's layout. Every 16 lanes hold all of A and B, and work out their own
// rows from their own copy, so each such group becomes a block.
func replicatedWMMA(s *shape, lanes int, m Modifiers) (layout, error) {
	groups, half := lanes/16, 0
	s.blocks, s.m = groups, s.m/groups
	if s.out.bits == 16 {
		half = 16 * (m.OpSel >> 2 & 1)
	}
	return layout{
		a:   func(group, i, k int) place { return at(16*group+i*groups+group, k*s.a.bits) },
		b:   func(group, j, k int) place { return at(16*group+j, k*s.b.bits) },
		out: func(group, i, j int) place { return at(16*group+j, 32*i+half) },
	}, nil
}

// dealtWMMA is gfx12's layout. In a wave of 64, the upper lanes take over the second half of the
// registers that a wave of 32 would have.
func dealtWMMA(s *shape, lanes int, _ Modifiers) (layout, error) {
	s.blocks = 1
	spread := func(lane, index, count, bits, runBits int) place {
		group, entry := deal(index, min(count/2, runBits/bits), 2)
		lane, bit := lane+16*group, entry*bits
		if half := count / 4 * bits; lanes == 64 && half >= 32 {
			lane, bit = lane+bit/half*32, bit%half
		}
		return at(lane, bit)
	}
	return layout{
		a:   func(_, i, k int) place { return spread(i, k, s.storedK(), s.a.bits, 64) },
		b:   func(_, j, k int) place { return spread(j, k, s.k, s.b.bits, 64*s.k/s.storedK()) },
		out: func(_, i, j int) place { return spread(j, i, s.m, s.out.bits, 256) },
	}, nil
}
