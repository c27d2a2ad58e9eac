package replay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
)

// launch is the phases, ready to run.
type launch struct {
	*image
	phases  []phase
	packets []direct.Packet
	console *console // nil if no kernel can print
}

func takes(k *codeobj.Kernel, hidden string) bool {
	return slices.ContainsFunc(k.Metadata.Args, func(arg codeobj.Arg) bool { return arg.Kind == hidden })
}

func (m *image) prepare(phases []phase) (l *launch, err error) {
	l = &launch{image: m, phases: phases}
	services, residentWaves := m.gpu.services()
	if slices.ContainsFunc(phases, func(p phase) bool { return takes(p.kernel, "hidden_hostcall_buffer") }) {
		if l.console, err = newConsole(m.gpu, residentWaves, m.Printed, m.Log); err != nil {
			return nil, fmt.Errorf("sharing memory for printf: %w", err)
		}
		services.Hostcall = l.console.address
	}
	explicit := m.arguments()
	for _, p := range phases {
		services.GlobalOffset = p.GlobalOffset
		packet, err := m.packet(&p, explicit, services)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be launched: %w", p.kernel.Name, err)
		}
		l.packets = append(l.packets, packet)
	}
	return l, nil
}

func (m *image) packet(p *phase, explicit []byte, services direct.Services) (direct.Packet, error) {
	shape, err := p.shape(m.choice.target.Processor)
	if err != nil {
		return direct.Packet{}, err
	}
	if size := dump.ExplicitSize(p.kernel); size > len(explicit) && len(p.kernel.Metadata.Args) > 0 {
		m.say("warning: %s takes %d bytes of arguments, and %s has %d; the rest are zero", p.kernel.Name, size, m.dump.Path(dump.ArgsFile), len(explicit))
	}
	segment, err := direct.Arguments(p.kernel.Metadata, explicit, shape, services)
	if err != nil {
		return direct.Packet{}, err
	}
	segment = append(segment, make([]byte, direct.ArgumentSlack)...)
	address, err := m.gpu.arguments(uint64(len(segment)))
	if err != nil {
		return direct.Packet{}, err
	}
	kernel := direct.KernelAt(m.base, p.kernel)
	if p.Scratch > 0 && m.code.Object == m.captured || p.Scratch > kernel.ScratchSize && p.kernel.Descriptor.DynamicStack() {
		kernel.ScratchSize = p.Scratch
	}
	return kernel.Packet(shape, address), m.store(address, segment)
}

// run runs the phases from first up to end.
func (l *launch) run(ctx context.Context, first, end int) ([]sample, error) {
	if l.console != nil {
		var stop func()
		ctx, stop = l.console.serve(ctx)
		defer stop()
	}
	samples, err := l.gpu.run(ctx, l.packets[first:end])
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return samples, err
}

// timing gathers the times of launches.
type timing struct {
	whole  []time.Duration
	phases [][]time.Duration
}

// add takes the samples of the last phases.
func (t *timing) add(samples []sample) {
	t.whole = append(t.whole, samples[len(samples)-1].end-samples[0].start)
	for i, s := range samples {
		times := &t.phases[len(t.phases)-len(samples)+i]
		*times = append(*times, s.end-s.start)
	}
}

// repeat runs the timed launches.
func (l *launch) repeat(ctx context.Context, count int, t *timing) error {
	first := 0
	if l.PrepOnce && l.phases[0].name == "prep" {
		first = 1
	}
	for i := range count {
		samples, err := l.again(ctx, first)
		if err != nil && !l.Restore {
			err = fmt.Errorf("%w; if the kernel cannot run on its own results, add --restore", err)
		}
		if err != nil {
			return fmt.Errorf("timed launch %d: %w", i+1, err)
		}
		if t.add(samples); l.Progress != nil {
			l.Progress(i+1, count)
		}
	}
	return nil
}

func (l *launch) again(ctx context.Context, first int) ([]sample, error) {
	if l.Restore {
		if err := l.fillAll(); err != nil {
			return nil, err
		}
		if first > 0 { // what prep made is gone too
			if _, err := l.run(ctx, 0, first); err != nil {
				return nil, err
			}
		}
	}
	return l.run(ctx, first, len(l.packets))
}
