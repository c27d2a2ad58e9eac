// Package judge asks LLVM 22's AMDGPU back end whether a code object is legal on real hardware. It is
// for tests, and shares no code with the rewriter, the verifier or the emulator.
//
// The program in lift/ turns each function back into machine IR, runs LLVM's hazard and wait-count
// passes on it, and reports all that they add. docs/verify.md says what it cannot see.
package judge

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// Verdict is what the judge says of one code object.
type Verdict struct {
	Instructions int // that were judged
	Hazards      int // missing wait states and illegal code
	Waits        int // missing waits on counters
	Skipped      int // functions and runs of executable bytes that were not judged
	Output       string
}

// Clean reports whether there was code, all of it was judged, and nothing was found.
func (v Verdict) Clean() bool { return v.Instructions > 0 && v.Hazards+v.Waits+v.Skipped == 0 }

// Finding is one hazard or wait of a Verdict.
type Finding struct {
	Wait        bool // otherwise a hazard
	Function    string
	Address     uint64
	Instruction string
	Message     string
}

var findingLine = regexp.MustCompile("(?m)^(hazard|wait) (\\S+) (0x[0-9a-f]+): `([^`]*)` (.*)$")

// Findings lists the hazards and waits, function by function.
func (v Verdict) Findings() []Finding {
	var all []Finding
	for _, m := range findingLine.FindAllStringSubmatch(v.Output, -1) {
		address, _ := strconv.ParseUint(m[3], 0, 64) // the pattern admits only hexadecimal digits
		all = append(all, Finding{m[1] == "wait", m[2], address, m[4], m[5]})
	}
	return all
}

// Check judges one code object, at about 200,000 instructions a second. Verdicts are cached by content.
// It fails the test if image is no code object.
func Check(t testing.TB, image []byte) Verdict {
	t.Helper()
	return check(t, image)
}

// CheckWithout is like Check, but saves the time for the functions whose names end in suffix. Code
// that only they reach must have a symbol of its own.
func CheckWithout(t testing.TB, image []byte, suffix string) Verdict {
	t.Helper()
	var others []string // POSIX patterns cannot negate, so each place at which a name may differ is listed
	for i := range suffix {
		others = append(others, fmt.Sprintf("(^|[^%c])%s$", suffix[i], regexp.QuoteMeta(suffix[i+1:])))
	}
	return check(t, image, strings.Join(others, "|"))
}

func check(t testing.TB, image []byte, args ...string) Verdict {
	t.Helper()
	lift := lifter(t)
	key := append([]string{lift, fmt.Sprintf("%x", sha256.Sum256(image))}, args...)
	dir := testkit.Cached(t, "verdict", key, func(dir string) error {
		output, err := run(lift, image, dir, args...)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "output"), output, 0o644)
	})
	output, err := os.ReadFile(filepath.Join(dir, "output"))
	if err != nil {
		t.Fatal(err)
	}
	v := Verdict{Output: string(output)}
	summary := v.Output[strings.LastIndex(strings.TrimSpace(v.Output), "\n")+1:]
	if _, err := fmt.Sscanf(summary, "%d instructions, %d hazards, %d waits, %d skipped",
		&v.Instructions, &v.Hazards, &v.Waits, &v.Skipped); err != nil {
		t.Fatalf("the judge's summary %q: %v", summary, err)
	}
	return v
}

// WantClean marks the test as failed unless the judge finds nothing in image and skips nothing.
func WantClean(t testing.TB, image []byte) {
	t.Helper()
	Check(t, image).WantClean(t)
}

// WantClean marks the test as failed unless v is Clean.
func (v Verdict) WantClean(t testing.TB) {
	t.Helper()
	if v.Clean() {
		return
	}
	const shown = 20
	lines := strings.Split(strings.TrimSpace(v.Output), "\n")
	if len(lines) > shown+1 {
		lines = append(lines[:shown], "...", lines[len(lines)-1])
	}
	t.Errorf("the judge objects:\n%s", strings.Join(lines, "\n"))
}

// run has the lifter judge image, by way of a file in dir that it removes again.
func run(lift string, image []byte, dir string, args ...string) ([]byte, error) {
	path := filepath.Join(dir, "image")
	if err := os.WriteFile(path, image, 0o644); err != nil {
		return nil, err
	}
	output, err := exec.Command(lift, append([]string{path}, args...)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		const foundHazards = 1
		if err = nil; exit.ExitCode() != foundHazards {
			err = fmt.Errorf("%w: %s", exit, exit.Stderr)
		}
	}
	return output, errors.Join(err, os.Remove(path))
}
