package shader_test

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
)

func adverse(t *testing.T, build string, seed uint64) machine {
	m := compiled(t, build)
	m.Device.SetAdversity(seed)
	return m
}

func TestRightKernelsSurviveAdversity(t *testing.T) {
	for i, build := range []string{"gfx908", "gfx908 -O0", "gfx942", "gfx1100", "gfx1201"} {
		t.Run(build, func(t *testing.T) {
			t.Parallel()
			m := adverse(t, build, uint64(1+i))
			checkTwins(t, m)
			m.run("relay", direct.Line(1024, 128), m.Alloc(4), 1024/m.module.Object.Target.Processor.Lanes)
		})
	}
}

func TestAdversityShowsAMissingBarrier(t *testing.T) {
	for seed, wantRight := range []bool{true, false} {
		m := adverse(t, "gfx908", uint64(seed))
		out := m.Alloc(4 * 4096)
		m.run("racy", direct.Line(4096, 256), out)
		if right := !slices.ContainsFunc(direct.View[uint32](out), func(x uint32) bool { return x != 7 }); right != wantRight {
			t.Errorf("with seed %d, all waves saw the value: %v", seed, right)
		}
	}
}

func TestALoadIntoLDSArrivesAtItsWait(t *testing.T) {
	const intoLDS = rawBuffer + "v_mov_b32 v1, 5; ds_write_b32 v0, v1; s_waitcnt lgkmcnt(0); s_mov_b32 m0, 0; s_nop 4; buffer_load_dword v0, s[4:7], 0 offen lds;"
	for _, c := range []struct {
		between string
		seed    uint64
		want    uint32
	}{
		{"", 0, 9},
		{"", 1, 5},
		{"s_waitcnt vmcnt(1)", 1, 5},
		{"s_waitcnt vmcnt(0)", 1, 9},
		{load2 + "s_waitcnt vmcnt(1)", 1, 9},
	} {
		m := assembled(t, "gfx908", intoLDS+c.between+"; ds_read_b32 v1, v0"+wait+"global_store_dword v0, v1, s[0:1] offset:256")
		m.Device.SetAdversity(c.seed)
		buffer := m.Alloc(512)
		words := direct.View[uint32](buffer)
		words[3] = 9
		if m.run("k0", direct.Line(64, 64), buffer); words[64+3] != c.want {
			t.Errorf("with seed %d and %q, LDS held %d, want %d", c.seed, c.between, words[64+3], c.want)
		}
	}
}

// receive answers the kernel send until it ends, and counts the flags that it saw and those that came before their data.
func receive(ctx context.Context, m machine, address uint64, words []uint32, rounds, fenced int) (flags, early uint32) {
	var done atomic.Bool
	kernel := testkit.Must(m.module.Kernel("send"))
	go func() {
		defer done.Store(true)
		if _, err := m.Launch(ctx, kernel, direct.Line(32, 32), address, rounds, fenced); err != nil && ctx.Err() == nil {
			m.t.Error(err)
		}
	}()
	for ; !done.Load(); runtime.Gosched() {
		if round := atomic.LoadUint32(&words[0]); round != flags && ctx.Err() == nil {
			if flags = round; atomic.LoadUint32(&words[64]) != round {
				early++
			}
			atomic.StoreUint32(&words[1], round)
		}
	}
	return flags, early
}

func TestAdversityShowsAMissingFence(t *testing.T) {
	for _, gpu := range []string{"gfx908", "gfx1100", "gfx1201"} {
		for fenced, rounds := range []int{400, 100} {
			m := adverse(t, gpu, 1)
			mailbox := m.Alloc(1024)
			flags, early := receive(t.Context(), m, mailbox.Address, direct.View[uint32](mailbox), rounds, fenced)
			if int(flags) != rounds || (early == 0) != (fenced == 1) {
				t.Errorf("%s, %d fences: %d of %d flags came before their data", gpu, fenced, early, flags)
			}
		}
	}
}

func TestCoarseGrainedMemoryReachesTheHostOnlyAtTheEnd(t *testing.T) {
	const address = 0x10000
	m, mailbox := adverse(t, "gfx908", 1), direct.Buffer{Bytes: make([]byte, 1024)}
	if err := m.Space.Map(address, mailbox.Bytes, memory.Coarse); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	words := direct.View[uint32](mailbox)
	if flags, _ := receive(ctx, m, address, words, 2, 1); flags != 0 || words[0] != 1 || words[64] != 1 {
		t.Errorf("the host saw %d flags in time, and at the end flag %d and data %d", flags, words[0], words[64])
	}
}
