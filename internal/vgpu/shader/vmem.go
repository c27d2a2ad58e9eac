package shader

import (
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu/shader/inflight"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/native"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
	"github.com/wavegraft/wavegraft/isa"
)

// addressing makes an access at the addresses that an instruction names, for some active lanes.
type addressing func(w *wave, a *access, active uint64)

// vectorMemory translates the flat, global, scratch and buffer instructions, whose names say what they move.
func (t *translator) vectorMemory() step {
	switch name := t.name(); {
	case t.flag(isa.TFE):
		return t.refuse("texture fail enable")
	case strings.Contains(name, "_format_") && t.Is(isa.ToLDS):
		return t.refuse("a typed load into LDS")
	case strings.Contains(name, "_format_"):
		return t.typedBuffer()
	case strings.HasSuffix(name, "_block"):
		return t.blockTransfer()
	case t.Op() == isa.BufferStoreLdsDword:
		return t.storeFromLDS()
	}
	a, ok := t.vectorAccess()
	if !ok {
		return t.refuse(t.Mnemonic())
	}
	at := t.addressing(t.Field(isa.Offset))
	if t.Is(isa.ToLDS) {
		return t.loadToLDS(a, at)
	}
	t.emit = t.nativeAccess(a)
	return func(w *wave) {
		if active := w.exec(); active != 0 {
			at(w, &a, active)
		}
	}
}

func (t *translator) nativeAccess(a access) emitter {
	n, ok := a.native(t.Field(isa.Offset))
	base, address := new(t.scalarSource(isa.SAddr)).native(), t.nativeVector(isa.VAddr)
	switch {
	case !ok || t.flag(isa.IdxEn) || strings.HasSuffix(t.name(), "_addtid"):
		return nil
	case t.polls() && n.Dwords > 1: // an atomic load, which must not tear
		return nil
	case t.Encoding() == isa.MUBUF:
		descriptor, offset := int(t.Operand(isa.SRsrc).Reg.Index), new(t.scalarSource(isa.SOffset)).native()
		return func(b *native.Builder) bool { return b.Private(descriptor, true, offset, base, address, n) }
	case t.Encoding() == isa.SCRATCH:
		return func(b *native.Builder) bool {
			return b.Private(sFlatScratch, false, native.Operand{}, base, address, n)
		}
	}
	window, route := t.takeWindow(n.Store), uint8(inflight.ToMemory)*uint8(bit(t.Is(isa.Flat) && !n.Store))
	return func(b *native.Builder) bool { return b.Global(window, base, address, n, route) }
}

func (t *translator) vectorAccess() (access, bool) {
	_, rest, _ := strings.Cut(strings.TrimSuffix(t.name(), "_addtid"), "_")
	switch kind, suffix, _ := strings.Cut(rest, "_"); kind {
	case "load":
		return plainAccess(strings.TrimPrefix(suffix, "lds_"), t.vectorIndex(isa.VDst), false)
	case "store":
		return plainAccess(suffix, t.vectorIndex(isa.VData), true)
	case "atomic":
		a, ok := atomicAccess(suffix)
		if a.data = t.vectorIndex(isa.VData); strings.Contains(suffix, "cmpswap") {
			a.second = a.data + a.size/4
		}
		if t.has(isa.VDst) {
			a.result = t.vectorIndex(isa.VDst)
		}
		return a, ok
	}
	return access{}, false
}

// addressing returns the instruction's way to form addresses, with another constant offset if it is not a buffer's.
func (t *translator) addressing(offset int64) addressing {
	base, reg := t.scalarSource(isa.SAddr), t.vectorIndex(isa.VAddr)
	offsets := func(w *wave) *simd.Lanes { return &w.pair(reg)[0] }
	switch {
	case strings.HasSuffix(t.name(), "_addtid"):
		offsets = func(*wave) *simd.Lanes { return &laneDwords[0] }
	case !t.has(isa.VAddr):
		offsets = func(*wave) *simd.Lanes { return &zeros[0] }
	}
	switch {
	case t.Encoding() == isa.MUBUF || t.Encoding() == isa.MTBUF:
		return t.bufferAddressing()
	case t.Encoding() == isa.SCRATCH:
		return func(w *wave, a *access, active uint64) {
			w.private(a, w.scalar64(sFlatScratch), offsets(w), uint32(base.read(w))+uint32(offset), active)
		}
	case t.Encoding() == isa.FLAT:
		returns := t.has(isa.VDst)
		return func(w *wave, a *access, active uint64) {
			if route := w.flat(a, w.pair(reg), offset, active); returns {
				w.Route = uint8(route)
			}
		}
	case t.Operand(isa.VAddr).Reg.Count == 2:
		return func(w *wave, a *access, active uint64) { w.wide(a, w.pair(reg), offset, active) }
	}
	return func(w *wave, a *access, active uint64) { w.global(a, base.read(w)+uint64(offset), offsets(w), active) }
}

// loadToLDS translates a load whose lanes' results go side by side into LDS, from M0 plus the instruction's offset on.
func (t *translator) loadToLDS(load access, at addressing) step {
	load.result = t.spare()
	store := access{size: max(load.size, 4), data: load.result, result: noRegister}
	stride := uint32(4) << (2 * bit(load.size > 4))
	places, offset := byLane(func(lane uint32) uint32 { return lane * stride }), uint32(t.Field(isa.Offset))
	return func(w *wave) {
		active, start := w.exec(), w.s[sM0]&0x3ffff+offset
		if active == 0 {
			return
		}
		if at(w, &load, active); w.worker.adversary != nil {
			w.postpone(&store, &places[0], start, active)
		} else {
			w.local(&store, &places[0], start, active)
		}
	}
}

func (t *translator) storeFromLDS() step {
	spare, offset, at := t.spare(), uint32(t.Field(isa.Offset)), t.bufferAddressing()
	load, store := access{size: 4, data: noRegister, result: spare}, access{size: 4, data: spare, result: noRegister}
	return func(w *wave) {
		if active := w.exec(); active != 0 {
			w.local(&load, &laneDwords[0], w.s[sM0]&0xffff+offset, active)
			at(w, &store, active)
		}
	}
}

// blockTransfer translates a load or store of those among 32 registers whose bit is set in M0.
func (t *translator) blockTransfer() step {
	store, role := t.Is(isa.Store), isa.VDst
	if store {
		role = isa.VData
	}
	first, address, order := t.vectorIndex(role), t.vectorIndex(isa.VAddr), make([]int, 0, 32)
	var places [32]addressing
	for i := range places {
		places[i] = t.addressing(t.Field(isa.Offset) + 4*int64(i))
		order = append(order, ((address+2-first+i)%32+32)%32) // an address register is overwritten last
	}
	return func(w *wave) {
		for _, i := range order {
			if a, _ := plainAccess("dword", first+i, store); w.s[sM0]>>i&1 != 0 && w.exec() != 0 {
				if first+i >= w.spare() {
					fail(RegisterPastGrant, "v%d is used, and the descriptor grants %d VGPRs", first+i, w.spare())
				}
				places[i](w, &a, w.exec())
			}
		}
	}
}
