package randomcode

import (
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/judge"
)

// Finding is what the judge says of one node.
type Finding struct {
	judge.Finding
	Node int
}

// Judge returns the judge's findings on each function. It leaves out those about operands and the
// scalar cache, which random code is full of.
func (g *Generator) Judge(t testing.TB, functions []*Function) [][]Finding {
	t.Helper()
	verdict := judge.Check(t, g.Assemble(t, functions))
	for line := range strings.Lines(verdict.Output) {
		if strings.HasPrefix(line, "not judged") || strings.Contains(line, "not an instruction") {
			t.Fatalf("the judge cannot take the code: %s", line)
		}
	}
	all := make([][]Finding, len(functions))
	for _, f := range verdict.Findings() {
		if strings.HasPrefix(f.Message, "is illegal") || strings.Contains(f.Message, "s_dcache_wb") {
			continue
		}
		n, err := strconv.Atoi(f.Function[1:])
		if err != nil {
			t.Fatal(err)
		}
		node := 0
		for functions[n].Offset(node) < int(f.Address%Spacing) {
			node++
		}
		all[n] = append(all[n], Finding{f, node})
	}
	return all
}
