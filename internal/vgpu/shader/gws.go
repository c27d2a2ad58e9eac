package shader

import (
	"sync"

	"github.com/wavegraft/wavegraft/isa"
)

func init() {
	translateAs((*translator).globalSync, isa.DsGwsInit, isa.DsGwsBarrier, isa.DsGwsSemaV, isa.DsGwsSemaP, isa.DsGwsSemaBr, isa.DsGwsSemaReleaseAll)
}

// globalSync is the GWS unit: barriers and semaphores for the whole device, which outlast a dispatch.
type globalSync struct {
	mu        sync.Mutex
	resources [64]struct {
		count   int64  // waves that a barrier still lacks, less one, or a semaphore's value
		release uint64 // times that all waiting waves were let go
	}
}

func (t *translator) globalSync() step {
	t.endsBlock = true
	op, offset, gws, role := t.Op(), uint32(t.Field(isa.Offset)), &t.device.gws, isa.Data0
	if !t.has(role) {
		role = isa.VAddr
	}
	reg := t.vectorIndex(role)
	return func(w *wave) {
		r := &gws.resources[(w.s[sM0]>>16+offset)%uint32(len(gws.resources))]
		value := int64(w.v[reg][firstLane(w.exec())])
		gws.mu.Lock()
		defer gws.mu.Unlock()
		switch since := r.release; {
		case op == isa.DsGwsInit:
			r.count = value
		case op == isa.DsGwsSemaV:
			r.count++
		case op == isa.DsGwsSemaBr:
			r.count += value
		case op == isa.DsGwsSemaReleaseAll:
			r.release++
		case op == isa.DsGwsBarrier && r.count <= 0:
			r.count = value
			r.release++
		default:
			r.count -= int64(bit(op == isa.DsGwsBarrier))
			w.status, w.until = blocked, func() bool {
				gws.mu.Lock()
				defer gws.mu.Unlock()
				taken := op == isa.DsGwsSemaP && r.release == since && r.count > 0
				r.count -= int64(bit(taken))
				return taken || r.release != since
			}
		}
	}
}
