package tool

import "github.com/wavegraft/wavegraft/rewrite"

type totalsRow struct {
	name  string
	first rewrite.Counter
	count int
}

type totalsEntry struct {
	Name  string `msgpack:"name"`
	Slot  int    `msgpack:"slot"` // the first
	Count int    `msgpack:"count"`
}

// Totals returns the first of n counters for what seldom happens, for Builder.AddIndexed.
// Counts.Totals gives them back by their name.
func (k *Kernel) Totals(name string, n int) rewrite.Counter {
	first := k.NewRareCounters(n)
	if n > 0 {
		k.rows = append(k.rows, totalsRow{name, first, n})
	}
	return first
}

// Totals returns what Kernel.Totals counted under a name, or nil.
func (c *Counts) Totals(name string) []uint64 { return c.rows[name] }
