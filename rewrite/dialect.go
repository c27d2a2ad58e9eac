package rewrite

import (
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// dialect holds what inserted code must spell differently on each generation.
// The cache bits follow LLVM's memory model for each.
type dialect struct {
	deviceAtomic []isa.Arg // an atomic that all waves of the GPU agree on
	returning    isa.Arg   // makes an atomic return the old value
	hostLoad     []isa.Arg // a load that sees what lies in host memory
	freshScalar  []isa.Arg // the same for a scalar load
	hostStore    []isa.Arg
	writeBack    isa.Op // pushes earlier stores out to the host; 0 if waiting for them is enough
	writeBackAll []isa.Arg

	longestHazard      int  // in wait states, of those that s_nop mends
	bareScratch        int  // how far a scratch instruction reaches with no address register
	scratchBaseInHWReg bool // flat scratch is set with s_setreg_b32
	shortPC            bool // s_getpc_b64 gives 48 bits, without the sign
}

// Values of gfx12's scope field.
const (
	scopeDevice = 2
	scopeSystem = 3
)

var (
	glc        = isa.GLC.Is(1)
	systemWide = []isa.Arg{isa.SC0.Is(1), isa.SC1.Is(1)}
	gfx12Wide  = []isa.Arg{isa.Scope.Is(scopeSystem)}

	gfx9   = dialect{freshScalar: []isa.Arg{glc}, longestHazard: 19, returning: glc, hostLoad: []isa.Arg{glc}}
	gfx90a = dialect{freshScalar: []isa.Arg{glc}, longestHazard: 19, returning: glc, hostLoad: []isa.Arg{glc}, writeBack: isa.BufferWbl2}
	gfx942 = dialect{freshScalar: []isa.Arg{glc}, longestHazard: 20, returning: glc, hostLoad: systemWide, hostStore: systemWide, writeBack: isa.BufferWbl2, writeBackAll: systemWide, bareScratch: 4 << 10}
	gfx10  = dialect{freshScalar: []isa.Arg{glc, isa.DLC.Is(1)}, returning: glc, hostLoad: []isa.Arg{glc, isa.DLC.Is(1)}, scratchBaseInHWReg: true, bareScratch: 2 << 10}
	gfx11  = dialect{freshScalar: []isa.Arg{glc, isa.DLC.Is(1)}, returning: glc, hostLoad: []isa.Arg{glc}, bareScratch: 4 << 10}
	gfx12  = dialect{
		deviceAtomic: []isa.Arg{isa.Scope.Is(scopeDevice)}, returning: isa.TH.Is(1), hostLoad: gfx12Wide, hostStore: gfx12Wide, freshScalar: gfx12Wide,
		writeBack: isa.GlobalWb, writeBackAll: gfx12Wide, shortPC: true, bareScratch: 8 << 20,
	}
)

var dialects = map[target.Family]*dialect{
	target.GFX9: &gfx9, target.GFX908: &gfx9, target.GFX90A: &gfx90a, target.GFX942: &gfx942, target.GFX950: &gfx942,
	target.GFX103: &gfx10, target.GFX11: &gfx11, target.GFX115: &gfx11, target.GFX12: &gfx12,
}

// narrow gives the wave32 form of the operations that inserted code applies to lane masks.
var narrow = map[isa.Op]isa.Op{
	isa.SMovB64: isa.SMovB32, isa.SNotB64: isa.SNotB32, isa.SBfmB64: isa.SBfmB32, isa.SBitset1B64: isa.SBitset1B32,
	isa.SAndB64: isa.SAndB32, isa.SAndn2B64: isa.SAndn2B32, isa.SOrB64: isa.SOrB32, isa.SXorB64: isa.SXorB32,
	isa.SCselectB64: isa.SCselectB32, isa.SBcnt1I32B64: isa.SBcnt1I32B32, isa.SCmpEqU64: isa.SCmpEqU32, isa.SCmpLgU64: isa.SCmpLgU32,
}
