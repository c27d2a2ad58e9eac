package prefetch

import (
	"fmt"
	"sort"
)

const (
	lineSize     = 128 // bytes in a line of the instruction cache
	prefetchSize = 8   // bytes in the instruction, and in two no-ops
)

// Result says what became of a site.
type Result string

// The results.
const (
	Patched   Result = "patched"
	Nop       Result = "nop"       // no line was left, so two s_nop 0 stand there
	Unchanged Result = "unchanged" // it cannot be aimed, and keeps its operands
)

// decision is what a site is to hold.
type decision struct {
	function *function
	site     *site
	address  int64
	operands operands
	result   Result
	warning  string
}

// placed is a function and the address of each of its statements.
type placed struct {
	*function
	addresses []int64
	end       int64
}

func lineOf(address int64) int64 { return address &^ (lineSize - 1) }

// linesBefore counts the lines from the one at start on that begin before end.
func linesBefore(start, end int64) int64 { return (end - start + lineSize - 1) / lineSize }

// decide applies the rules to the sites with the given name, or to all for "".
func (p *placed) decide(name string) []decision {
	labels := make(map[string][]label)
	for _, l := range p.labels {
		labels[l.name] = append(labels[l.name], l)
	}
	var decisions []decision
	for _, s := range p.sites {
		if name != "" && s.name != name {
			continue
		}
		d := decision{function: p.function, site: s, address: p.addresses[s.index], operands: s.operands, result: Unchanged}
		named := labels[s.name]
		switch later := sort.Search(len(named), func(i int) bool { return named[i].line > s.markerLine }); {
		case s.operands.nop:
			d.result = Nop
		case later == len(named):
			d.warning = fmt.Sprintf("no later %s name=%s in its function, so it covers the code that follows it", labelMarker, s.name)
			next := d.address + prefetchSize
			d.cover(next, min(s.operands.length+1, linesBefore(lineOf(next), p.end)))
		default:
			p.aim(&d, named[later])
		}
		decisions = append(decisions, d)
	}
	return decisions
}

func (p *placed) aim(d *decision, l label) {
	index := p.nextInstruction(l.index)
	if index == len(p.statements) {
		d.warning = fmt.Sprintf("no instruction follows its %s at line %d, so it is left unchanged", labelMarker, l.line)
		return
	}
	base, next := lineOf(p.addresses[index])+d.site.lines*lineSize, d.address+prefetchSize
	lines := d.site.operands.length + 1
	switch {
	case d.site.backward:
		start := max(base-(lines-1)*lineSize, lineOf(next)+lineSize)
		if d.cover(start, (base-start)/lineSize+1); d.result == Patched && base >= p.end {
			d.warning = "its backward region ends past the end of the function"
		}
	case base < next:
		d.warning = "its first line begins before the next instruction, so it is left unchanged"
	default:
		d.cover(base, min(lines, linesBefore(base, p.end)))
	}
}

func (d *decision) cover(start, lines int64) {
	if lines <= 0 {
		d.result, d.operands = Nop, operands{nop: true}
		return
	}
	d.result, d.operands = Patched, operands{offset: start - d.address - prefetchSize, length: lines - 1}
}
