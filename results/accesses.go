package results

import (
	"cmp"
	"slices"
)

// Site is one memory access of one instruction.
type Site struct {
	// Address is the instruction's, in the original code object.
	Address    uint64 `json:"address"`
	CodeObject string `json:"code_object,omitempty"`
	// Part tells apart the accesses that have one Address, such as the two of ds_read2.
	Part     int    `json:"part,omitempty"`
	Mnemonic string `json:"mnemonic,omitempty"`
	Function string `json:"function,omitempty"`
	File     string `json:"file"`
	Line     int    `json:"line"`
	Column   int    `json:"column"`
	// Space is global, shared, scratch, flat or constant, and Kind load, store or atomic.
	Space string `json:"space"`
	Kind  string `json:"kind"`
	// LaneBytes is how much each lane moves.
	LaneBytes int `json:"lane_bytes"`
}

// Compare orders sites by their place in the code.
func (s Site) Compare(other Site) int {
	return cmp.Or(cmp.Compare(s.CodeObject, other.CodeObject), cmp.Compare(s.Address, other.Address), cmp.Compare(s.Part, other.Part))
}

// Access sums what waves did at a site. Each figure is a sum over the executions.
type Access struct {
	Site
	// Executions counts one for each time a wave reached memory there with any lane.
	Executions uint64 `json:"executions"`
	Bytes      uint64 `json:"bytes"`

	// CacheLines counts the lines of LineBytes that an execution touched, and FewestCacheLines those
	// that its distinct bytes would fill.
	CacheLines       uint64 `json:"cache_lines,omitempty"`
	FewestCacheLines uint64 `json:"fewest_cache_lines,omitempty"`
	LineBytes        int    `json:"line_bytes,omitempty"`

	// BankCycles counts the turns that LDS took to serve an execution from its Banks, of 4 bytes each,
	// and BankConflicts those among them that lanes spent waiting for a bank.
	BankCycles    uint64 `json:"bank_cycles,omitempty"`
	BankConflicts uint64 `json:"bank_conflicts,omitempty"`
	Banks         int    `json:"banks,omitempty"`

	// Strides gives the usual distances between neighbouring lanes' addresses, commonest first.
	Strides []Stride `json:"strides,omitempty"`
	// Sample is the execution that wasted most.
	Sample *Sample `json:"sample,omitempty"`
}

// Stride counts the executions in which more than half of the neighbouring lanes lay so many bytes apart.
type Stride struct {
	Bytes      int64  `json:"bytes"`
	Executions uint64 `json:"executions"`
}

// MaxStrides is how many strides an Access keeps.
const MaxStrides = 4

// Sample is one wave's access.
type Sample struct {
	Wave uint64 `json:"wave"`
	// Active has a bit for each lane that reached memory. In JSON it is a string, as doubles have too few bits.
	Active uint64 `json:"active,string"`
	// Addresses has an entry for each lane of the wave. Those in shared and scratch space are offsets.
	Addresses []uint64 `json:"addresses"`
	Waste     uint64   `json:"waste"`
}

// Waste returns the cache lines and bank cycles that better addresses would save.
func (a *Access) Waste() uint64 {
	return a.CacheLines - min(a.FewestCacheLines, a.CacheLines) + a.BankConflicts
}

func (a *Access) add(other Access) {
	a.Executions += other.Executions
	a.Bytes += other.Bytes
	a.CacheLines += other.CacheLines
	a.FewestCacheLines += other.FewestCacheLines
	a.BankCycles += other.BankCycles
	a.BankConflicts += other.BankConflicts
	a.LineBytes, a.Banks = cmp.Or(a.LineBytes, other.LineBytes), cmp.Or(a.Banks, other.Banks)
	a.Strides = fold(slices.Concat(a.Strides, other.Strides), func(a, b Stride) int { return cmp.Compare(a.Bytes, b.Bytes) },
		func(sum *Stride, s Stride) { sum.Executions += s.Executions })
	slices.SortStableFunc(a.Strides, func(a, b Stride) int { return cmp.Compare(b.Executions, a.Executions) })
	a.Strides = a.Strides[:min(len(a.Strides), MaxStrides)]
	if a.Sample == nil || other.Sample != nil && other.Sample.Waste > a.Sample.Waste {
		a.Sample = other.Sample
	}
}

// AccessesByLine sums the accesses that have one source line, space and kind, and puts the most wasteful
// first. Each sum keeps the Site of its first instruction. Instructions with no line stay apart.
func (k *Kernel) AccessesByLine() []Access {
	lines := fold(k.Accesses, func(a, b Access) int {
		order := cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Space, b.Space), cmp.Compare(a.Kind, b.Kind))
		if a.Line == 0 {
			return cmp.Or(order, cmp.Compare(a.CodeObject, b.CodeObject), cmp.Compare(a.Address, b.Address))
		}
		return order
	}, (*Access).add)
	slices.SortStableFunc(lines, func(a, b Access) int { return cmp.Or(cmp.Compare(b.Waste(), a.Waste()), cmp.Compare(b.Bytes, a.Bytes)) })
	return lines
}

// Traffic is the bytes that a kernel's lanes moved in one buffer of global memory.
type Traffic struct {
	// Name is that of the argument that points there, or else says what the memory is.
	Name string `json:"name"`
	// Size is that of the allocation: the largest, if it differed between dispatches.
	Size   uint64 `json:"size,omitempty"`
	Host   bool   `json:"host,omitempty"`
	Loaded uint64 `json:"loaded"`
	Stored uint64 `json:"stored"`
	Atomic uint64 `json:"atomic"`
}

// Bytes returns the sum of all kinds of access.
func (t *Traffic) Bytes() uint64 { return t.Loaded + t.Stored + t.Atomic }

func (k *Kernel) normalizeAccesses() {
	if len(k.Accesses)+len(k.Traffic) == 0 {
		return
	}
	k.Accesses = fold(k.Accesses, func(a, b Access) int { return a.Compare(b.Site) }, (*Access).add)
	k.Traffic = fold(k.Traffic, func(a, b Traffic) int { return cmp.Compare(a.Name, b.Name) }, func(sum *Traffic, t Traffic) {
		*sum = Traffic{t.Name, max(sum.Size, t.Size), sum.Host || t.Host, sum.Loaded + t.Loaded, sum.Stored + t.Stored, sum.Atomic + t.Atomic}
	})
	slices.SortStableFunc(k.Traffic, func(a, b Traffic) int { return cmp.Compare(b.Bytes(), a.Bytes()) })
}
