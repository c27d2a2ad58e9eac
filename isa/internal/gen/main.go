// Command gen writes the tables of package isa into the current folder, or the one named.
//
// It learns them by experiment: LLVM encodes each opcode once, and flipping each bit in turn shows
// which bits are fixed and what the others do to the text.
package main

import (
	"log"
	"os"

	"github.com/wavegraft/wavegraft/target"
)

func failf(format string, args ...any) { log.Panicf("gen: "+format, args...) }

func check(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// llvmName is the name under which LLVM 22 knows the processor's instructions.
func llvmName(p *target.Processor) string {
	if p.Family == target.GFX942 && !p.IsGeneric {
		return "gfx942" // LLVM dropped gfx940 and gfx941
	}
	return p.Name
}

func main() {
	if len(os.Args) > 1 {
		check(os.Chdir(os.Args[1]))
	}
	llvm := startOracle()
	ops := map[string]bool{}
	for _, p := range target.Processors() {
		if p.Family < target.GFX8 || p.Family > target.GFX12 {
			continue
		}
		llvm.ask("use %s %d", llvmName(p), p.Lanes)
		for _, c := range llvm.list() {
			ops[c.op] = true
		}
	}
	writeOps(ops)
}
