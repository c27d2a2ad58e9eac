package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// What makes a finding. The figures are rules of thumb, chosen so that ordinary good code gets none.
const (
	wasteful       = 1.9  // times the cache lines or LDS cycles that would do
	minorShare     = 0.02 // of a kernel's own, below which waste is not worth a change
	idleShare      = 0.25 // of a kernel's lanes
	fewWaves       = 2    // per SIMD
	manyDispatches = 100
	smallDispatch  = 32 // waves
	uneven         = 1.1
)

// finding is something that a reader should know, in plain words.
type finding struct {
	Level  string `json:"level"` // error, waste or note
	Topic  string `json:"topic"`
	Text   string `json:"text"`
	Advice string `json:"advice,omitempty"`
	Link   string `json:"link,omitempty"` // within the page
	Kernel string `json:"-"`

	at       site
	weight   float64 // the share of the kernel's work that is at stake
	ofMemory bool    // that work is its memoryTurns, not its instructions
}

// site is where a finding points: at a source line if there is one, or else at an instruction.
type site struct {
	spot
	location
}

func siteAt(s spot, l location) site {
	if s.Line > 0 {
		return site{spot: s}
	}
	return site{location: l}
}

func (s site) compare(other site) int {
	return cmp.Or(cmp.Compare(s.File, other.File), cmp.Compare(s.Line, other.Line), s.location.compare(other.location))
}

// name returns the site as the subject of a sentence. thing is what lies at its address.
func (s site) name(thing string) string {
	if s.Line > 0 {
		return s.String()
	}
	return fmt.Sprintf("the %s at %#x", thing, s.address)
}

func sentence(format string, args ...any) string {
	text := []byte(fmt.Sprintf(format, args...))
	if 'a' <= text[0] && text[0] <= 'z' {
		text[0] -= 'a' - 'A'
	}
	return string(text)
}

// grouped writes a number with commas between the thousands.
func grouped(n uint64) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// many is Count with commas.
func many(n uint64, singular string) string { return grouped(n) + " " + noun(n, singular) }

func noun(n uint64, singular string) string {
	_, word, _ := strings.Cut(Count(n, singular), " ")
	return word
}

// rounded writes a factor or a mean with one decimal, if that says anything.
func rounded(x float64) string {
	text := strconv.FormatFloat(x, 'f', 1, 64)
	if x >= 100 || text[len(text)-1] == '0' {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return text
}

func fraction(part, whole uint64) float64 { return float64(part) / float64(max(whole, 1)) }

// heaviest returns the site that weighs most, and its weight.
func heaviest(weights map[site]uint64) (at site, most uint64) {
	for _, s := range slices.SortedFunc(maps.Keys(weights), site.compare) {
		if weights[s] > most {
			at, most = s, weights[s]
		}
	}
	return at, most
}

// bySite sums a figure of the blocks over their instructions' lines. Without any lines it goes by block.
func bySite(blocks []listedBlock, perInstruction func(*listedBlock) uint64) map[site]uint64 {
	lines, bare := make(map[site]uint64), make(map[site]uint64)
	for i := range blocks {
		block, amount := &blocks[i], perInstruction(&blocks[i])
		for _, inst := range block.code {
			if amount > 0 && inst.Line > 0 {
				lines[site{spot: inst.spot}] += amount * uint64(inst.count)
			}
		}
		bare[site{location: block.location()}] += amount * uint64(block.Instructions)
	}
	if len(lines) > 0 {
		return lines
	}
	return bare
}

// examine returns the findings about one kernel, the most pressing first.
func examine(k *results.Kernel, blocks []listedBlock, errors []results.Error) []finding {
	var found []finding
	for _, e := range errors {
		found = append(found, errorFinding(e))
	}
	found = slices.Concat(found, accessFindings(k), idleLanes(k, blocks), resources(k), hottest(k, blocks))
	sortFindings(found)
	return found
}

func sortFindings(found []finding) {
	levels := []string{"error", "waste", "note"}
	slices.SortStableFunc(found, func(a, b finding) int {
		return cmp.Or(cmp.Compare(slices.Index(levels, a.Level), slices.Index(levels, b.Level)), cmp.Compare(b.weight, a.weight))
	})
}

func errorFinding(e results.Error) finding {
	f := finding{Level: "error", Topic: names.Safe(e.Kind), Advice: names.Safe(e.Detail), at: siteAt(spot{e.File, e.Line}, location{address: e.Address})}
	if f.Advice != "" && e.Count > 1 {
		f.Advice = "The first: " + f.Advice
	}
	what, where := "error", ""
	if e.Access != "" {
		what = names.Safe(e.Access)
	}
	if e.Bytes > 0 {
		what += " of " + Count(uint64(e.Bytes), "byte")
	}
	if f.at != (site{}) {
		where = " at " + f.at.name("instruction")
	}
	f.Text = sentence("%s %s%s, %s.", cmp.Or(f.Topic, "unknown"), what, where, many(e.Count, "time"))
	return f
}

func hottest(k *results.Kernel, blocks []listedBlock) []finding {
	at, executed := heaviest(bySite(blocks, func(b *listedBlock) uint64 { return b.Executions }))
	if executed == 0 {
		return nil
	}
	return []finding{{Level: "note", Topic: "hot spot", at: at, weight: 1,
		Text: sentence("%s is the hottest, with %s of the kernel's instructions.", at.name("block"), percent(executed, k.Instructions))}}
}

func idleLanes(k *results.Kernel, blocks []listedBlock) []finding {
	use := laneUseOf(k)
	if fraction(use.idle, use.all) < idleShare {
		return nil
	}
	at, off := heaviest(bySite(blocks, func(b *listedBlock) uint64 { return idle(&b.Block) / uint64(max(b.Instructions, 1)) }))
	executed := bySite(blocks, func(b *listedBlock) uint64 { return b.Executions })[at]
	f := finding{Level: "waste", Topic: "divergence", at: at, weight: fraction(use.idle, use.all),
		Text: sentence("%s runs with %s of %d lanes on; over the whole kernel, %s of the lanes are idle.",
			at.name("block"), rounded(float64(use.waveSize)-fraction(off, executed)), use.waveSize, percent(use.idle, use.all)),
		Advice: "No branch splits a wave, so the waves start partly empty: make the workgroup's size a multiple of the wave's."}
	if branch := culprit(blocks); branch != nil {
		f.Advice = fmt.Sprintf("%s splits a wave %s. Give neighbouring threads work of the same kind and length.",
			sentence("%s", siteAt(branch.condition(), branch.location()).name("block")), many(*branch.Splits, "time"))
	}
	return []finding{f}
}

// culprit returns the block that splits waves and is nearest before the one with the most idle
// lanes, or else the nearest after it, as at the end of a loop. It is nil if none splits any.
func culprit(blocks []listedBlock) *listedBlock {
	emptiest := 0
	for i := range blocks {
		if idle(&blocks[i].Block) > idle(&blocks[emptiest].Block) {
			emptiest = i
		}
	}
	var found *listedBlock
	for i := range blocks {
		if splits(&blocks[i].Block) > 0 && (i <= emptiest || found == nil) {
			found = &blocks[i]
		}
	}
	return found
}

// condition returns the line of the block's last comparison, or else its last line. The branch
// itself often has the line of whatever was inlined before it.
func (b *listedBlock) condition() (last spot) {
	for _, inst := range slices.Backward(b.code) {
		if inst.Line > 0 && strings.HasPrefix(inst.text, "v_cmp") {
			return inst.spot
		}
		last = cmp.Or(last, inst.spot)
	}
	return last
}

func resources(k *results.Kernel) (found []finding) {
	note := func(topic, advice, format string, args ...any) {
		found = append(found, finding{Level: "note", Topic: topic, Text: sentence(format, args...), Advice: advice, weight: 0.5})
	}
	if c := k.Cost; c != nil && c.Scratch.Before > 0 {
		note("scratch", "Spilled registers, calls and private arrays with a variable index go there, and it is as slow as global memory.",
			"each lane keeps %s in scratch memory.", many(uint64(c.Scratch.Before), "byte"))
	}
	if c := k.Cost; c != nil && c.Occupancy.Before > 0 && c.Occupancy.Before <= fewWaves {
		note("occupancy", "That leaves little to hide the wait for memory. Fewer registers or less LDS make room for more.",
			"a SIMD holds only %s of this kernel, which has %d VGPRs.", Count(uint64(c.Occupancy.Before), "wave"), c.VGPRs.Before)
	}
	if k.Dispatches >= manyDispatches && k.Waves/k.Dispatches < smallDispatch {
		note("small launches", "So few waves leave most of a GPU idle. Batch the work into fewer, larger launches.",
			"the kernel is launched %s, with a mean of %s waves.", many(k.Dispatches, "time"), rounded(fraction(k.Waves, k.Dispatches)))
	}
	return found
}

func imbalance(b *balance) []finding {
	if b == nil || b.Total.Imbalance() < uneven {
		return nil
	}
	f := finding{Level: "waste", Topic: "imbalance", Link: "#ranks", weight: 1 - 1/b.Total.Imbalance(),
		Text: fmt.Sprintf("Rank %d has %.2f times the mean rank's %ss, so the others may wait for it.", b.Total.Busiest, b.Total.Imbalance(), b.Unit)}
	if len(b.Kernels) > 0 {
		f.Advice = fmt.Sprintf("The kernel that is shared least evenly is %s.", names.Short(b.Kernels[0].Kernel, functionWidth))
	}
	return []finding{f}
}
