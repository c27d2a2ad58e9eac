package hip

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/flow"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// sites is where a probe's annotation says that it goes.
type sites struct {
	kind    string // one of siteKinds, or "" for a pattern
	pattern *regexp.Regexp
	after   bool
}

var (
	waveKinds   = []string{"kernel_entry", "kernel_exit", "block"}
	accessKinds = []string{"memory", "load", "store", "atomic", "scalar_load"}
	siteKinds   = slices.Concat(waveKinds, []string{"call", "return"}, accessKinds)

	sided = regexp.MustCompile(`^(before|after)\s*\((.*)\)$`)
)

func parseSites(text string) (*sites, error) {
	s, what := &sites{}, strings.TrimSpace(text)
	side := sided.FindStringSubmatch(what)
	if side != nil {
		s.after, what = side[1] == "after", strings.TrimSpace(side[2])
	}
	if pattern, err := strconv.Unquote(what); err == nil {
		if _, err = regexp.Compile(pattern); err != nil {
			return nil, err
		}
		s.pattern, err = regexp.Compile("^(?:" + pattern + ")$")
		return s, err
	}
	switch s.kind = what; {
	case !slices.Contains(siteKinds, what):
		return nil, fmt.Errorf("there is no site %s: choose from %s, or quote a pattern for mnemonics", text, strings.Join(siteKinds, ", "))
	case side != nil && slices.Contains(waveKinds, what), s.after && what == "return":
		return nil, fmt.Errorf("there is no site %s: write %s", text, what)
	}
	return s, nil
}

// lacks says why the sites cannot supply a parameter, or returns "".
func (s *sites) lacks(p parameter) string {
	onAccess := s.pattern != nil || slices.Contains(accessKinds, s.kind)
	switch from := p.From; {
	case from == plain:
		return "has a type that does not say what to pass: use one such as wavegraft::site_id or wavegraft::vgpr<0>"
	case (from == operand || from == result) && slices.Contains(waveKinds, s.kind):
		return fmt.Sprintf("is a %v, and %s is no instruction", from, s.kind)
	case (from == address || from == size || from == access) && !onAccess:
		return fmt.Sprintf("is a %v, and %s is no memory access", from, s.kind)
	case from == address && s.after:
		return "is a wavegraft::address, which an instruction may overwrite: take it before"
	case from == result && !s.after:
		return "is a wavegraft::result, which exists only after(...) an instruction"
	case from == sgpr && p.Index+uint32(p.dwords()) > uint32(isa.VCCHi.Index)+1 && p.register() != isa.M0 && p.register() != isa.SCC,
		(from == vgpr || from == agpr) && p.Index > 256-uint32(p.dwords()):
		return fmt.Sprintf("is %v<%d>, which does not exist", from, p.Index)
	}
	return ""
}

func (p parameter) register() isa.Reg {
	file := map[source]isa.File{sgpr: isa.Scalar, vgpr: isa.Vector, agpr: isa.Accumulator}[p.From]
	return isa.Reg{File: file, Index: uint16(p.Index), Count: uint16(p.dwords())}
}

// site is one place in a kernel.
type site struct {
	rewrite.Site
	address uint64
	inst    isa.Inst // of a VOPD pair, the half that matched
	access  *rewrite.Access
}

// in returns the sites of a kernel, by address. takesAccess makes each access of an instruction a site.
func (s *sites) in(k *tool.Kernel, takesAccess bool) (found []site) {
	switch s.kind {
	case "kernel_entry":
		return []site{{Site: rewrite.Entry(), address: k.Graph.Entry.Address()}}
	case "kernel_exit":
		return []site{{Site: rewrite.Exit(), address: lastEnd(k.Graph)}}
	}
	for _, block := range k.Graph.Blocks {
		if s.kind == "block" {
			found = append(found, site{Site: rewrite.Before(block, 0), address: block.Address()})
			continue
		}
		for i, inst := range block.Insts {
			at := site{Site: rewrite.Before(block, i), address: inst.Address, inst: inst.Inst}
			if s.after {
				at.Site = rewrite.After(block, i)
			}
			switch last := i == len(block.Insts)-1; {
			case s.kind == "call" && last && (block.Exit == flow.Call || block.Exit == flow.IndirectCall),
				s.kind == "return" && last && block.Exit == flow.Return:
				found = append(found, at)
			case s.pattern != nil && !takesAccess:
				found = append(found, s.matches(at)...)
			case s.pattern != nil && len(s.matches(at)) > 0, slices.Contains(accessKinds, s.kind):
				found = append(found, s.accesses(at, k.Accesses(inst))...)
			}
		}
	}
	return found
}

func lastEnd(g *flow.Graph) uint64 {
	for _, block := range slices.Backward(g.Entry.Function.Blocks) {
		if block.Exit == flow.End {
			return block.Last().Address
		}
	}
	return g.Entry.Address()
}

// matches takes a mnemonic as this generation spells it, or as all generations share it.
func (s *sites) matches(at site) (found []site) {
	insts := []isa.Inst{at.inst}
	if at.inst.Op() == isa.VDual {
		x, y := at.inst.Halves()
		insts = []isa.Inst{x, y}
	}
	for _, at.inst = range insts {
		if s.pattern.MatchString(at.inst.Mnemonic()) || s.pattern.MatchString(at.inst.Op().String()) {
			found = append(found, at)
		}
	}
	return found
}

func (s *sites) accesses(at site, all []rewrite.Access) (found []site) {
	if s.pattern != nil && len(all) == 0 {
		return []site{at} // which says that it has no address
	}
	for _, a := range all {
		scalarLoad := a.Space == rewrite.Constant
		if s.pattern != nil || scalarLoad && s.kind == "scalar_load" || !scalarLoad && (s.kind == "memory" || s.kind == a.Kind.String()) {
			at.access = &a
			found = append(found, at)
		}
	}
	return found
}

// idles reports whether the site's instruction does nothing when EXEC is 0.
func (at site) idles() bool {
	op := at.inst.Op()
	return at.inst.Is(isa.VALU|isa.VectorMemory|isa.LDS) && op != isa.VReadlaneB32 && op != isa.VWritelaneB32 && op != isa.VReadfirstlaneB32
}
