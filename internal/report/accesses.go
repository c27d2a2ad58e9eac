package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// wastefulLines leads the summary with the lines, of all kernels, whose addresses cost most.
func (p *page) wastefulLines(kernels []results.Kernel) {
	type line struct {
		results.Access
		kernel *results.Kernel
	}
	var lines []line
	for i := range kernels {
		for _, a := range kernels[i].AccessesByLine() {
			if a.Waste() > 0 {
				lines = append(lines, line{a, &kernels[i]})
			}
		}
	}
	if len(lines) == 0 {
		return
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(b.Waste(), a.Waste()) })
	p.line("\nworst memory accesses:")
	for _, l := range topOf(p, lines) {
		p.line("%s%s in %s: %s %s, %s", indent, siteOf(l.kernel, &l.Site), names.Short(l.kernel.Name, functionWidth),
			names.Safe(l.Space), names.Safe(l.Kind), diagnosis(&l.Access))
	}
}

func diagnosis(a *results.Access) (text string) {
	if a.CacheLines > a.FewestCacheLines {
		text = fmt.Sprintf("%s where %d would do (%s), ", Count(a.CacheLines, "cache line"), a.FewestCacheLines, ratio(a.CacheLines, a.FewestCacheLines))
	}
	if a.BankConflicts > 0 {
		text += fmt.Sprintf("%s lost to bank conflicts (%s), ", Count(a.BankConflicts, "cycle"), ratio(a.BankCycles, a.BankCycles-a.BankConflicts))
	}
	return text + "stride " + stride(a)
}

func ratio(actual, least uint64) string {
	return fmt.Sprintf("%.1fx", float64(actual)/float64(max(least, 1)))
}

// stride names the one that most executions had.
func stride(a *results.Access) string {
	switch {
	case len(a.Strides) > 0 && 2*a.Strides[0].Executions > a.Executions:
		return fmt.Sprint(a.Strides[0].Bytes)
	case a.Bytes <= a.Executions*uint64(a.LaneBytes):
		return "-" // one lane at a time
	}
	return "varies"
}

func siteOf(k *results.Kernel, s *results.Site) string {
	if s.File == "" {
		return address(k, &results.Block{Address: s.Address, CodeObject: s.CodeObject})
	}
	return place(s.File, s.Line)
}

func (p *page) accesses(k *results.Kernel) {
	lines := slices.DeleteFunc(k.AccessesByLine(), func(a results.Access) bool { return a.Executions == 0 })
	if len(lines) == 0 {
		return
	}
	p.blocksShown = true
	var executions, bytes uint64
	for _, a := range lines {
		executions, bytes, p.linesShown = executions+a.Executions, bytes+a.Bytes, p.linesShown || a.File != ""
	}
	p.line("%smemory: %s by waves, %s", indent, Count(executions, "access"), Count(bytes, "byte"))
	rows := [][]string{{"access", "executions", "bytes", "cache lines", "fewest", "bank conflicts", "stride", "source"}}
	for _, a := range topOf(p, lines) {
		rows = append(rows, []string{names.Safe(a.Space + " " + a.Kind), fmt.Sprint(a.Executions), fmt.Sprint(a.Bytes),
			measured(a.CacheLines, a.CacheLines), measured(a.FewestCacheLines, a.CacheLines), measured(a.BankConflicts, a.BankCycles),
			stride(&a), siteOf(k, &a.Site)})
	}
	p.table(rows)
	if len(k.Traffic) == 0 {
		return
	}
	rows = [][]string{{"loaded", "stored", "atomic", "allocated", "buffer"}}
	for _, t := range topOf(p, k.Traffic) {
		name := names.Safe(t.Name)
		if t.Host {
			name += " (host memory)"
		}
		rows = append(rows, []string{fmt.Sprint(t.Loaded), fmt.Sprint(t.Stored), fmt.Sprint(t.Atomic), measured(t.Size, t.Size), name})
	}
	p.table(rows)
}

// measured gives a dash for a figure that does not apply, as another one of 0 shows.
func measured(figure, applies uint64) string {
	if applies == 0 {
		return "-"
	}
	return fmt.Sprint(figure)
}
