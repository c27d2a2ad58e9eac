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
	buffers            bufferRules
	shortPC            bool // s_getpc_b64 gives 48 bits, without the sign
}

// Values of gfx12's scope field.
const (
	scopeDevice = 2
	scopeSystem = 3
)

var (
	glc        = isa.GLC.Is(1)
	glcOnly    = []isa.Arg{glc}
	glcAndDLC  = []isa.Arg{glc, isa.DLC.Is(1)}
	systemWide = []isa.Arg{isa.SC0.Is(1), isa.SC1.Is(1)}
	gfx12Wide  = []isa.Arg{isa.Scope.Is(scopeSystem)}

	gfx9Buffers  = bufferRules{swizzle: descriptorField{1, 31, 1}}
	gfx10Buffers = bufferRules{swizzle: descriptorField{1, 31, 1}, selectsBounds: true}
	gfx11Buffers = bufferRules{swizzle: descriptorField{1, 30, 2}, selectsBounds: true}

	gfx9   = dialect{returning: glc, hostLoad: glcOnly, freshScalar: glcOnly, longestHazard: 19, buffers: gfx9Buffers}
	gfx90a = dialect{returning: glc, hostLoad: glcOnly, freshScalar: glcOnly, writeBack: isa.BufferWbl2, longestHazard: 19, buffers: gfx9Buffers}
	gfx942 = dialect{
		returning: glc, hostLoad: systemWide, freshScalar: glcOnly, hostStore: systemWide, writeBack: isa.BufferWbl2, writeBackAll: systemWide,
		longestHazard: 20, bareScratch: 4 << 10, buffers: gfx9Buffers,
	}
	gfx10 = dialect{returning: glc, hostLoad: glcAndDLC, freshScalar: glcAndDLC, bareScratch: 2 << 10, scratchBaseInHWReg: true, buffers: gfx10Buffers}
	gfx11 = dialect{returning: glc, hostLoad: glcOnly, freshScalar: glcAndDLC, bareScratch: 4 << 10, buffers: gfx11Buffers}
	gfx12 = dialect{
		deviceAtomic: []isa.Arg{isa.Scope.Is(scopeDevice)}, returning: isa.TH.Is(1), hostLoad: gfx12Wide, freshScalar: gfx12Wide, hostStore: gfx12Wide,
		writeBack: isa.GlobalWb, writeBackAll: gfx12Wide, bareScratch: 8 << 20, shortPC: true, buffers: gfx11Buffers,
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
