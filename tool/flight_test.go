package tool_test

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/tool"
)

const testParameter = 0x1122334455667788

// fly launches a kernel with contexts and a small ring, as a run does, and passes the records to the tools.
func (l launch) fly(t testing.TB, gpu *direct.GPU, graft *tool.Grafted, kernel direct.Kernel, output direct.Buffer) shader.Stats {
	t.Helper()
	shape, members := l.shape(), graft.Members()
	arguments := testkit.Must(direct.Arguments(kernel.Metadata, binary.LittleEndian.AppendUint64(nil, output.Address), shape, gpu.Services()))
	kernarg, contexts := gpu.Alloc(len(arguments)+direct.ArgumentSlack), gpu.Alloc(len(members)*hostcall.ContextSize)
	copy(kernarg.Bytes, arguments)
	packet := kernel.Packet(shape, kernarg.Address)
	packet.Reserved = hostcall.Tagged(contexts.Address)

	memory := gpu.Alloc(hostcall.RingSize(64))
	ring, ticket := hostcall.NewRing(memory.Bytes[:hostcall.RingSize(64)]), gpu.Alloc(4)
	if !l.deserted {
		defer testkit.Must(ring.Own())()
	}
	services := make([]hostcall.Service, len(members))
	for n, m := range members {
		c := hostcall.ContextAt(contexts.Bytes[n*hostcall.ContextSize:])
		*c = hostcall.Context{Ring: memory.Address, Ticket: ticket.Address, SlotMask: ring.SlotMask(), Source: uint32(n)}
		c.Parameters[1] = testParameter
		c.Launch(contexts.Address+uint64(n*hostcall.ContextSize), [64]byte(packet.Bytes()), shape.Grid, shape.Group, kernel.Metadata.Lanes)
		if m.Library != nil {
			c.Link(m.Library, testkit.Must(gpu.Load(m.Library, nil)).Address)
			c.Variables = gpu.Alloc(int(c.WaveIDs())*int(c.Stride) + 1).Address
		}
		services[n] = hostcall.Service{Library: m.Library, Object: l.object, Output: new(bytes.Buffer),
			Receive: func(tag uint32, wave uint64, data, answer []byte) {
				m.Tool.(tool.Receiver).Receive(nil, tool.Record{Tag: tag, Wave: wave, Data: data, Answer: answer})
			}}
	}
	var landed atomic.Bool
	var reader sync.WaitGroup
	reader.Go(func() {
		for last := l.deserted; !last; runtime.Gosched() {
			last = landed.Load()
			ring.Drain(func(slot *hostcall.Slot) {
				if err := services[slot.Source].Serve(slot); err != nil {
					t.Error(err)
				}
			})
		}
	})
	defer reader.Wait()
	defer landed.Store(true)
	return testkit.Must(gpu.Submit(t.Context(), packet))
}
