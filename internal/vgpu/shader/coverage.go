package shader

import (
	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// Implements reports whether the device can execute an instruction of its target.
func (d *Device) Implements(in isa.Inst) bool {
	const nameable = 256
	t := translator{Inst: in, program: &program{
		profile: profile{lanes: in.Set().Lanes(), Registers: codeobj.Registers{VGPRs: nameable, AGPRs: nameable, SGPRs: sVCC}},
		device:  d, set: in.Set(), constants: map[uint64]*simd.Pair{},
	}}
	t.translate()
	return !t.refused
}
