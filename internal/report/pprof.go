package report

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// Profile writes r in pprof's format: a sample per executed block, whose stack is the block's
// inlined frames and then, if it lies in a callee, the kernel.
func Profile(w io.Writer, r *results.Results) error {
	b := profileBuilder{
		Profile: profile.Profile{
			SampleType:        []*profile.ValueType{{Type: "executions", Unit: "count"}, {Type: "instructions", Unit: "count"}},
			DefaultSampleType: "instructions",
			// With all of these set, pprof looks for no binary.
			Mapping:  []*profile.Mapping{{ID: 1, File: names.Safe(r.GPU.Target), HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}},
			Comments: r.Notes,
		},
		functions: make(map[[2]string]*profile.Function),
	}
	for _, kernel := range r.Kernels {
		for _, block := range kernel.Blocks {
			if block.Executions > 0 {
				b.sample(kernel.Name, &block)
			}
		}
	}
	if len(b.Sample) == 0 {
		return errors.New("these results hold no block counts: record them with --tool blocks")
	}
	return b.Write(w)
}

type profileBuilder struct {
	profile.Profile
	functions map[[2]string]*profile.Function // by symbol and file
}

func (b *profileBuilder) sample(kernel string, block *results.Block) {
	symbol := cmp.Or(block.Function, kernel)
	frames := []results.Frame{{File: block.File, Line: block.Line}}
	if len(block.Inlined) > 0 {
		frames = slices.Clone(block.Inlined)
	}
	frames[len(frames)-1].Function = symbol // debug information may spell it otherwise
	stack := []*profile.Location{b.location(block.Address, frames...)}
	if symbol != kernel {
		stack = append(stack, b.location(0, results.Frame{Function: kernel}))
	}
	b.Sample = append(b.Sample, &profile.Sample{
		Location: stack,
		Value:    []int64{int64(block.Executions), int64(block.Executed())},
		Label:    map[string][]string{"kernel": {names.Short(kernel, nameWidth)}},
	})
}

func (b *profileBuilder) location(address uint64, frames ...results.Frame) *profile.Location {
	location := &profile.Location{ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0], Address: address}
	for _, frame := range frames {
		location.Line = append(location.Line, profile.Line{Function: b.function(frame), Line: int64(frame.Line)})
	}
	b.Location = append(b.Location, location)
	return location
}

func (b *profileBuilder) function(frame results.Frame) *profile.Function {
	key := [2]string{frame.Function, frame.File}
	if b.functions[key] == nil {
		b.functions[key] = &profile.Function{
			ID:         uint64(len(b.Function) + 1),
			Name:       names.Short(frame.Function, nameWidth),
			SystemName: names.Safe(frame.Function),
			Filename:   names.Safe(frame.File),
		}
		b.Function = append(b.Function, b.functions[key])
	}
	return b.functions[key]
}
