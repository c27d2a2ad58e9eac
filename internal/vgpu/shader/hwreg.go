package shader

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/alu"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).getRegister, isa.SGetregB32)
	translateAs((*translator).setRegister, isa.SSetregB32, isa.SSetregImm32B32)
	for op, field := range map[isa.Op]alu.Mode{isa.SRoundMode: alu.RoundingBits, isa.SDenormMode: alu.DenormalBits} {
		special[op] = func(t *translator) step {
			value := alu.Mode(t.Field(isa.Simm16)) & 15 * (field / 15)
			return func(w *wave) { w.setMode(w.mode&^field | value) }
		}
	}
	translateAs((*translator).setIndexing, isa.SSetGprIdxOn, isa.SSetGprIdxOff, isa.SSetGprIdxIdx, isa.SSetGprIdxMode)
	for op, value := range map[isa.Op]func(*wave) uint64{
		isa.SMemtime:              func(*wave) uint64 { return cycles() },
		isa.SMemrealtime:          func(*wave) uint64 { return realTime() },
		isa.SGetWaveidInWorkgroup: func(w *wave) uint64 { return uint64(w.index) },
	} {
		special[op] = func(t *translator) step {
			dst := t.scalarResult()
			return func(w *wave) { dst.write(w, value(w)) }
		}
	}
}

// boot is when the clock of the driver's time stamps began.
var boot = func() time.Time {
	var since unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &since) // cannot fail for this clock
	return time.Now().Add(-time.Duration(since.Nano()))
}()

// cycles is the shader clock, at 1 GHz, and realTime the constant one, at 100 MHz.
func cycles() uint64   { return uint64(time.Since(boot)) }
func realTime() uint64 { return cycles() / 10 }

// The hardware registers that hold something here. The others read as zero, and ignore writes.
const (
	hwMode        = 1
	hwStatus      = 2
	hwID          = 4
	hwMemoryBases = 15
	hwScratchLow  = 20
	hwScratchHigh = 21
	hwID1         = 23
	hwCyclesLow   = 29
	hwCyclesHigh  = 30
)

// ComputeUnits is few, since the runtimes size their scratch, copy grids and printf buffers by it.
const ComputeUnits = 4

// place deals resident groups out to so many units of four SIMDs. Waves share a place only when more
// are resident than the advertised GPU could hold. There is one shader engine, on one die.
func (w *wave) place(units int) (slot, simd, unit uint32) {
	const simds = 4
	l := w.worker.launch
	n := w.group.slot/units*l.wavesPerGroup + w.index
	return uint32(n / simds % l.device.id.Processor.MaxWaves), uint32(n % simds), uint32(w.group.slot % units)
}

// hardwareField decodes the constant of s_getreg and s_setreg.
func (t *translator) hardwareField() (id, offset, mask uint32) {
	simm := uint32(t.Field(isa.Simm16))
	return simm & 63, simm >> 6 & 31, uint32(1)<<(simm>>11&31+1) - 1
}

func (t *translator) getRegister() step {
	id, offset, mask := t.hardwareField()
	dst, read := t.scalarResult(), t.hardwareRegister(id)
	return func(w *wave) { dst.write(w, uint64(read(w)>>offset&mask)) }
}

func (t *translator) hardwareRegister(id uint32) func(w *wave) uint32 {
	switch traits, paired := t.device.traits, t.device.id.Processor.HasWGP; {
	case id == hwMode:
		return func(w *wave) uint32 { return uint32(w.mode) }
	case id == hwStatus:
		return func(w *wave) uint32 {
			return w.s[sSCC] | bit(w.exec() == 0)<<9 | bit(w.scalar64(sVCC)&w.all == 0)<<10 | 1<<16
		}
	case id == hwID && !paired: // slot, SIMD and compute unit
		return func(w *wave) uint32 {
			slot, simd, unit := w.place(ComputeUnits)
			return slot | simd<<4 | unit<<8
		}
	case id == hwID1 && paired:
		return func(w *wave) uint32 {
			slot, simd, pair := w.place(ComputeUnits / 2)
			return slot | simd<<8 | pair<<10
		}
	case id == hwMemoryBases:
		return func(w *wave) uint32 { return w.s[sApertures+1]&0xffff0000 | w.s[sApertures+5]>>16 }
	case (id == hwScratchLow || id == hwScratchHigh) && traits.scratchInHWREG:
		return func(w *wave) uint32 { return w.s[sFlatScratch+id-hwScratchLow] }
	case (id == hwCyclesLow || id == hwCyclesHigh) && traits.countsCycles:
		return func(*wave) uint32 { return uint32(cycles() >> (32 * (id - hwCyclesLow))) }
	}
	return func(*wave) uint32 { return 0 }
}

func (t *translator) setRegister() step {
	id, offset, mask := t.hardwareField()
	source := t.scalarSource(isa.Src0)
	if t.Op() == isa.SSetregImm32B32 {
		source = scalarSource{constant: uint64(t.Field(isa.Imm32))}
	}
	if mask <<= offset; id == hwMode && t.device.traits.fixedNaNRules {
		mask &^= uint32(alu.IEEE | alu.DX10Clamp)
	}
	updated := func(w *wave, old uint32) uint32 { return old&^mask | uint32(source.read(w))<<offset&mask }
	switch {
	case id == hwMode:
		return func(w *wave) { w.setMode(alu.Mode(updated(w, uint32(w.mode)))) }
	case (id == hwScratchLow || id == hwScratchHigh) && t.device.traits.scratchInHWREG:
		at := sFlatScratch + id - hwScratchLow
		return func(w *wave) { w.s[at] = updated(w, w.s[at]) }
	}
	return nil
}

// setIndexing translates the instructions for GPR indexing. M0 holds the index in bits 0 to 7, and which operands it moves in 12 to 15.
func (t *translator) setIndexing() step {
	index, operands := t.scalarSource(isa.Src0), uint32(t.Field(isa.Imm)|t.Field(isa.Simm16))&15<<12
	switch t.Op() {
	case isa.SSetGprIdxOff:
		return func(w *wave) { w.setMode(w.mode &^ modeIndexing) }
	case isa.SSetGprIdxIdx:
		return func(w *wave) { w.s[sM0] = w.s[sM0]&^0xff | uint32(index.read(w))&0xff }
	case isa.SSetGprIdxMode:
		return func(w *wave) { w.s[sM0] = w.s[sM0]&^0xf000 | operands }
	}
	return func(w *wave) {
		w.s[sM0] = w.s[sM0]&^0xf0ff | operands | uint32(index.read(w))&0xff
		w.setMode(w.mode | modeIndexing)
	}
}
