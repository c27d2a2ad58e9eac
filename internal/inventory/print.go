package inventory

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/wavegraft/wavegraft/internal/names"
)

// Printer writes objects as they come, as a table or as one JSON array.
type Printer struct {
	out     *bufio.Writer
	asJSON  bool
	printed int
	failure error
}

// NewPrinter returns a Printer that must be closed.
func NewPrinter(out io.Writer, asJSON bool) *Printer {
	return &Printer{out: bufio.NewWriterSize(out, 64<<10), asJSON: asJSON}
}

// Print writes one object.
func (p *Printer) Print(o Object) {
	if p.asJSON {
		p.printJSON(o)
	} else {
		p.printRow(o)
	}
	p.printed++
}

// Close ends the output, and returns the first error in writing it.
func (p *Printer) Close() error {
	switch {
	case p.failure != nil:
		return p.failure
	case p.asJSON && p.printed == 0:
		fmt.Fprintln(p.out, "[]")
	case p.asJSON:
		fmt.Fprintln(p.out, "]")
	}
	return p.out.Flush()
}

func (p *Printer) printJSON(o Object) {
	if p.printed == 0 {
		fmt.Fprint(p.out, "[")
	} else {
		fmt.Fprint(p.out, ",")
	}
	encoder := json.NewEncoder(p.out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(o); err != nil && p.failure == nil {
		p.failure = err
	}
}

const (
	objectRow = "%5v  %-24s %-8s %10v  %s\n"
	kernelRow = "       %5v %5v %5v %6v %7v %7v %9v  %s\n"
)

func (p *Printer) printRow(o Object) {
	if p.printed > 0 && o.Kernels != nil {
		fmt.Fprintln(p.out)
	} else if p.printed == 0 {
		fmt.Fprintf(p.out, objectRow, "INDEX", "TARGET", "KIND", "SIZE", "FILE")
	}
	fmt.Fprintf(p.out, objectRow, o.Index, names.Safe(o.Target), o.Kind, o.Size, names.Safe(Place(o.File, o.Member)))
	if len(o.Kernels) > 0 {
		fmt.Fprintf(p.out, kernelRow, "VGPRS", "AGPRS", "SGPRS", "LDS", "SCRATCH", "SPILLS", "OCCUPANCY", "KERNEL")
	}
	for _, k := range o.Kernels {
		p.printKernel(k)
	}
}

func (p *Printer) printKernel(k Kernel) {
	detail := func(text string) { fmt.Fprintf(p.out, kernelRow, "", "", "", "", "", "", "", "  "+names.Safe(text)) }
	if r := k.Resources; r == nil {
		fmt.Fprintf(p.out, kernelRow, "-", "-", "-", "-", "-", "-", "-", names.Safe(k.Demangled))
	} else {
		scratch := fmt.Sprint(r.Scratch)
		if r.DynamicStack {
			scratch += "+"
		}
		spills := fmt.Sprintf("%dv %ds", r.VGPRSpills, r.SGPRSpills)
		fmt.Fprintf(p.out, kernelRow, r.VGPRs, r.AGPRs, r.SGPRs, r.LDS, scratch, spills, r.Occupancy, names.Safe(k.Demangled))
		if len(r.Args) > 0 {
			detail("arguments: " + formatArgs(r.Args))
		}
	}
	if k.Stub != nil {
		detail(strings.TrimSpace(fmt.Sprintf("host stub: %#x %s", k.Stub.Address, names.Demangle(k.Stub.Name))))
	}
}

func formatArgs(args []Arg) string {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = strings.TrimSpace(fmt.Sprintf("%s %s[%d]", arg.Name, arg.Kind, arg.Size))
	}
	return strings.Join(texts, ", ")
}
