package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

const (
	bankBytes    = 4
	maxLaneBytes = 256 // more than any instruction moves
)

// accessDetail is the card of one memory access.
type accessDetail struct {
	Instruction int      `json:"instruction"`
	Title       string   `json:"title"`
	Mnemonic    string   `json:"mnemonic"`
	Level       string   `json:"level"`
	Verdict     string   `json:"verdict"`
	Text        string   `json:"text"`
	Link        string   `json:"link"`
	Picture     *picture `json:"picture"`
}

// picture is one wave's access, to be drawn against cache lines or against banks.
type picture struct {
	Wave      uint64 `json:"wave"`
	Lanes     int    `json:"lanes"`
	LineBytes int    `json:"lineBytes,omitempty"`
	Banks     int    `json:"banks,omitempty"`
	// Spans holds a lane, an offset from the first line or row of banks, and a length.
	Spans spans `json:"spans"`
}

type spans [][3]uint64

// MarshalJSON writes each span as its difference from the one before, which packs far better.
func (s spans) MarshalJSON() ([]byte, error) {
	differences := make([][3]int64, len(s))
	var last [3]uint64
	for i, span := range s {
		differences[i] = [3]int64{int64(span[0] - last[0]), int64(span[1] - last[1]), int64(span[2] - last[2])}
		last = span
	}
	return json.Marshal(differences)
}

func lineFactor(a *results.Access) float64 { return fraction(a.CacheLines, a.FewestCacheLines) }

func bankFactor(a *results.Access) float64 {
	return fraction(a.BankCycles, a.BankCycles-min(a.BankConflicts, a.BankCycles))
}

func accessSite(a *results.Access) site {
	return siteAt(spot{a.File, a.Line}, location{a.CodeObject, a.Address})
}

func kindOf(a *results.Access) string { return names.Safe(a.Space + " " + a.Kind) }

// apart says how the lanes' addresses usually lie.
func apart(a *results.Access) string {
	switch text := stride(a); text {
	case "-":
		return "one lane at a time"
	case "varies":
		return "lanes scattered"
	case "0":
		return "all lanes at one address"
	default:
		return "lanes " + strings.TrimPrefix(text, "-") + " bytes apart"
	}
}

// memoryTurns is the cache lines and LDS cycles that a kernel used.
func memoryTurns(k *results.Kernel) (turns uint64) {
	for i := range k.Accesses {
		turns += k.Accesses[i].CacheLines + k.Accesses[i].BankCycles
	}
	return turns
}

// accessFindings sums a line's wasteful instructions apart from its others: in a[b[i]], one load is
// as good as can be, and would hide what is wrong with the other.
func accessFindings(k *results.Kernel) (found []finding) {
	all, executions := memoryTurns(k), make(map[site]uint64)
	var bad results.Kernel
	for _, a := range k.Accesses {
		executions[accessSite(&a)] += a.Executions
		if max(lineFactor(&a), bankFactor(&a)) >= wasteful {
			bad.Accesses = append(bad.Accesses, a)
		}
	}
	for _, a := range bad.AccessesByLine() {
		f := finding{Level: "waste", at: accessSite(&a), weight: fraction(a.Waste(), all), ofMemory: true}
		if f.weight < minorShare {
			continue
		}
		subject := f.at.name("instruction")
		if a.Executions < executions[f.at] && a.Line > 0 {
			subject = fmt.Sprintf("a %s at %s", kindOf(&a), subject)
		}
		if lineFactor(&a) >= bankFactor(&a) {
			f.Topic, f.Text = "coalescing", sentence("%s touches %s times the cache lines that it needs.", subject, rounded(lineFactor(&a)))
		} else {
			f.Topic, f.Text = "bank conflicts", sentence("%s takes %s times the LDS cycles that it needs.", subject, rounded(bankFactor(&a)))
		}
		f.Advice = sentence("%s of %s, %s. %s", kindOf(&a), Count(uint64(a.LaneBytes), "byte"), apart(&a), remedy(&a))
		found = append(found, f)
	}
	return found
}

func remedy(a *results.Access) string {
	switch step := strings.TrimPrefix(stride(a), "-"); {
	case bankFactor(a) > lineFactor(a):
		return "Pad the array's rows, or swizzle the index, to spread lanes over the banks."
	case a.Space == "scratch":
		return "Scratch suits lanes that use the same index of a private array at once."
	case step == "varies":
		return "Sorting or grouping the indices brings them closer together."
	case step == "" || step == "0" || step == fmt.Sprint(a.LaneBytes):
		return "The bytes straddle lines or come in short runs: align the data, or lengthen the runs."
	}
	return "Give neighbouring threads neighbouring addresses, or go through LDS."
}

func (d *detail) addAccesses(row *kernelRow) {
	accesses := slices.DeleteFunc(slices.Clone(row.Accesses), func(a results.Access) bool { return a.Executions == 0 })
	slices.SortStableFunc(accesses, func(a, b results.Access) int {
		return cmp.Or(cmp.Compare(b.Waste(), a.Waste()), cmp.Compare(b.Bytes, a.Bytes))
	})
	var all results.Access
	for _, a := range accesses {
		all.CacheLines, all.FewestCacheLines = all.CacheLines+a.CacheLines, all.FewestCacheLines+a.FewestCacheLines
		d.addAccess(&a)
	}
	if all.CacheLines > 0 {
		row.Lines = rounded(lineFactor(&all)) + "×"
	}
	for _, t := range row.Traffic {
		name := names.Safe(t.Name)
		if t.Host {
			name += " (host memory)"
		}
		d.Traffic = append(d.Traffic, []string{name, grouped(t.Loaded), grouped(t.Stored), grouped(t.Atomic), grouped(t.Size)})
	}
}

func (d *detail) addAccess(a *results.Access) {
	at := location{a.CodeObject, a.Address}
	card := accessDetail{Instruction: d.instructionAt(at), Mnemonic: names.Safe(a.Mnemonic), Link: d.link(site{location: at}), Picture: pictureOf(a),
		Title: fmt.Sprintf("%#x", a.Address),
		Text:  fmt.Sprintf("%s of %s · %s · %s", kindOf(a), Count(uint64(a.LaneBytes), "byte"), apart(a), many(a.Executions, "time"))}
	if a.Line > 0 {
		card.Title = place(a.File, a.Line)
	}
	factor, unit, needed := lineFactor(a), "cache lines", a.FewestCacheLines
	if bankFactor(a) > factor {
		factor, unit, needed = bankFactor(a), "LDS cycles", a.BankCycles-min(a.BankConflicts, a.BankCycles)
	}
	card.Level, card.Verdict = "note", rounded(factor)+"× "+unit
	switch {
	case needed == 0:
		card.Verdict = ""
	case factor >= wasteful:
		card.Level = "waste"
		d.addMark(spot{a.File, a.Line}, at, card.Level, card.Verdict)
	case a.Waste() == 0:
		card.Level, card.Verdict = "good", "no waste"
	}
	d.Accesses = append(d.Accesses, card)
}

func pictureOf(a *results.Access) *picture {
	s := a.Sample
	if s == nil || s.Active == 0 || len(s.Addresses) > 64 || a.LaneBytes <= 0 || a.LaneBytes > maxLaneBytes {
		return nil
	}
	p := &picture{Wave: s.Wave, Lanes: len(s.Addresses)}
	space, size := a.Space, uint64(a.LaneBytes)
	for lane, address := range s.Addresses {
		if s.Active>>lane&1 == 0 {
			continue
		}
		if len(p.Spans) == 0 {
			space = spaceAt(a, address)
		}
		switch {
		case space != spaceAt(a, address): // of a flat access, one space is drawn
		case space == "scratch":
			p.addInterleaved(uint64(lane), uint64(uint32(address)), size)
		default:
			p.Spans = append(p.Spans, [3]uint64{uint64(lane), address, size})
		}
	}
	unit := a.LineBytes
	if p.LineBytes = unit; space == "shared" {
		p.LineBytes, p.Banks, unit = 0, a.Banks, a.Banks*bankBytes
	}
	if unit <= 0 || unit > 4096 || len(p.Spans) == 0 {
		return nil
	}
	first := uint64(math.MaxUint64)
	for _, span := range p.Spans {
		first = min(first, span[1]-span[1]%uint64(unit))
	}
	for i := range p.Spans {
		p.Spans[i][1] -= first
	}
	return p
}

// spaceAt tells where one lane's access goes. The windows through which flat addresses reach LDS
// and scratch lie above the 48 bits of global memory.
func spaceAt(a *results.Access, address uint64) string {
	switch {
	case a.Space != "flat" || address>>48 == 0:
		return a.Space
	case a.BankCycles > 0:
		return "shared"
	}
	return "scratch"
}

// addInterleaved adds private bytes, which lie in memory a dword of each lane after the other.
func (p *picture) addInterleaved(lane, offset, size uint64) {
	for end := offset + size; offset < end; offset += 4 - offset%4 {
		p.Spans = append(p.Spans, [3]uint64{lane, (offset/4*uint64(p.Lanes)+lane)*4 + offset%4, min(end-offset, 4-offset%4)})
	}
}
