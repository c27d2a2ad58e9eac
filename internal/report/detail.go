package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

const (
	contextLines = 3  // shown around each line that has code
	bridgedLines = 20 // a gap up to this long is shown too
	lineWidth    = 400
)

// detail is what the page's script gets of one kernel. Instructions are numbered through all blocks.
type detail struct {
	Name     string           `json:"name"`
	Facts    [][2]string      `json:"facts"`
	Findings []finding        `json:"findings"`
	Counted  bool             `json:"counted"`
	Files    []excerpt        `json:"files"`
	Blocks   []blockDetail    `json:"blocks"`
	Marks    []mark           `json:"marks"`
	Accesses []accessDetail   `json:"accesses"`
	Traffic  [][]string       `json:"traffic"`
	Opcodes  []results.Opcode `json:"opcodes"`

	number     int
	starts     []location // of each instruction, in order
	errorLinks []string
}

// excerpt is the part of a source file that a kernel comes from.
type excerpt struct {
	Path    string   `json:"path"`
	Found   bool     `json:"found"`
	Numbers []int    `json:"numbers"`
	Lines   []string `json:"lines"`

	file string
	used map[int]bool
}

type blockDetail struct {
	Function   string      `json:"function,omitempty"` // given where a new one starts
	Size       int         `json:"size"`
	Executions uint64      `json:"executions"`
	Lanes      int         `json:"lanes,omitempty"`
	Active     *uint64     `json:"active,omitempty"`
	Splits     uint64      `json:"splits,omitempty"`
	Edges      [][2]uint64 `json:"edges,omitempty"` // a block's index and the count
	Callee     *int        `json:"callee,omitempty"`
	Address    uint64      `json:"address"`
	Offsets    []uint64    `json:"offsets"` // of each instruction from the one before
	Texts      []string    `json:"texts"`
	Files      []int       `json:"files"`
	Lines      []int       `json:"lines"`
}

// mark is a label beside an instruction and its source line.
type mark struct {
	Instruction int    `json:"instruction"` // -1 if it is not known
	File        int    `json:"file"`
	Line        int    `json:"line"`
	Level       string `json:"level"`
	Text        string `json:"text"`
}

// newDetail also fills in what the kernel's row shows.
func newDetail(number int, row *kernelRow, blocks []listedBlock, errors []results.Error, sources *sourceFinder) *detail {
	k := row.Kernel
	d := &detail{Name: names.Safe(names.Demangle(k.Name)), Facts: facts(k), Counted: len(k.Blocks) > 0, Opcodes: k.Opcodes, number: number}
	d.addBlocks(k, blocks)
	d.addAccesses(row)
	for _, e := range errors {
		d.addMark(spot{e.File, e.Line}, location{address: e.Address}, "error", names.Safe(e.Kind))
		d.errorLinks = append(d.errorLinks, d.link(errorFinding(e).at))
	}
	d.Findings = examine(k, blocks, errors)
	for i := range d.Findings {
		f := &d.Findings[i]
		f.Link = d.link(f.at)
		if worth := f.Level == "error" || f.Level == "waste" && (f.ofMemory || row.Share >= minorShare/4); worth &&
			!slices.ContainsFunc(row.Flags, func(flag finding) bool { return flag.Topic == f.Topic }) {
			row.Flags = append(row.Flags, *f)
		}
	}
	row.findings, row.Lanes = d.Findings, laneUseOf(k).active()
	words := []string{names.Safe(k.Name), d.Name}
	for i := range d.Files {
		d.Files[i].cut(sources.lines(d.Files[i].file))
		words = append(words, d.Files[i].Path)
	}
	row.Words = strings.Join(words, " ")
	return d
}

func facts(k *results.Kernel) [][2]string {
	list := [][2]string{{noun(k.Dispatches, "dispatch"), grouped(k.Dispatches)}, {noun(k.Waves, "wave"), grouped(k.Waves)}}
	if k.Dispatches == 0 {
		list = [][2]string{{"dispatch finished", "no"}}
	}
	if k.Instructions > 0 {
		list = append(list, [2]string{noun(k.Instructions, "instruction"), grouped(k.Instructions)}, [2]string{"per wave", grouped(k.Instructions / max(k.Waves, 1))})
	}
	if share := laneUseOf(k).active(); share != "" {
		list = append(list, [2]string{"lanes active", share})
	}
	if c := k.Cost; c != nil {
		list = append(list, [][2]string{{"VGPRs", fmt.Sprint(c.VGPRs.Before)}, {"SGPRs", fmt.Sprint(c.SGPRs.Before)},
			{"scratch bytes", fmt.Sprint(c.Scratch.Before)}, {"waves per SIMD", fmt.Sprint(c.Occupancy.Before)}}...)
	}
	if k.UncountedCalls > 0 {
		list = append(list, [2]string{"calls not counted", grouped(k.UncountedCalls)})
	}
	return list
}

func (d *detail) addBlocks(k *results.Kernel, blocks []listedBlock) {
	index := make(map[location]int, len(blocks))
	for i := range blocks {
		index[blocks[i].location()] = i
	}
	for i, b := range blocks {
		block := blockDetail{Address: b.Address, Size: b.Instructions, Executions: b.Executions, Lanes: b.Lanes, Active: b.ActiveLanes, Splits: splits(&b.Block)}
		if i == 0 || b.Function != blocks[i-1].Function || b.CodeObject != blocks[i-1].CodeObject {
			block.Function = names.Short(cmp.Or(b.Function, k.Name), nameWidth)
			if len(k.CodeObjects) > 1 {
				block.Function += " in code object " + names.Safe(b.CodeObject)
			}
		}
		for _, edge := range b.Edges {
			if to, known := index[location{b.CodeObject, edge.To}]; known {
				block.Edges = append(block.Edges, [2]uint64{uint64(to), edge.Count})
			}
		}
		if callee, known := index[location{b.CodeObject, b.callee}]; known && b.callee != 0 {
			block.Callee = &callee
		}
		last := b.Address
		for _, inst := range b.code {
			d.starts = append(d.starts, location{b.CodeObject, inst.address})
			block.Offsets, block.Texts, last = append(block.Offsets, inst.address-last), append(block.Texts, inst.text), inst.address
			block.Files, block.Lines = append(block.Files, d.use(inst.spot)), append(block.Lines, inst.Line)
		}
		d.Blocks = append(d.Blocks, block)
	}
}

// use has a line shown, and returns the index of its file.
func (d *detail) use(s spot) int {
	if s.Line <= 0 {
		return 0
	}
	i := slices.IndexFunc(d.Files, func(e excerpt) bool { return e.file == s.File })
	if i < 0 {
		i = len(d.Files)
		d.Files = append(d.Files, excerpt{Path: names.Safe(s.File), file: s.File, used: make(map[int]bool)})
	}
	d.Files[i].used[s.Line] = true
	return i
}

// instructionAt returns the number of the instruction at l, or -1. A location that names no code
// object is looked for in the first.
func (d *detail) instructionAt(l location) int {
	if len(d.starts) == 0 || l.address == 0 {
		return -1
	}
	l.object = cmp.Or(l.object, d.starts[0].object)
	return sort.Search(len(d.starts), func(i int) bool { return d.starts[i].compare(l) > 0 }) - 1
}

func (d *detail) addMark(s spot, l location, level, text string) {
	d.Marks = append(d.Marks, mark{d.instructionAt(l), d.use(s), s.Line, level, text})
}

// link returns the fragment at which the script shows a site.
func (d *detail) link(s site) string {
	if s.Line > 0 {
		return fmt.Sprintf("#k%d-f%d-l%d", d.number, d.use(s.spot), s.Line)
	}
	if i := d.instructionAt(s.location); i >= 0 {
		return fmt.Sprintf("#k%d-i%d", d.number, i)
	}
	return fmt.Sprintf("#k%d", d.number)
}

// cut takes from a file's lines those that are used, and their surroundings.
func (e *excerpt) cut(lines []string) {
	e.Found = lines != nil
	add := func(from, to int) {
		for n := max(from, 1); n <= min(to, len(lines)); n++ {
			text := []rune(lines[n-1])
			shown := strings.ReplaceAll(strings.TrimRight(string(text[:min(len(text), lineWidth)]), " \t\f"), "\t", "    ")
			e.Numbers, e.Lines = append(e.Numbers, n), append(e.Lines, names.Safe(shown))
		}
	}
	last := 0
	for _, n := range slices.Sorted(maps.Keys(e.used)) {
		if last > 0 && n-last <= bridgedLines+2*contextLines {
			add(last+1, n)
		} else {
			if last > 0 {
				add(last+1, last+contextLines)
			}
			add(n-contextLines, n)
		}
		if n > len(lines) {
			e.Numbers, e.Lines = append(e.Numbers, n), append(e.Lines, "")
		}
		last = n
	}
	add(last+1, last+contextLines)
}
