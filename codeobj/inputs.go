package codeobj

import (
	"fmt"

	"github.com/wavegraft/wavegraft/target"
)

// Input is a value that a wave can start with in SGPRs.
type Input uint8

// The inputs, in the order of their registers. Those before GroupX are the user SGPRs.
const (
	ScratchBuffer Input = iota
	DispatchPointer
	QueuePointer
	KernargPointer
	DispatchID
	FlatScratchInit
	ScratchSizeInput
	PreloadedKernargs
	GroupX
	GroupY
	GroupZ
	GroupInfo
	// ScratchWaveOffset is also the switch for scratch itself. It takes no register where the
	// processor has ArchitectedScratch.
	ScratchWaveOffset
)

var inputs = [...]struct {
	name      string
	registers int
	bit       int // in Properties for a user SGPR, else in Rsrc2
}{
	ScratchBuffer:     {"scratch buffer", 4, 0},
	DispatchPointer:   {"dispatch pointer", 2, 1},
	QueuePointer:      {"queue pointer", 2, 2},
	KernargPointer:    {"kernarg pointer", 2, 3},
	DispatchID:        {"dispatch id", 2, 4},
	FlatScratchInit:   {"flat scratch init", 2, 5},
	ScratchSizeInput:  {"scratch size", 1, 6},
	PreloadedKernargs: {name: "preloaded kernargs"},
	GroupX:            {"group id x", 1, 7},
	GroupY:            {"group id y", 1, 8},
	GroupZ:            {"group id z", 1, 9},
	GroupInfo:         {"group info", 1, 10},
	ScratchWaveOffset: {"scratch wave offset", 1, 0},
}

func (in Input) String() string {
	if int(in) >= len(inputs) {
		return fmt.Sprintf("Input(%d)", uint8(in))
	}
	return inputs[in].name
}

// Placed is an input and the SGPRs that hold it at entry.
type Placed struct {
	Input        Input
	First, Count int
}

// Has reports whether the descriptor asks for an input.
func (d Descriptor) Has(in Input) bool { return d.registersOf(in) > 0 }

func (d Descriptor) registersOf(in Input) int {
	switch row := inputs[in]; {
	case in == PreloadedKernargs:
		_, count := d.Preloaded()
		return count
	case in < GroupX:
		return row.registers * int(d.Properties>>row.bit&1)
	default:
		return row.registers * int(d.Rsrc2>>row.bit&1)
	}
}

// Enable asks for an input, which moves all later ones up, and raises the count of user SGPRs if
// it must. The caller sees to it that there are at most 16. PreloadedKernargs cannot be enabled
// this way: set Preload first, and Enable then counts them.
func (d *Descriptor) Enable(in Input) {
	switch {
	case in < PreloadedKernargs:
		d.Properties |= 1 << inputs[in].bit
	case in > PreloadedKernargs:
		d.Rsrc2 |= 1 << inputs[in].bit
	}
	needed := 0
	for user := range GroupX {
		needed += d.registersOf(user)
	}
	d.SetUserSGPRs(max(d.UserSGPRs(), needed))
}

// UserSGPRs returns the number of the first system SGPR. It may exceed what the user inputs take.
func (d Descriptor) UserSGPRs() int { return rsrc2UserSGPRs.get(d.Rsrc2) }

// SetUserSGPRs makes s[n] the first system SGPR.
func (d *Descriptor) SetUserSGPRs(n int) { rsrc2UserSGPRs.set(&d.Rsrc2, min(n, rsrc2UserSGPRs.max())) }

// Inputs returns the SGPRs that hold something at entry, in order. Group ids that arrive in trap
// temporaries are left out.
func (d Descriptor) Inputs(p *target.Processor) []Placed {
	var placed []Placed
	next := 0
	for in := range Input(len(inputs)) {
		if in == GroupX {
			next = d.UserSGPRs()
		}
		elsewhere := p.GroupIDsInTTMP && in >= GroupX && in <= GroupZ || p.ArchitectedScratch && in == ScratchWaveOffset
		if count := d.registersOf(in); count > 0 && !elsewhere {
			placed = append(placed, Placed{in, next, count})
			next += count
		}
	}
	return placed
}
