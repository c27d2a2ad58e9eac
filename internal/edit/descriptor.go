package edit

import (
	"encoding/binary"

	"github.com/wavegraft/wavegraft/target"
)

// directive is the assembler's name for some bits of a kernel descriptor.
type directive struct {
	name                 string
	offset, shift, width int                          // offset is that of the dword, in bytes
	applies              func(*target.Processor) bool // nil for all processors
	// rare is left out when it is 0, its default: older assemblers may not know it.
	rare bool
}

func architected(p *target.Processor) bool { return p.ArchitectedScratch }
func byHand(p *target.Processor) bool      { return !p.ArchitectedScratch }
func wave32(p *target.Processor) bool      { return p.HasWave32 }
func unified(p *target.Processor) bool     { return p.UnifiedVGPRs }
func ieee(p *target.Processor) bool        { return p.HasIEEEMode }
func noIEEE(p *target.Processor) bool      { return !p.HasIEEEMode }

func prefetch(bits int) func(*target.Processor) bool {
	return func(p *target.Processor) bool { return p.PrefetchBits == bits }
}

const rsrc3, rsrc1, rsrc2, properties = 44, 48, 52, 56

var directives = []directive{
	{"group_segment_fixed_size", 0, 0, 32, nil, false},
	{"private_segment_fixed_size", 4, 0, 32, nil, false},
	{"kernarg_size", 8, 0, 32, nil, false},
	{"user_sgpr_count", rsrc2, 1, 5, nil, false},
	{"user_sgpr_private_segment_buffer", properties, 0, 1, byHand, false},
	{"user_sgpr_dispatch_ptr", properties, 1, 1, nil, false},
	{"user_sgpr_queue_ptr", properties, 2, 1, nil, false},
	{"user_sgpr_kernarg_segment_ptr", properties, 3, 1, nil, false},
	{"user_sgpr_dispatch_id", properties, 4, 1, nil, false},
	{"user_sgpr_flat_scratch_init", properties, 5, 1, byHand, false},
	{"user_sgpr_private_segment_size", properties, 6, 1, nil, false},
	{"user_sgpr_kernarg_preload_length", properties, 16, 7, nil, true},
	{"user_sgpr_kernarg_preload_offset", properties, 23, 9, nil, true},
	{"wavefront_size32", properties, 10, 1, wave32, false},
	{"uses_dynamic_stack", properties, 11, 1, nil, true},
	{"enable_private_segment", rsrc2, 0, 1, architected, false},
	{"system_sgpr_private_segment_wavefront_offset", rsrc2, 0, 1, byHand, false},
	{"system_sgpr_workgroup_id_x", rsrc2, 7, 1, nil, false},
	{"system_sgpr_workgroup_id_y", rsrc2, 8, 1, nil, false},
	{"system_sgpr_workgroup_id_z", rsrc2, 9, 1, nil, false},
	{"system_sgpr_workgroup_info", rsrc2, 10, 1, nil, false},
	{"system_vgpr_workitem_id", rsrc2, 11, 2, nil, false},
	{"float_round_mode_32", rsrc1, 12, 2, nil, false},
	{"float_round_mode_16_64", rsrc1, 14, 2, nil, false},
	{"float_denorm_mode_32", rsrc1, 16, 2, nil, false},
	{"float_denorm_mode_16_64", rsrc1, 18, 2, nil, false},
	{"dx10_clamp", rsrc1, 21, 1, ieee, false},
	{"ieee_mode", rsrc1, 23, 1, ieee, false},
	{"round_robin_scheduling", rsrc1, 21, 1, noIEEE, true},
	{"fp16_overflow", rsrc1, 26, 1, nil, true},
	{"workgroup_processor_mode", rsrc1, 29, 1, wave32, false},
	{"memory_ordered", rsrc1, 30, 1, wave32, false},
	{"forward_progress", rsrc1, 31, 1, wave32, false},
	{"tg_split", rsrc3, 16, 1, unified, true},
	{"shared_vgpr_count", rsrc3, 0, 4, wave32, true},
	{"inst_pref_size", rsrc3, 4, 6, prefetch(6), true},
	{"inst_pref_size", rsrc3, 4, 8, prefetch(8), true},
	{"exception_fp_ieee_invalid_op", rsrc2, 24, 1, nil, true},
	{"exception_fp_denorm_src", rsrc2, 25, 1, nil, true},
	{"exception_fp_ieee_div_zero", rsrc2, 26, 1, nil, true},
	{"exception_fp_ieee_overflow", rsrc2, 27, 1, nil, true},
	{"exception_fp_ieee_underflow", rsrc2, 28, 1, nil, true},
	{"exception_fp_ieee_inexact", rsrc2, 29, 1, nil, true},
	{"exception_int_div_zero", rsrc2, 30, 1, nil, true},
}

func (p *printer) descriptor(b *body) {
	name, data := quoted(b.kernel.Name), b.kernel.Descriptor.Bytes()
	p.printf("\n\t.rodata\n\t.p2align 6\n\t.amdhsa_kernel %s\n", name)
	p.registerDirectives(b)
	for _, d := range directives {
		value := int(uint64(binary.LittleEndian.Uint32(data[d.offset:])>>d.shift) & (1<<d.width - 1))
		if (d.applies == nil || d.applies(p.obj.Target.Processor)) && (value != 0 || !d.rare) {
			p.directive(d.name, value)
		}
	}
	p.printf("\t.end_amdhsa_kernel\n")
}

func (p *printer) directive(name string, value int) { p.printf("\t\t.amdhsa_%s %d\n", name, value) }

// registerDirectives states the registers that the kernel uses, or more where it takes more to
// get the grant that it has.
func (p *printer) registerDirectives(b *body) {
	gpu, k := p.obj.Target.Processor, b.kernel
	grant := k.Descriptor.Registers(gpu)
	vector := countFor(k.Metadata.VGPRs, gpu.VectorRegisters(grant.VGPRs, grant.AGPRs), gpu.VGPRGranule(k.Descriptor.Lanes()))
	if gpu.UnifiedVGPRs {
		p.directive("next_free_vgpr", max(vector, grant.VGPRs-3)) // the assembler rounds up to 4
		p.directive("accum_offset", grant.VGPRs)
	} else {
		p.directive("next_free_vgpr", vector)
	}
	named := usageOf(b.graph)
	if gpu.FixedSGPRs {
		p.directive("next_free_sgpr", named.SGPRs)
		return
	}
	scalar := countFor(k.Metadata.SGPRs, grant.SGPRs, sgprGranule) - reservedSGPRs(p.obj.Target, named)
	p.directive("next_free_sgpr", min(max(scalar, named.SGPRs), gpu.SGPRs))
	if !gpu.ArchitectedScratch && !named.flatScratch {
		p.directive("reserve_flat_scratch", 0)
	}
}

// reservedSGPRs returns what the assembler adds to the printed count: a pair for VCC, one more
// where xnack may be on, and a third for flat scratch.
func reservedSGPRs(id target.ID, named usage) int {
	switch {
	case id.Processor.ArchitectedScratch || named.flatScratch:
		return 6
	case id.Processor.HasXNACK && id.XNACK != target.Off:
		return 4
	}
	return 2
}

const sgprGranule = 8

// countFor returns the number nearest to count for which a descriptor grants exactly grant.
func countFor(count, grant, granule int) int { return min(max(count, grant-granule+1), grant) }
