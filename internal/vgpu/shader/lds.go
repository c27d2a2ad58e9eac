package shader

import (
	"math/bits"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).countActiveLanes, isa.DsAppend, isa.DsConsume)
}

// local makes an access to LDS at each active lane's offset plus a common one. There must be an active lane.
func (w *wave) local(a *access, offsets *simd.Lanes, common uint32, active uint64) {
	_, greatest := simd.Span(offsets, active, w.lanes)
	w.localUpTo(a, offsets, greatest, common, active)
}

// localUpTo is local for offsets whose greatest is known. Dwords out of range read as zero and are not written.
func (w *wave) localUpTo(a *access, offsets *simd.Lanes, greatest, common uint32, active uint64) {
	if x := w.worker.witness; x != nil {
		x.within("shared", w.worker.launch.LDSAperture, a, offsets, common, active)
	}
	lds := w.group.lds
	if uint64(greatest)+uint64(common)+uint64(a.size) <= uint64(len(lds)) {
		a.perform(w, lds[common:], offsets, 0, active, false)
		return
	}
	placed := &w.temp(tempPlaced)[0]
	for lane := range eachLane(active) {
		placed[lane] = offsets[lane] + common // which may wrap round into range
	}
	for done := 0; done < a.size; {
		part, inRange := *a, uint64(0)
		if a.atomic == nil {
			part = a.dword(done / 4)
		}
		for lane := range eachLane(active) {
			inRange |= uint64(bit(int(placed[lane])+done+part.size <= len(lds))) << lane
		}
		if inRange != 0 {
			part.perform(w, lds[done:], placed, 0, inRange, false)
		}
		part.miss(w, active&^inRange)
		done += part.size
	}
}

// localMemory translates the DS instructions, whose names say what they move.
func (t *translator) localMemory() step {
	name := strings.NewReplacer("ds_", "", "_rtn", "", "_addtid", "", "_src2", "").Replace(t.name())
	kind, suffix, _ := strings.Cut(name, "_")
	kind, spaced := strings.CutSuffix(kind, "st64")
	paired := kind == "read2" || kind == "write2" || kind == "wrxchg2"
	if paired {
		kind = strings.TrimSuffix(kind, "2")
	}
	a, ok := t.localAccess(kind, suffix)
	switch reg, offset := t.vectorIndex(isa.VAddr), uint32(t.Field(isa.Offset)); {
	case t.flag(isa.GDS):
		return t.refuse("the global data share")
	case !ok:
		return t.refuse(t.Mnemonic())
	case paired:
		return t.localPair(a, uint32(a.size)<<(6*bit(spaced)))
	case strings.Contains(t.name(), "_src2"):
		return t.localToLocal(a)
	case strings.Contains(t.name(), "_addtid"):
		return func(w *wave) {
			if active := w.exec(); active != 0 {
				w.local(&a, &laneDwords[0], w.s[sM0]&0xffff+offset, active)
			}
		}
	default:
		if n, ok := a.native(int64(offset)); ok {
			t.emit = func(b *native.Builder) bool { return b.Local(reg, n) }
		}
		return func(w *wave) {
			if active := w.exec(); active != 0 {
				w.local(&a, &w.pair(reg)[0], offset, active)
			}
		}
	}
}

func (t *translator) localAccess(kind, suffix string) (access, bool) {
	switch kind {
	case "read":
		return plainAccess(suffix, t.vectorIndex(isa.VDst), false)
	case "write":
		return plainAccess(suffix, t.vectorIndex(isa.Data0), true)
	}
	a, ok := atomicAccess(kind + "_" + suffix)
	if a.data = t.vectorIndex(isa.Data0); t.has(isa.Data1) {
		a.second = t.vectorIndex(isa.Data1)
	}
	if kind == "cmpst" { // has the value to compare with first
		a.data, a.second = a.second, a.data
	}
	if t.has(isa.VDst) {
		a.result = t.vectorIndex(isa.VDst)
	}
	return a, ok
}

// localPair translates an instruction with two offsets, counted in units of so many bytes.
func (t *translator) localPair(first access, unit uint32) step {
	second, reg := first, t.vectorIndex(isa.VAddr)
	if first.writes() {
		second.data = t.vectorIndex(isa.Data1)
	}
	if first.result != noRegister {
		second.result += first.size / 4
	}
	offset0, offset1 := uint32(t.Field(isa.Offset0))*unit, uint32(t.Field(isa.Offset1))*unit
	if one, ok := first.native(int64(offset0)); ok {
		other, _ := second.native(int64(offset1))
		t.emit = func(b *native.Builder) bool { return b.Local(reg, one, other) }
	}
	clobbers := func(operand int) bool {
		return first.result != noRegister && uint(operand-first.result) < uint(first.size/4)
	}
	savesAddress := clobbers(reg)
	if !first.writes() && savesAddress { // the other load can go first
		first, second, offset0, offset1, savesAddress = second, first, offset1, offset0, false
	}
	savedData := noRegister
	if first.atomic != nil {
		savedData, second.data = second.data, t.spare()
	}
	return func(w *wave) {
		active, offsets := w.exec(), &w.pair(reg)[0]
		if active == 0 {
			return
		}
		if savesAddress {
			w.temp(tempOffsets)[0] = *offsets
			offsets = &w.temp(tempOffsets)[0]
		}
		if savedData != noRegister {
			*w.pair(second.data) = *w.pair(savedData)
		}
		_, greatest := simd.Span(offsets, active, w.lanes)
		w.localUpTo(&first, offsets, greatest, offset0, active)
		w.localUpTo(&second, offsets, greatest, offset1, active)
	}
}

// localToLocal translates the src2 forms, whose operand lies in LDS at a signed distance in dwords:
// the instruction's, or if its top bit is set, that in the top of the address.
func (t *translator) localToLocal(a access) step {
	reg, offset := t.vectorIndex(isa.VAddr), uint32(t.Field(isa.Offset))
	a.data = t.spare()
	load := access{size: a.size, data: noRegister, result: a.data}
	return func(w *wave) {
		active, places := w.exec(), w.temp(tempOffsets)
		for lane := range eachLane(active) {
			address, distance := w.v[reg][lane], int32(offset<<17)>>17
			if offset>>15 != 0 {
				address, distance = address&0x1ffff, int32(address)>>17
			}
			places[0][lane], places[1][lane] = address, address+uint32(4*distance)
		}
		if active != 0 {
			w.local(&load, &places[1], 0, active)
			w.local(&a, &places[0], 0, active)
		}
	}
}

// countActiveLanes translates ds_append and ds_consume: one atomic for the wave, whose old value all lanes get.
func (t *translator) countActiveLanes() step {
	if t.flag(isa.GDS) {
		return t.refuse("the global data share")
	}
	a, _ := atomicAccess(map[isa.Op]string{isa.DsAppend: "add", isa.DsConsume: "sub"}[t.Op()])
	a.data, a.result = t.spare(), t.spare()
	reg, offset := t.vectorIndex(isa.VDst), uint32(t.Field(isa.Offset))
	return func(w *wave) {
		counter := &w.v[a.data]
		counter[0] = uint32(bits.OnesCount64(w.exec()))
		w.local(&a, &zeros[0], w.s[sM0]&0xffff+offset, 1)
		simd.Fill(counter, counter[0], w.lanes)
		w.write(reg, counter, w.exec())
	}
}
