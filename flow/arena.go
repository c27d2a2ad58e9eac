package flow

import (
	"slices"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
)

// Arena holds one graph at a time, which spares a caller that looks at many the cost of
// allocating each. The zero Arena is ready. It is not safe for concurrent use.
type Arena struct {
	insts          []Inst
	slab           []Block
	reached, preds []*Block
}

// Build is like the function Build, but finds no loops. The next call overwrites the graph.
func (a *Arena) Build(obj *codeobj.Object, kernel *codeobj.Kernel) (*Graph, error) {
	return buildKernel(obj, kernel, a)
}

// workspace is the memory that is needed only while a graph is built or analysed.
type workspace struct {
	runs                   []run
	leaders, queue, starts []uint64
	blocks, work           []*Block
	marks                  []bool
	loops                  loopFinder
	summaries              []summary
	decoder                decoder
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// emptied returns *store with no elements and room for n.
func emptied[T any](store *[]T, n int) []T {
	*store = slices.Grow((*store)[:0], n)
	return *store
}

// zeroed returns *store with n elements that are zero.
func zeroed[T any](store *[]T, n int) []T {
	*store = emptied(store, n)[:n]
	clear(*store)
	return *store
}
