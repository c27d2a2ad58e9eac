package judge

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// A Case is a faulty kernel and its corrected twin in one text: lines that start with "-" are only in
// the first, lines that start with "+" only in the second.
type Case struct {
	Name    string
	Targets string // separated by spaces, each as Kernel takes it
	Finding string // a pattern for a line of the judge's output on the faulty kernel
	Text    string
}

var (
	faultyLine    = regexp.MustCompile(`(?m)^-(.*)$`)
	correctedLine = regexp.MustCompile(`(?m)^\+(.*)$`)
)

// Faulty returns the body of the kernel that has the fault.
func (c Case) Faulty() string {
	return faultyLine.ReplaceAllString(correctedLine.ReplaceAllString(c.Text, ""), "$1")
}

// Corrected returns the body of the kernel that has none.
func (c Case) Corrected() string {
	return correctedLine.ReplaceAllString(faultyLine.ReplaceAllString(c.Text, ""), "$1")
}

// Kernel assembles body as a kernel k with 16 VGPRs and 32 SGPRs. What follows the label "outside" is
// placed after the kernel's symbol. The target is an id, with xnack off unless it says otherwise, and
// with "/64" appended for wave64 on RDNA.
func Kernel(t testing.TB, target, body string) []byte {
	t.Helper()
	id, wave64 := strings.CutSuffix(target, "/64")
	var directive string
	var flags []string
	switch {
	case wave64:
		directive, flags = ".amdhsa_wavefront_size32 0", []string{"-mwavefrontsize64"}
	case strings.HasPrefix(id, "gfx1"):
		directive = ".amdhsa_wavefront_size32 1"
	case !strings.HasPrefix(id, "gfx908"):
		directive = ".amdhsa_accum_offset 8"
	}
	if strings.HasPrefix(id, "gfx9") && !strings.Contains(id, "xnack") {
		id += ":xnack-"
	}
	inside, outside, found := strings.Cut(body, "\noutside:")
	if found {
		outside = "outside:" + outside
	}
	return testkit.Assemble(t, id, fmt.Sprintf(kernelSource, inside, outside, directive), flags...)
}

const kernelSource = `.text
.globl k
.protected k
.p2align 8
.type k,@function
k:
%s
s_endpgm
.size k, .-k
%s
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_next_free_vgpr 16
.amdhsa_next_free_sgpr 32
%s
.end_amdhsa_kernel
`
