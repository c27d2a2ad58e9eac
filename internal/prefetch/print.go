package prefetch

import (
	"fmt"
	"io"

	"github.com/wavegraft/wavegraft/internal/names"
)

// Print writes one row for each site to out, with tabs between the columns, and the warnings and
// a summary to messages.
func (r *Report) Print(out, messages io.Writer, dryRun bool) {
	counts := make(map[Result]int)
	for i, s := range r.Sites {
		if i == 0 {
			fmt.Fprintln(out, "function\tline\taddress\tresult\toffset\tlength\tfile")
		}
		operands := "\t"
		if counts[s.Result]++; s.Result == Patched {
			operands = fmt.Sprintf("%d\t%d", s.Offset, s.Length)
		}
		fmt.Fprintf(out, "%s\t%d\t%#x\t%s\t%s\t%s\n", names.Safe(s.Function), s.Line, s.Address, s.Result, operands, names.Safe(s.File))
	}
	for _, s := range r.Sites {
		if s.Warning != "" {
			fmt.Fprintf(messages, "%s:%d: warning: %s\n", names.Safe(s.File), s.Line, s.Warning)
		}
	}
	for _, note := range r.Notes {
		fmt.Fprintln(messages, "warning:", names.Safe(note))
	}
	verb := "changed"
	if dryRun {
		verb = "that would change"
	}
	if len(r.Sites) == 0 {
		fmt.Fprintln(messages, "no marked prefetch was found; nothing to patch")
		return
	}
	fmt.Fprintf(messages, "sites: %d patched, %d nop, %d unchanged; files %s: %d\n", counts[Patched], counts[Nop], counts[Unchanged], verb, len(r.Changed))
}

// String describes the prefetch on one line.
func (p Prefetch) String() string {
	covers := "its address is in registers"
	if p.Lines > 0 {
		covers = fmt.Sprintf("lines %#x-%#x (%d)", p.Start, p.End, p.Lines)
	}
	if p.Outside {
		covers += ", OUTSIDE its function"
	}
	return fmt.Sprintf("%#x  %-42s  %s  in %s", p.Address, p.Instruction, covers, names.Safe(names.Demangle(p.Function)))
}
