package shader

import "github.com/wavegraft/wavegraft/target"

// traits are the differences in behaviour between generations that package target does not describe.
type traits struct {
	keepsOtherHalf  bool    // every 16-bit result leaves the rest of its register alone
	flatInOrder     bool    // flat operations count in order
	halfWavePermute bool    // ds_permute and ds_bpermute stay within 32 lanes
	fixedNaNRules   bool    // MODE has no IEEE and DX10_CLAMP bits
	selectsBounds   bool    // a buffer descriptor has OOB_SELECT
	sizesSwizzle    bool    // and its swizzle field has two bits, which give the element size
	scratchInHWREG  bool    // flat scratch is reached by s_setreg
	countsCycles    bool    // s_getreg can read a clock
	formats         []uint8 // of typed buffers, if they have one number
	messageMask     uint32  // the bits of s_sendmsg that name the message
	scratchGranule  uint64  // bytes per wave
}

var (
	gcn   = traits{messageMask: 0xf, scratchGranule: 1024}
	rdna1 = traits{
		keepsOtherHalf: true, flatInOrder: true, halfWavePermute: true, selectsBounds: true, scratchInHWREG: true,
		countsCycles: true, formats: rdna1Formats, messageMask: 0xf, scratchGranule: 1024,
	}
	rdna3 = traits{
		keepsOtherHalf: true, flatInOrder: true, halfWavePermute: true, selectsBounds: true, sizesSwizzle: true, scratchInHWREG: true,
		countsCycles: true, formats: rdna3Formats, messageMask: 0xff, scratchGranule: 256,
	}
	rdna4 = traits{
		keepsOtherHalf: true, flatInOrder: true, fixedNaNRules: true, selectsBounds: true, sizesSwizzle: true, scratchInHWREG: true,
		countsCycles: true, formats: rdna3Formats, messageMask: 0xff, scratchGranule: 256,
	}
)

var generations = map[target.Family]*traits{
	target.GFX9: &gcn, target.GFX908: &gcn, target.GFX90A: &gcn, target.GFX942: &gcn, target.GFX950: &gcn,
	target.GFX101: &rdna1, target.GFX103: &rdna1, target.GFX11: &rdna3, target.GFX115: &rdna3, target.GFX12: &rdna4,
}
