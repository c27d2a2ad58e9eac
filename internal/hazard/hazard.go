// Package hazard knows which instructions must keep their distance, because the hardware does not
// interlock them, and what to put between them.
//
// The rules are those that LLVM 22 applies. The rewriter inserts what [Mend] asks for, the verifier
// reports what [Analyse] does, and the emulator stops at what [Rules.Missing] finds.
package hazard

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/internal/listing"
	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// A function is given as its nodes.
type (
	// Node is one instruction with the ways that lead to it.
	Node = listing.Node
	// Entry says how control arrives from outside a function.
	Entry = listing.Entry
)

// The ways into a function.
const (
	KernelEntry   = listing.KernelEntry
	FunctionEntry = listing.FunctionEntry
)

// Need is something that code lacks.
type Need struct {
	// Before is the node in front of which Insert belongs, behind its labels: branches to it run Insert too.
	Before int
	// AheadOfLabels ties Insert to the node before instead, so that only the path from there runs it.
	AheadOfLabels bool
	Insert        []isa.Inst
	States        int    // how many wait states Insert supplies, if it is only s_nop
	Rule          string // the situation, as in "VALU writes an SGPR that a memory instruction reads"
	Cause         int    // the earlier node that takes part, or -1 if that is not known
	// LLVMOnly marks a need that comes from no rule in AMD's manuals. Hand-written code often does without.
	LLVMOnly bool
	// Precaution marks a need that no single path through the code has. LLVM may ask for it all the same,
	// because it mixes up what it finds on several.
	Precaution bool
}

// Rules are the hazards of one target at one wave size. They are safe for concurrent use.
type Rules struct {
	generation
	set       *isa.Set
	window    int
	followers kind           // the instructions that may lack wait states
	xnack     target.Setting // Off where the processor has none
	mentioned kind           // all that the rules name

	fixedKinds [isa.NumOps][numForms]atomic.Uint64 // filled as instructions are met
}

type rulesKey struct {
	set *isa.Set
	id  target.ID
}

var rulesCache sync.Map

// For returns the rules for code of the given instruction set that runs with the features of id.
func For(set *isa.Set, id target.ID) *Rules {
	if r, ok := rulesCache.Load(rulesKey{set, id}); ok {
		return r.(*Rules)
	}
	r := &Rules{generation: generations[set.Processor().Family], set: set, xnack: id.XNACK}
	if !set.Processor().HasXNACK {
		r.xnack = target.Off
	}
	if set.Lanes() == 64 {
		r.sequences = slices.Concat(r.sequences, r.wave64Sequences)
	} else {
		r.maskWrites = false
	}
	for _, d := range r.distances {
		r.window, r.followers = max(r.window, d.reach), r.followers|d.then
		r.mentioned |= d.first | d.then
	}
	for _, s := range r.sequences {
		r.mentioned |= s.first | s.then
	}
	if r.xnack != target.Off {
		r.followers |= smem | vmem
	}
	if r.xnack == target.On {
		r.window = max(r.window, clauseWindow)
	}
	rulesCache.Store(rulesKey{set, id}, r)
	return r
}

// Window is the number of earlier instructions that [Rules.Missing] can depend on.
func (r *Rules) Window() int { return r.window }

// Missing returns how many wait states next lacks if it runs straight after before, whose latest
// instruction comes last, and names the rule. It knows only the rules that AMD documents for the
// hardware, and none that a counter wait satisfies.
func (r *Rules) Missing(before []isa.Inst, next isa.Inst) (states int, rule string) {
	if r.window == 0 || r.classify(&next)&r.followers == 0 {
		return 0, ""
	}
	a := analyses.Get().(*analysis)
	defer analyses.Put(a)
	a.line = a.line[:0]
	for _, inst := range before[max(0, len(before)-r.window):] {
		a.line = append(a.line, Node{Inst: inst})
	}
	a.line = append(a.line, Node{Inst: next})
	a.reset(r, a.line, true)
	need := a.lackingStates(len(a.line) - 1)
	return need.States, need.Rule
}

// Analyse returns what must be inserted into a function to free it of hazards, in the order of insertion.
// It does not look into the functions that are called.
func Analyse(r *Rules, code []Node) []Need { return analyse(r, code, false) }

// Mend is Analyse for code that is still to be laid out. What LLVM asks for on gfx12 depends on the order
// in which it meets the blocks, and Mend asks for enough to satisfy it in any.
func Mend(r *Rules, code []Node) []Need { return analyse(r, code, true) }

func analyse(r *Rules, code []Node, anyOrder bool) []Need {
	if len(code) == 0 {
		return nil
	}
	a := analyses.Get().(*analysis)
	defer analyses.Put(a)
	a.reset(r, code, false)
	if r.staleVCCZ && a.present&halfVCC != 0 {
		a.refreshVCCZ()
	}
	if r.maskWrites {
		a.guardMaskWrites()
	}
	// Padding in a loop can move one MFMA out of reach and so bring another to light.
	for count := -1; count != len(a.needs) && (count < 0 || a.present&mfma != 0); {
		count = len(a.needs)
		a.keepDistances()
	}
	if r.sgprReads {
		a.anyOrder = anyOrder
		a.guardSGPRReads()
	}
	needs := a.needs
	a.code, a.needs = nil, nil
	slices.SortStableFunc(needs, func(x, y Need) int { return cmp.Compare(x.position(), y.position()) })
	return needs
}

func (n *Need) position() int {
	if n.AheadOfLabels {
		return 2*n.Before - 1
	}
	return 2 * n.Before
}

// analysis is the state of one call of Analyse or Missing. Its buffers are used again.
type analysis struct {
	*Rules
	code     []Node
	steps    []step // one for each node
	present  kind   // all kinds in the code
	anyOrder bool   // see Mend
	hardware bool   // leave out what only LLVM asks for
	active   []*distanceRule
	reach    int // of the active rules
	needs    []Need

	firstAGPR answer // whether the code names a0
	blocks    []listing.Block
	accesses  []isa.Access
	line      []Node
	stamp     uint32
	visited   map[visit]struct{}
	query     query
	lack      Need // of the instruction in question
	trail     trail
}

var analyses = sync.Pool{New: func() any { return &analysis{visited: map[visit]struct{}{}} }}

func (a *analysis) reset(r *Rules, code []Node, hardware bool) {
	a.Rules, a.code, a.hardware = r, code, hardware
	a.present, a.reach, a.stamp, a.blocks, a.firstAGPR = 0, 0, 0, nil, unknown
	a.steps, a.active, a.accesses = slices.Grow(a.steps[:0], len(code))[:len(code)], a.active[:0], a.accesses[:0]
	clear(a.steps)
	for i := range code {
		a.steps[i].start(r, &code[i].Inst)
		a.present |= a.steps[i].kind
	}
	for i := range r.distances {
		d := &r.distances[i]
		if a.present&d.first != 0 && a.present&d.then != 0 && (!hardware || !d.llvmOnly) {
			a.active, a.reach = append(a.active, d), max(a.reach, d.reach)
		}
	}
}

func (a *analysis) graph() []listing.Block {
	if a.blocks == nil {
		a.blocks = listing.Blocks(a.code)
	}
	return a.blocks
}

// keepDistances applies the rules that look back from an instruction, in layout order, so that each
// insertion counts for those that follow.
func (a *analysis) keepDistances() {
	var sequences []*sequenceRule
	for i := range a.sequences {
		if s := &a.sequences[i]; a.present&s.first != 0 && a.present&s.then != 0 {
			sequences = append(sequences, s)
		}
	}
	if len(sequences) == 0 && len(a.active) == 0 && a.xnack == target.Off {
		return
	}
	// recent and older together hold at least the kinds within reach. Most instructions need no more than that.
	var recent, older, previous kind
	turn := 0
	for i := range a.steps {
		k := a.steps[i].kind
		if a.code[i].Preds != nil {
			older, recent, turn = a.kindsBefore(i), 0, i+a.reach
		} else if i >= turn {
			older, recent, turn = recent, 0, i+a.reach
		}
		if a.mayLack(k, recent|older) || k&previous&(smem|vmem) != 0 && a.xnack != target.Off {
			if need := a.lackingStates(i); need.States > 0 {
				need.Insert = a.nops(need.States)
				a.add(need)
			}
		}
		recent, previous = recent|k, k
		for _, s := range sequences {
			if k&s.then != 0 {
				a.applySequence(s, i)
			}
		}
	}
}

func (a *analysis) mayLack(then, before kind) bool {
	for _, rule := range a.active {
		if rule.then&then != 0 && rule.first&before != 0 {
			return true
		}
	}
	return false
}

// add records a need, and lets later questions see its instructions.
func (a *analysis) add(need Need) {
	a.needs = append(a.needs, need)
	if need.AheadOfLabels && (need.Before == len(a.code) || !listing.FallsInto(a.code, need.Before)) {
		return
	}
	for i := range need.Insert {
		var added step
		added.start(a.Rules, &need.Insert[i])
		added.added, a.steps[need.Before].added = a.steps[need.Before].added, &added
	}
}

func (r *Rules) nops(states int) []isa.Inst {
	const longest = 8 // that every generation's manual promises
	var nops []isa.Inst
	for ; states > 0; states -= longest {
		nops = append(nops, r.build(isa.SNop, isa.Simm16.Is(int64(min(states, longest)-1))))
	}
	return nops
}

// build is for the fixed instructions that mend hazards, which every generation that needs them has.
func (r *Rules) build(op isa.Op, args ...isa.Arg) isa.Inst {
	inst, err := r.set.Build(op, args...)
	if err != nil {
		panic(err)
	}
	return inst
}
