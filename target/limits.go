package target

// MaxGroupSize is the most work-items that a workgroup can have.
const MaxGroupSize = 1024

// Usage is what one wave of a kernel takes from a compute unit.
type Usage struct {
	Lanes        int // 0 means the processor's default
	VGPRs, AGPRs int
	SGPRs        int  // VCC, the xnack mask and flat scratch included
	LDS          int  // bytes per workgroup
	GroupSize    int  // most work-items in a workgroup; 0 means MaxGroupSize
	ExactGroup   bool // every workgroup has GroupSize work-items
	WGPMode      bool
}

// VGPRGranule returns how many VGPRs one block of a kernel descriptor stands for.
func (p *Processor) VGPRGranule(lanes int) int { return p.perWave(p.vectorGranule, lanes) }

// VectorRegisters returns how much of the vector register file a wave with these registers takes.
func (p *Processor) VectorRegisters(vgprs, agprs int) int {
	if p.UnifiedVGPRs && agprs > 0 {
		return roundUp(vgprs, 4) + agprs
	}
	return max(vgprs, agprs)
}

// MaxVGPRs returns the most vector registers, as VectorRegisters counts them, with which a
// workgroup of groupSize work-items still launches. A groupSize of 0 means MaxGroupSize.
func (p *Processor) MaxVGPRs(lanes, groupSize int, wgpMode bool) int {
	return p.VGPRsForOccupancy(lanes, divideUp(p.wavesPerGroup(lanes, groupSize), p.simds(wgpMode)))
}

// VGPRsForOccupancy returns the most vector registers, as VectorRegisters counts them, that
// leave room for so many waves on a SIMD.
func (p *Processor) VGPRsForOccupancy(lanes, waves int) int {
	block := p.perWave(p.vectorBlock, lanes)
	return min(p.perWave(p.vectorFile, lanes)/max(waves, 1)/block*block, p.vectorLimit)
}

// Occupancy returns how many such waves a SIMD can hold at once, as LLVM computes it.
func (p *Processor) Occupancy(u Usage) int {
	return max(1, min(p.MaxWaves, p.wavesByVGPRs(u), p.wavesBySGPRs(u.SGPRs), p.wavesByGroups(u)))
}

func (p *Processor) wavesByVGPRs(u Usage) int {
	taken := roundUp(max(p.VectorRegisters(u.VGPRs, u.AGPRs), 1), p.perWave(p.vectorBlock, u.Lanes))
	return p.perWave(p.vectorFile, u.Lanes) / max(taken, 1)
}

func (p *Processor) wavesBySGPRs(sgprs int) int {
	if p.FixedSGPRs {
		return p.MaxWaves
	}
	waves := 10
	for _, limit := range p.sgprLimits {
		if sgprs > limit {
			waves--
		}
	}
	return waves
}

// wavesByGroups applies the limits on whole workgroups. Where their size is open, LLVM weighs the
// largest against groups of one wave, grown as far as their number allows.
func (p *Processor) wavesByGroups(u Usage) int {
	largest, simds := p.wavesPerGroup(u.Lanes, u.GroupSize), p.simds(u.WGPMode)
	waves := largest * p.residentGroups(u, largest)
	if small := p.residentGroups(u, 1); !u.ExactGroup && small > waves {
		waves = small * min(largest, p.MaxWaves*simds/small)
	}
	return divideUp(waves, simds)
}

// residentGroups returns how many workgroups of so many waves find slots, barriers and LDS.
func (p *Processor) residentGroups(u Usage, waves int) int {
	barriers, lds := 16, p.LDS
	if p.HasWGP && u.WGPMode {
		barriers, lds = 2*barriers, 2*lds
	}
	groups := min(p.MaxWaves*p.simds(u.WGPMode)/waves, lds/max(u.LDS, 1))
	if waves > 1 {
		return min(groups, barriers)
	}
	return groups
}

// simds returns over how many SIMDs the waves of one workgroup are spread.
func (p *Processor) simds(wgpMode bool) int {
	if p.HasWGP && !wgpMode {
		return 2
	}
	return 4
}

func (p *Processor) wavesPerGroup(lanes, groupSize int) int {
	if groupSize <= 0 || groupSize > MaxGroupSize {
		groupSize = MaxGroupSize
	}
	return divideUp(groupSize, p.waveSize(lanes))
}

func (p *Processor) waveSize(lanes int) int {
	if !p.HasWave32 || lanes <= 0 {
		return p.Lanes
	}
	return lanes
}

// perWave converts a number of wave64 registers to registers of the given wave size.
func (p *Processor) perWave(registers, lanes int) int {
	if p.waveSize(lanes) == 32 {
		return 2 * registers
	}
	return registers
}

func divideUp(n, by int) int { return (n + by - 1) / by }
func roundUp(n, to int) int  { return divideUp(n, to) * to }
