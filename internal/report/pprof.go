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

// Profile writes the results in pprof's format: a sample for each run of executed instructions that
// have one source. Its stack is their inlined frames and then, if they lie in a callee, the kernel.
func Profile(w io.Writer, r *results.Stored, _ Options) error {
	code, err := readListings(r.Parts...)
	if err != nil {
		return err
	}
	b := profileBuilder{
		Profile: profile.Profile{
			SampleType:        []*profile.ValueType{{Type: "executions", Unit: "count"}, {Type: "instructions", Unit: "count"}},
			DefaultSampleType: "instructions",
			// With all of these set, pprof looks for no binary.
			Mapping: []*profile.Mapping{{ID: 1, File: names.Safe(r.GPU.Target), HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}},
		},
		functions: make(map[[2]string]*profile.Function),
	}
	for _, note := range r.Notes {
		b.Comments = append(b.Comments, names.Safe(note))
	}
	for _, kernel := range r.Kernels {
		title := names.Short(kernel.Name, nameWidth)
		for _, block := range code.blocks(&kernel) {
			if block.Executions > 0 {
				b.samples(kernel.Name, title, &block)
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

// samples gives the block's executions to the first, so that they are counted once.
func (b *profileBuilder) samples(kernel, title string, block *listedBlock) {
	symbol, executions := cmp.Or(block.Function, kernel), int64(block.Executions)
	for i, inst := range block.code {
		if i == 0 || inst.spot != block.code[i-1].spot || inst.frame != block.code[i-1].frame {
			frames := block.frames(inst)
			frames[len(frames)-1].Function = symbol // debug information may spell it otherwise
			stack := []*profile.Location{b.location(inst.address, frames...)}
			if symbol != kernel {
				stack = append(stack, b.location(0, results.Frame{Function: kernel}))
			}
			b.Sample = append(b.Sample, &profile.Sample{Location: stack, Value: []int64{0, 0}, Label: map[string][]string{"kernel": {title}}})
		}
		values := b.Sample[len(b.Sample)-1].Value
		if values[1] += executions * int64(inst.count); i == 0 {
			values[0] = executions
		}
	}
}

// frames returns at least one, innermost first.
func (b *listedBlock) frames(inst instruction) []results.Frame {
	inlined := slices.Clone(b.Inlined)
	if b.listing != nil {
		inlined = b.listing.Stack(inst.frame)
	}
	if len(inlined) == 0 {
		return []results.Frame{{File: inst.File, Line: inst.Line}}
	}
	return inlined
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
