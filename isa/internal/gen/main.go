// Command gen writes the tables of package isa into the current folder, or the one named.
//
// It learns them by experiment: LLVM encodes each opcode once, and flipping each bit in turn shows
// which bits are fixed and what the others do to the text.
package main

import (
	"log"
	"os"
	"runtime/debug"
	"slices"
	"strings"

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

// variant is the instruction set of one processor at one wave size.
type variant struct {
	processor   *target.Processor
	lanes       int
	rows        []*row
	halfRows    []*row // that LLVM reads only when asked to name the halves of registers
	symbols     symbols
	unpackedD16 bool
}

type generator struct {
	llvm  *oracle
	roles map[int]string
	known map[encodingInFamily][]*row
}

// Processors of one family have the same rows for the opcodes that they share.
type encodingInFamily struct {
	name, seed string
	family     target.Family
}

func (g *generator) variant(p *target.Processor, lanes int) variant {
	opcodes := g.llvm.use(p, lanes, "")
	v := variant{processor: p, lanes: lanes, symbols: g.llvm.symbols(opcodes)}
	types := sourceTypes(opcodes, g.roles)
	others := slices.DeleteFunc(slices.Clone(opcodes), func(c *opcode) bool { return c.redundant() || c.op == "v_dual" || c.has(flagImage) })
	for _, c := range append(others, g.llvm.imageOpcodes(opcodes)...) {
		key := encodingInFamily{c.name, string(c.seed), p.Family}
		if g.known[key] == nil {
			g.known[key] = splitAtomic(newStudy(g, c, types).row())
		}
		v.rows = append(v.rows, g.known[key]...)
		v.unpackedD16 = v.unpackedD16 || strings.HasSuffix(c.name, "_gfx80")
	}
	v.rows = append(v.rows, dualRows(opcodes)...)
	if p.Family >= target.GFX11 {
		v.halfRows = g.halfRows(p, lanes, opcodes)
	}
	return v
}

func (g *generator) halfRows(p *target.Processor, lanes int, usual []*opcode) (rows []*row) {
	opcodes := g.llvm.use(p, lanes, ",+real-true16")
	types := sourceTypes(opcodes, g.roles)
	for _, c := range opcodes {
		if slices.Contains(usual, c) || c.redundant() {
			continue
		}
		key := encodingInFamily{c.name, string(c.seed), p.Family}
		if g.known[key] == nil {
			g.known[key] = []*row{newStudy(g, c, types).row()}
		}
		rows = append(rows, g.known[key]...)
	}
	return rows
}

func main() {
	if len(os.Args) > 1 {
		check(os.Chdir(os.Args[1]))
	}
	g := &generator{llvm: startOracle(), known: map[encodingInFamily][]*row{}}
	debug.SetGCPercent(800)
	g.llvm.ask("use gfx900 64")
	g.roles = g.llvm.operandNames()
	var variants []variant
	for _, p := range target.Processors() {
		if p.Family < target.GFX8 || p.Family > target.GFX12 {
			continue
		}
		variants = append(variants, g.variant(p, 64))
		if p.HasWave32 {
			variants = append(variants, g.variant(p, 32))
		}
	}
	writeTables(variants)
}
