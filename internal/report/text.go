// Package report shows results: as text for people, and in the formats of other programs.
package report

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// DefaultTop is how many rows of each table the summary of a run shows.
const DefaultTop = 5

const (
	nameWidth     = 160
	functionWidth = 48
	indent        = "  "
)

// Text writes r for a terminal, with the top rows of each kernel's tables, or all if top is 0.
func Text(w io.Writer, r *results.Results, top int) error {
	p := &page{top: top}
	total := p.heading(r)
	p.wastefulLines(r.Kernels)
	titles := titles(r.Kernels)
	launches := [][]string{{"dispatches", "waves", "kernel"}} // of kernels that no tool measured
	for i, k := range r.Kernels {
		if k.Instructions == 0 && len(k.Blocks)+len(k.Accesses) == 0 {
			launches = append(launches, []string{fmt.Sprint(k.Dispatches), fmt.Sprint(k.Waves), titles[i]})
			continue
		}
		p.line("\n%s", titles[i])
		p.kernel(&k, total)
	}
	if len(launches) > 1 {
		p.line("")
		p.table(launches)
	}
	if p.blocksShown && !p.linesShown {
		p.line("\nFor source lines, build the program with -g or -gline-tables-only.")
	}
	p.problems(r)
	_, err := io.WriteString(w, p.String())
	return err
}

// titles shortens the kernels' names, but not so that two look alike.
func titles(kernels []results.Kernel) []string {
	titles, uses := make([]string, len(kernels)), make(map[string]int)
	for i, k := range kernels {
		titles[i] = names.Short(k.Name, nameWidth)
		uses[titles[i]]++
	}
	for i, k := range kernels {
		if uses[titles[i]] > 1 {
			titles[i] = names.Safe(names.Demangle(k.Name))
		}
	}
	return titles
}

type page struct {
	strings.Builder
	top                     int
	blocksShown, linesShown bool
}

func (p *page) line(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// table writes rows with their cells set flush right, but for the last, which may be long.
func (p *page) table(rows [][]string) {
	columns := tabwriter.NewWriter(p, 0, 0, len(indent), ' ', tabwriter.AlignRight)
	for _, row := range rows {
		last := len(row) - 1
		_, _ = fmt.Fprintf(columns, "%s\t%s%s\n", strings.Join(row[:last], "\t"), indent, row[last])
	}
	_ = columns.Flush() // a strings.Builder takes everything
}

func topOf[T any](p *page, rows []T) []T {
	if p.top > 0 && len(rows) > p.top {
		return rows[:p.top]
	}
	return rows
}

func (p *page) heading(r *results.Results) (instructions uint64) {
	total := r.Work()
	gpu := names.Safe(cmp.Or(r.GPU.Target, "no GPU"))
	if r.GPU.Virtual {
		gpu = "virtual " + gpu
	}
	done := totals(total)
	if total.Dispatches == 0 && len(r.Kernels) > 0 {
		done = "no dispatch finished"
	}
	p.line("%s: %s, %s", gpu, Count(uint64(len(r.Kernels)), "kernel"), done)
	return total.Instructions
}

func totals(w results.Work) string {
	text := Count(w.Dispatches, "dispatch") + ", " + Count(w.Waves, "wave")
	if w.Instructions > 0 {
		text += ", " + Count(w.Instructions, "instruction")
	}
	return text
}

func (p *page) kernel(k *results.Kernel, allInstructions uint64) {
	switch {
	case k.Dispatches == 0:
		p.line("%sno dispatch finished: this is what its waves had done when the run ended", indent)
	case allInstructions == 0:
		p.line("%s%s", indent, totals(k.Work()))
	default:
		p.line("%s%s (%s of the run)", indent, totals(k.Work()), percent(k.Instructions, allInstructions))
	}
	if len(k.CodeObjects) > 1 {
		p.line("%ssummed over %d code objects that each have a kernel of this name", indent, len(k.CodeObjects))
	}
	if k.UncountedCalls > 0 {
		p.line("%snot counted: what ran in %s to other code objects", indent, Count(k.UncountedCalls, "call"))
	}
	if c := k.Cost; c != nil {
		p.line("%scost: VGPRs %s, SGPRs %s, scratch bytes %s, waves per SIMD %s",
			indent, change(c.VGPRs), change(c.SGPRs), change(c.Scratch), change(c.Occupancy))
	}
	p.accesses(k)
	p.blocks(k)
	p.divergence(k)
	p.opcodes(k)
}

func change(c results.Change) string {
	if c.Before == c.After {
		return fmt.Sprint(c.Before)
	}
	return fmt.Sprintf("%d -> %d", c.Before, c.After)
}

// ranked returns the blocks that weigh anything, heaviest first.
func ranked(blocks []results.Block, weight func(*results.Block) uint64) []results.Block {
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(b results.Block) bool { return weight(&b) == 0 })
	slices.SortStableFunc(blocks, func(a, b results.Block) int { return cmp.Compare(weight(&b), weight(&a)) })
	return blocks
}

func (p *page) blocks(k *results.Kernel) {
	hottest := ranked(k.Blocks, (*results.Block).Executed)
	if len(hottest) == 0 {
		return
	}
	p.blocksShown = true
	p.linesShown = p.linesShown || slices.ContainsFunc(hottest, func(b results.Block) bool { return b.File != "" })
	rows := [][]string{{"share", "executions", "instructions", "block", "source"}}
	for _, b := range topOf(p, hottest) {
		rows = append(rows, []string{percent(b.Executed(), k.Instructions), fmt.Sprint(b.Executions),
			fmt.Sprint(b.Instructions), address(k, &b), source(k, &b)})
	}
	p.table(rows)
}

// idle sums, over a block's executed instructions, the lanes that were off.
func idle(b *results.Block) uint64 {
	if b.ActiveLanes == nil {
		return 0
	}
	all := b.Executions * uint64(b.Lanes)
	return (all - min(all, *b.ActiveLanes)) * uint64(b.Instructions)
}

func splits(b *results.Block) uint64 {
	if b.Splits == nil {
		return 0
	}
	return *b.Splits
}

// laneUse sums a kernel's lanes over the executed instructions of the blocks whose lanes were measured.
type laneUse struct {
	all, idle, splits uint64
	waveSize          int
}

func laneUseOf(k *results.Kernel) (use laneUse) {
	for _, b := range k.Blocks {
		if b.ActiveLanes != nil {
			use = laneUse{use.all + b.Executed()*uint64(b.Lanes), use.idle + idle(&b), use.splits + splits(&b), b.Lanes}
		}
	}
	return use
}

// active returns the share of lanes that were on, or "" if none was measured.
func (u laneUse) active() string {
	if u.all == 0 {
		return ""
	}
	return percent(u.all-u.idle, u.all)
}

func (p *page) divergence(k *results.Kernel) {
	use := laneUseOf(k)
	if use.all == 0 {
		return
	}
	p.line("%sdivergence: %s of lanes active; branches split a wave %s", indent, use.active(), Count(use.splits, "time"))
	if emptiest := ranked(k.Blocks, idle); len(emptiest) > 0 {
		rows := [][]string{{"active lanes", "executions", "block", "source"}}
		for _, b := range topOf(p, emptiest) {
			mean := fmt.Sprintf("%.1f of %d", float64(*b.ActiveLanes)/float64(b.Executions), b.Lanes)
			rows = append(rows, []string{mean, fmt.Sprint(b.Executions), address(k, &b), source(k, &b)})
		}
		p.table(rows)
	}
	if splitting := ranked(k.Blocks, splits); len(splitting) > 0 {
		rows := [][]string{{"splits", "executions", "block", "source"}}
		for _, b := range topOf(p, splitting) {
			rows = append(rows, []string{fmt.Sprint(*b.Splits), fmt.Sprint(b.Executions), address(k, &b), source(k, &b)})
		}
		p.table(rows)
	}
}

func (p *page) opcodes(k *results.Kernel) {
	var total uint64
	var units []string
	byUnit := make(map[string]uint64)
	for _, op := range k.Opcodes {
		if _, seen := byUnit[op.Unit]; !seen {
			units = append(units, op.Unit)
		}
		byUnit[op.Unit] += op.Executions
		total += op.Executions
	}
	if total == 0 {
		return
	}
	slices.SortStableFunc(units, func(a, b string) int { return cmp.Compare(byUnit[b], byUnit[a]) })
	for i, unit := range units {
		units[i] = names.Safe(unit) + " " + percent(byUnit[unit], total)
	}
	p.line("%smix: %s", indent, strings.Join(units, ", "))
	rows := [][]string{{"share", "executions", "opcode"}}
	for _, op := range topOf(p, k.Opcodes) {
		rows = append(rows, []string{percent(op.Executions, total), fmt.Sprint(op.Executions), names.Safe(op.Mnemonic)})
	}
	p.table(rows)
}

func (p *page) problems(r *results.Results) {
	if len(r.Skipped) > 0 {
		p.line("\nskipped, so run as they were and not counted:")
	}
	for _, skipped := range r.Skipped {
		p.line("%s%s: %s", indent, names.Short(skipped.Kernel, nameWidth), names.Safe(skipped.Reason))
	}
	if len(r.Errors) > 0 {
		p.line("\nerrors:")
	}
	for _, e := range r.Errors {
		p.line("%s%s", indent, Error(e))
	}
	if !r.Complete {
		p.line("\nthese results are incomplete:")
	}
	for _, note := range r.Notes {
		p.line("%s%s", indent, names.Safe(note))
	}
}

// Error describes an error in one printable line.
func Error(e results.Error) string {
	text := e.Kind
	if e.Kernel != "" {
		text += " in kernel " + names.Short(e.Kernel, nameWidth)
	}
	if e.File != "" {
		text += fmt.Sprintf(" at %s:%d", e.File, e.Line)
	}
	if e.Count > 1 {
		text += ", " + Count(e.Count, "time")
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return names.Safe(text)
}

// address names a block. Where several code objects share the kernel's name, it says in which.
func address(k *results.Kernel, b *results.Block) string {
	if len(k.CodeObjects) > 1 {
		return fmt.Sprintf("%s+%#x", names.Safe(b.CodeObject), b.Address)
	}
	return fmt.Sprintf("%#x", b.Address)
}

func source(k *results.Kernel, b *results.Block) string {
	text := place(b.File, b.Line)
	if b.File == "" {
		text = nearest(k, b)
	} else if len(b.Inlined) > 1 {
		if call := b.Inlined[len(b.Inlined)-1]; call.Line != 0 && place(call.File, call.Line) != text {
			text += ", inlined at " + place(call.File, call.Line)
		}
	}
	if b.Function != "" && b.Function != k.Name {
		text += " in " + names.Short(b.Function, functionWidth)
	}
	return text
}

// nearest places a block that the compiler ascribed to no line, by the last one before it that has one.
func nearest(k *results.Kernel, b *results.Block) string {
	for _, other := range slices.Backward(k.Blocks) {
		if other.File != "" && other.Address < b.Address && other.Function == b.Function && other.CodeObject == b.CodeObject {
			return "after " + place(other.File, other.Line)
		}
	}
	return "?"
}

func place(file string, line int) string {
	return fmt.Sprintf("%s:%d", names.Safe(path.Base(file)), line)
}

func percent(part, whole uint64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// Count returns a number and its noun, which is plural where it must be.
func Count(n uint64, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "ss"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
