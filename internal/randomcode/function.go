package randomcode

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// Targets are those that tests should cover, as Open takes them.
var Targets = []string{
	"gfx908:xnack-", "gfx908:xnack+", "gfx90a:xnack-", "gfx942:xnack+", "gfx950:xnack-", "gfx1030", "gfx1100", "gfx1100/64",
	"gfx1201", "gfx1201/64", "gfx906:xnack-", "gfx1010:xnack-", "gfx1150/64",
}

// Generator makes functions for one target.
type Generator struct {
	ID  target.ID
	Set *isa.Set

	*catalogue
	rand *rand.Rand
}

// Open returns a generator for a target id, to which "/64" may be appended for wave64 on RDNA.
func Open(t testing.TB, name string, seed uint64) *Generator {
	t.Helper()
	name, wave64 := strings.CutSuffix(name, "/64")
	id, err := target.Parse(name)
	if err != nil {
		t.Fatal(err)
	}
	lanes := id.Processor.Lanes
	if wave64 {
		lanes = 64
	}
	set, err := isa.For(id.Processor, lanes)
	if err != nil {
		t.Fatal(err)
	}
	return &Generator{ID: id, Set: set, catalogue: catalogueOf(set), rand: rand.New(rand.NewPCG(seed, 0))}
}

// Function is a kernel that ends with s_endpgm.
type Function struct {
	Nodes   []listing.Node
	targets map[int]int // of the branches
	// Before and After hold instructions to put around nodes: behind their labels, and ahead of the next one's.
	Before, After map[int][]isa.Inst
}

// Function returns a kernel of about the given length. It draws on few operations and few registers.
func (g *Generator) Function(length int, branches bool) *Function {
	var forms []isa.Inst
	for range 5 {
		group := pick(g, g.groups)
		forms = append(forms, pick(g, group), pick(g, group), pick(g, g.common))
	}
	f := &Function{targets: map[int]int{}, Before: map[int][]isa.Inst{}, After: map[int][]isa.Inst{}}
	for i := range length {
		inst := g.vary(pick(g, forms))
		if branches && g.rand.IntN(7) == 0 {
			inst, _ = g.Set.Build(pick(g, []isa.Op{isa.SCbranchScc0, isa.SCbranchExecz, isa.SCbranchVccnz})) // all generations have them
			f.targets[i] = g.rand.IntN(length + 1)
		}
		f.Nodes = append(f.Nodes, listing.Node{Inst: inst})
	}
	end, _ := g.Set.Build(isa.SEndpgm)
	f.Nodes = append(f.Nodes, listing.Node{Inst: end})
	f.link()
	return f
}

func (f *Function) link() {
	f.Nodes[0].Entry = listing.KernelEntry
	for from := range f.Nodes {
		if to, ok := f.targets[from]; ok && to != from+1 {
			if f.Nodes[to].Preds == nil && to > 0 {
				f.Nodes[to].Preds = []int32{int32(to - 1)}
			}
			f.Nodes[to].Preds = append(f.Nodes[to].Preds, int32(from))
		}
	}
}

// Mended returns f with the instructions of Before and After as nodes of their own.
func (f *Function) Mended() *Function {
	m := &Function{targets: map[int]int{}, Before: map[int][]isa.Inst{}, After: map[int][]isa.Inst{}}
	labels, places := make([]int, len(f.Nodes)), make([]int, len(f.Nodes))
	for i, node := range f.Nodes {
		labels[i], places[i] = len(m.Nodes), len(m.Nodes)+len(f.Before[i])
		for _, inst := range slices.Concat(f.Before[i], []isa.Inst{node.Inst}, f.After[i]) {
			m.Nodes = append(m.Nodes, listing.Node{Inst: inst})
		}
	}
	for from, to := range f.targets {
		m.targets[places[from]] = labels[to]
	}
	m.link()
	return m
}

// Offset returns how many bytes of code precede node i.
func (f *Function) Offset(i int) (offset int) {
	for _, node := range f.Nodes[:i] {
		offset += node.Inst.Size()
	}
	return offset
}

// String lists the nodes with their numbers.
func (f *Function) String() string {
	var text strings.Builder
	for i, node := range f.Nodes {
		if to, ok := f.targets[i]; ok {
			fmt.Fprintf(&text, "%3d  %s -> %d\n", i, node.Inst.Mnemonic(), to)
		} else {
			fmt.Fprintf(&text, "%3d  %v\n", i, node.Inst)
		}
	}
	return text.String()
}

// Spacing is the distance between the functions of Assemble, the first of which lies at a multiple of it.
const Spacing = 1024

// Assemble returns a code object in which function i is the kernel "f" followed by i.
func (g *Generator) Assemble(t testing.TB, functions []*Function) []byte {
	t.Helper()
	directives, flags := ".amdhsa_next_free_vgpr 128\n", []string(nil)
	switch p := g.ID.Processor; {
	case p.UnifiedVGPRs:
		directives += ".amdhsa_accum_offset 64\n"
	case p.HasWave32 && g.Set.Lanes() == 64:
		flags = []string{"-mwavefrontsize64"}
	}
	var text strings.Builder
	for n, f := range functions {
		fmt.Fprintf(&text, ".text\n.balign %d\n.type f%[2]d,@function\nf%[2]d:\n", Spacing, n)
		for i, node := range f.Nodes {
			if to, ok := f.targets[i]; ok {
				fmt.Fprintf(&text, "%s %d\n", node.Inst.Mnemonic(), (f.Offset(to)-f.Offset(i+1))/4)
				continue
			}
			for word := range slices.Chunk(node.Inst.Append(nil), 4) {
				fmt.Fprintf(&text, ".long %#x\n", binary.LittleEndian.Uint32(word))
			}
		}
		fmt.Fprintf(&text, ".size f%[1]d,.-f%[1]d\n.rodata\n.balign 64\n.amdhsa_kernel f%[1]d\n.amdhsa_next_free_sgpr 64\n%s.end_amdhsa_kernel\n", n, directives)
	}
	return testkit.Assemble(t, g.ID.String(), text.String(), flags...)
}

func pick[T any](g *Generator, from []T) T { return from[g.rand.IntN(len(from))] }
