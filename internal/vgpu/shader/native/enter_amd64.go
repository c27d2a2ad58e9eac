//go:build !purego

package native

import "golang.org/x/sys/cpu"

// Available reports whether this host can run the code.
var Available = cpu.X86.HasAVX512 && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512CD && cpu.X86.HasBMI1

// Enter runs a block from a step's entry. It returns the number of the first step that it did not take.
//
//go:noescape
func Enter(entry Entry, scalars *Scalars, frame *Frame) int
