package tool

import (
	"errors"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/rewrite"
)

// Member is one tool's share in an instrumented kernel.
type Member struct {
	Tool Tool
	Name string // the tool's, when the kernel was instrumented
	// Library holds the functions that its code calls, or is nil.
	Library    *codeobj.Object
	Annotation []byte
}

func (k *Kernel) member() *Member { return &k.members[len(k.members)-1] }

// Context returns where the tool's inserted code finds the dispatch's parameters and the way to the host.
func (k *Kernel) Context() rewrite.Context {
	k.needsContext = true
	return k.Plan.Context(len(k.members) - 1)
}

// Call inserts a call of a compiled function. All that one tool calls must lie in one library.
func (k *Kernel) Call(site rewrite.Site, call rewrite.Call) {
	m := k.member()
	if m.Library != nil && m.Library != call.Function.Library {
		k.err = errors.New("it calls functions of two libraries")
	}
	m.Library, k.needsContext = call.Function.Library, true
	k.Plan.Call(site, len(k.members)-1, call)
}

// Annotate keeps data for the kernel's dispatches, also through a file that is instrumented ahead of time.
func (k *Kernel) Annotate(data []byte) { k.member().Annotation = data }

// Members returns the tools that the kernel is instrumented with, in the order of their contexts.
func (g *Grafted) Members() []Member { return g.legend.members }

// NeedsContext reports whether each dispatch must bring contexts for the tools.
func (g *Grafted) NeedsContext() bool { return g.legend.Context }
