package shader

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/inflight"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader/simd"
)

// region returns the mapped range that holds an address, or nil.
func (wk *worker) region(address uint64) *memory.Region {
	for _, r := range &wk.regions {
		if r != nil && address-r.Address < r.Size && r.Mapped() {
			return r
		}
	}
	device := wk.launch.device
	r := device.space.Find(address)
	if r != nil && r.Access&memory.Coarse != 0 && wk.adversary != nil {
		r = device.coarse.of(device.space, r)
	}
	wk.regions[wk.nextRegion] = r
	wk.nextRegion = (wk.nextRegion + 1) % len(wk.regions)
	return r
}

// bytes returns the memory itself, or nil if those bytes are not all in one local range that allows the access.
func (wk *worker) bytes(address, size uint64, write bool) []byte {
	r := wk.region(address)
	wk.lastRegion, wk.lastAddress = r, address
	if r == nil || r.Data == nil || !r.Holds(address, size) || write && r.Access == memory.ReadOnly {
		return nil
	}
	return r.Data[address-r.Address:][:size]
}

// global makes an access at base plus each active lane's offset. There must be an active lane.
func (w *wave) global(a *access, base uint64, offsets *simd.Lanes, active uint64) {
	if x := w.worker.witness; x != nil {
		x.global(a, base, offsets, active)
	}
	if a.atomic != nil {
		for lane := range eachLane(active) {
			w.checkAtomic(base+uint64(offsets[lane]), a.size, lane)
		}
	}
	if w.worker.adversary != nil && w.withhold(a, base, offsets, active) || w.inOneRange(a, base, offsets, active) {
		return
	}
	for active != 0 {
		first := firstLane(active)
		together := uint64(1) << first
		r := w.worker.region(base + uint64(offsets[first]))
		for lane := range eachLane(active) {
			address := base + uint64(offsets[lane])
			together |= uint64(bit(r != nil && r.Holds(address, uint64(a.size)) || r == nil && w.worker.region(address) == nil)) << lane
		}
		if !w.inOneRange(a, base, offsets, together) {
			w.staged(a, base, offsets, together)
		}
		active &^= together
	}
}

func (w *wave) checkAtomic(address uint64, size, lane int) {
	if address&uint64(size-1) != 0 {
		failAccess(lane, address, true, fmt.Sprintf("an atomic of %d bytes at %#x is not aligned", size, address))
	}
	if r := w.worker.region(address); r != nil && r.Access&memory.NoAtomics != 0 {
		detail := fmt.Sprintf("%#x is host memory, and the link to the host carries no atomics", address)
		panic(&Fault{Kind: HostAtomic, Lane: lane, Address: address, Write: true, Detail: detail})
	}
}

func (w *wave) inOneRange(a *access, base uint64, offsets *simd.Lanes, active uint64) bool {
	least, greatest := simd.Span(offsets, active, w.lanes)
	window := w.worker.bytes(base+uint64(least), uint64(greatest-least)+uint64(a.size), a.writes())
	if window != nil {
		a.perform(w, window, offsets, least, active, true)
	}
	return window != nil
}

// staged goes through a buffer, for memory that is remote, split between ranges or not to be had.
// Lanes with adjacent addresses travel together, as a remote transfer is a system call.
func (w *wave) staged(a *access, base uint64, offsets *simd.Lanes, active uint64) {
	if a.atomic != nil {
		w.worker.launch.device.remoteAtomics.Lock()
		defer w.worker.launch.device.remoteAtomics.Unlock()
	}
	for active != 0 {
		first := firstLane(active)
		bias, count := offsets[first], 1
		for limit := bits.TrailingZeros64(^(active >> first)); count < limit && uint64(offsets[first+count]) == uint64(bias)+uint64(count*a.size); {
			count++
		}
		run, address, buffer := (uint64(1)<<count-1)<<first, base+uint64(bias), w.worker.staging[:count*a.size]
		if !a.writes() || a.atomic != nil {
			w.transfer(address, buffer, false, first, a.size)
		}
		a.perform(w, buffer, offsets, bias, run, false)
		if a.writes() {
			w.transfer(address, buffer, true, first, a.size)
		}
		active &^= run
	}
}

// transfer reads or writes bytes that belong to the lanes from first on, so many to each, or fails.
func (w *wave) transfer(address uint64, buffer []byte, write bool, first, each int) {
	move := w.worker.launch.device.space.Read
	if write {
		move = w.worker.launch.device.space.Write
	}
	if refused, ok := errors.AsType[*memory.Error](move(address, buffer)); ok {
		failAccess(first+int(refused.Address-address)/each, refused.Address, write, refused.Error())
	}
}

// sameHigh returns the high dword of the first active lane's address, and the active lanes that share it.
func (w *wave) sameHigh(addresses *simd.Pair, active uint64) (high uint32, lanes uint64) {
	least, greatest := simd.Span(&addresses[1], active, w.lanes)
	if least == greatest {
		return least, active
	}
	high = addresses[1][firstLane(active)]
	for lane := range eachLane(active) {
		lanes |= uint64(bit(addresses[1][lane] == high)) << lane
	}
	return high, lanes
}

// wide makes an access at each active lane's 64-bit address plus an offset.
func (w *wave) wide(a *access, addresses *simd.Pair, offset int64, active uint64) {
	for active != 0 {
		high, lanes := w.sameHigh(addresses, active)
		w.global(a, uint64(high)<<32+uint64(offset), &addresses[0], lanes)
		active &^= lanes
	}
}

// flat is wide for addresses that may lie in the apertures of LDS and scratch. It returns where they went.
func (w *wave) flat(a *access, addresses *simd.Pair, offset int64, active uint64) (route inflight.Route) {
	for active != 0 {
		high, lanes := w.sameHigh(addresses, active)
		to := inflight.ToMemory
		switch high {
		case w.s[sApertures+1]:
			w.local(a, &addresses[0], uint32(offset), lanes)
			to = inflight.ToLDS
		case w.s[sApertures+5]:
			w.private(a, w.scalar64(sFlatScratch), &addresses[0], uint32(offset), lanes)
		default:
			w.global(a, uint64(high)<<32+uint64(offset), &addresses[0], lanes)
		}
		route, active = route|to, active&^lanes
	}
	return route
}

// private makes an access to scratch from base, at each active lane's offset plus a common one.
// The lanes' dwords are interleaved. What lies outside the wave's own slot is another wave's, so that is a fault.
func (w *wave) private(a *access, base uint64, offsets *simd.Lanes, common uint32, active uint64) {
	if x := w.worker.witness; x != nil {
		defer x.private(w, a, base, offsets, common, active)()
	}
	row, room := uint32(4*w.lanes), uint64(0)
	if used, granted := base-w.scratch, w.worker.launch.scratchBytes; used < granted {
		room = (granted - used) / uint64(row) * 4
	}
	least, greatest := simd.Span(offsets, active, w.lanes)
	dwords := divideUp(a.size, 4)
	if at := least + common; least == greatest && at%4 == 0 && uint64(at)+uint64(a.size) <= room && a.atomic == nil {
		for i := range dwords {
			part := a.dword(i)
			w.global(&part, base+uint64(at/4+uint32(i))*uint64(row), &laneDwords[0], active)
		}
		return
	}
	placed, aligned := &w.temp(tempPlaced)[0], active
	for lane := range eachLane(active) {
		at := offsets[lane] + common
		if uint64(at)+uint64(a.size) > room {
			w.failPrivate(a, base, at, lane)
		}
		placed[lane] = at/4*row + 4*uint32(lane) + at%4
		if int(at%4)+min(a.size, 4) > 4 || a.atomic != nil {
			w.privateBytes(a, base, offsets, at, lane)
			aligned &^= 1 << lane
		}
	}
	for i := 0; i < dwords && aligned != 0; i++ {
		part := a.dword(i)
		w.global(&part, base+uint64(i)*uint64(row), placed, aligned)
	}
}

func (w *wave) privateAddress(base uint64, at uint32, lane int) uint64 {
	return base + uint64(at/4)*uint64(4*w.lanes) + uint64(4*lane) + uint64(at%4)
}

func (w *wave) failPrivate(a *access, base uint64, at uint32, lane int) {
	detail := fmt.Sprintf("private offset %d is past the %d bytes of scratch that each work-item has",
		int64(base-w.scratch)/int64(w.lanes)+int64(int32(at)), w.worker.launch.ScratchSize)
	if base-w.scratch > w.worker.launch.Scratch.SlotSize {
		detail = fmt.Sprintf("the scratch base %#x is not this wave's, which is %#x", base, w.scratch)
	}
	failAccess(lane, w.privateAddress(base, at, lane), a.writes(), detail)
}

// privateBytes serves one lane whose access does not fall into whole dwords.
func (w *wave) privateBytes(a *access, base uint64, offsets *simd.Lanes, at uint32, lane int) {
	buffer := w.worker.staging[:a.size]
	move := func(write bool) {
		for i := range buffer {
			w.transfer(w.privateAddress(base, at+uint32(i), lane), buffer[i:i+1], write, lane, 1)
		}
	}
	move(false)
	if a.perform(w, buffer, offsets, offsets[lane], 1<<lane, false); a.writes() {
		move(true)
	}
}
