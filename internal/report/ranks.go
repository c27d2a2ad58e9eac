package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// balance says how evenly the ranks of a job shared the work. Ranks that are incomplete would pass
// for idle ones, and are left out.
type balance struct {
	Unit    string // instruction, or wave where no tool counted those
	Ranks   int
	Total   spread
	Kernels []spread // the uneven ones, by what the busiest rank did beyond the mean
}

// spread is an amount of work over the ranks.
type spread struct {
	Kernel           string
	Least, Most, Sum uint64
	Busiest          int
	ranks            int
}

func (s *spread) add(rank int, amount uint64) {
	if s.ranks == 0 || amount > s.Most {
		s.Most, s.Busiest = amount, rank
	}
	if s.ranks == 0 || amount < s.Least {
		s.Least = amount
	}
	s.Sum += amount
	s.ranks++
}

func (s *spread) mean() float64 { return float64(s.Sum) / float64(s.ranks) }

// Imbalance is the busiest rank's work over the mean: 1 is even.
func (s *spread) Imbalance() float64 {
	if s.Sum == 0 {
		return 1
	}
	return float64(s.Most) / s.mean()
}

// measure chooses what stands for work in these results.
func measure(r *results.Results) (unit string, of func(results.Work) uint64) {
	if r.Work().Instructions > 0 {
		return "instruction", func(w results.Work) uint64 { return w.Instructions }
	}
	return "wave", func(w results.Work) uint64 { return w.Waves }
}

// balanceOf returns nil unless two ranks can be compared.
func balanceOf(s *results.Stored) *balance {
	unit, amount := measure(s.Results)
	b := &balance{Unit: unit}
	parts := make(map[int][]results.Part)
	for _, part := range s.Parts {
		parts[part.Rank] = append(parts[part.Rank], part)
	}
	kernels := make([]spread, len(s.Kernels))
	for _, rank := range s.Ranks {
		if !rank.Complete {
			continue
		}
		b.Ranks++
		b.Total.add(rank.Rank, amount(rank.Work))
		for i := range kernels {
			var work results.Work
			kernels[i].Kernel = s.Kernels[i].Name
			for _, part := range parts[rank.Rank] {
				work.Add(part.Kernels[kernels[i].Kernel])
			}
			kernels[i].add(rank.Rank, amount(work))
		}
	}
	if b.Ranks < 2 {
		return nil
	}
	b.Kernels = slices.DeleteFunc(kernels, func(k spread) bool { return k.Least == k.Most })
	slices.SortStableFunc(b.Kernels, func(a, b spread) int { return cmp.Compare(float64(b.Most)-b.mean(), float64(a.Most)-a.mean()) })
	return b
}

// rankText writes each rank's totals, and the kernels that make them uneven.
func rankText(w io.Writer, s *results.Stored, top int) error {
	if len(s.Ranks) < 2 {
		return nil
	}
	p := &page{top: top}
	_, amount := measure(s.Results)
	ranks := slices.Clone(s.Ranks)
	if p.line("\n%s", Count(uint64(len(ranks)), "rank")); top > 0 && len(ranks) > top {
		p.line("%sthe busiest %d:", indent, top)
		slices.SortStableFunc(ranks, func(a, b results.Rank) int { return cmp.Compare(amount(b.Work), amount(a.Work)) })
	}
	rows, all := [][]string{{"rank", "share", "dispatches", "waves", "instructions", "host"}}, amount(s.Work())
	for _, r := range topOf(p, ranks) {
		host := names.Safe(cmp.Or(r.Host, "?"))
		if !r.Complete {
			host += " (incomplete)"
		}
		rows = append(rows, []string{fmt.Sprint(r.Rank), percent(amount(r.Work), all), fmt.Sprint(r.Dispatches), fmt.Sprint(r.Waves), fmt.Sprint(r.Instructions), host})
	}
	p.table(rows)
	if b := balanceOf(s); b != nil {
		p.balance(b)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) balance(b *balance) {
	p.line("%simbalance: %.2f (the %ss of the busiest rank, %d, over the mean of %d complete ranks)",
		indent, b.Total.Imbalance(), b.Unit, b.Total.Busiest, b.Ranks)
	if len(b.Kernels) == 0 {
		return
	}
	rows := [][]string{{"imbalance", "least", "most", "in rank", "kernel"}}
	for _, k := range topOf(p, b.Kernels) {
		rows = append(rows, []string{fmt.Sprintf("%.2f", k.Imbalance()), fmt.Sprint(k.Least), fmt.Sprint(k.Most), fmt.Sprint(k.Busiest), names.Short(k.Kernel, nameWidth)})
	}
	p.table(rows)
}
