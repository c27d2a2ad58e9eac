// Package doctor finds out what will work on a machine, and how to mend the rest.
package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/cc"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/internal/vgpu/shim"
	"github.com/wavegraft/wavegraft/target"
)

// State is the verdict of a check.
type State string

// The states. Only Broken stops `wavegraft run`.
const (
	OK     State = "ok"
	Absent State = "absent"
	Broken State = "PROBLEM"
)

// Finding is the outcome of one check. Unless all is well, Detail says what to do.
type Finding struct {
	Subject string
	State   State
	Detail  string
}

// Examine checks everything that `wavegraft run` needs.
func Examine(machine system.Machine, version string) []Finding {
	return []Finding{
		{"wavegraft", OK, version + " on Linux " + kernelRelease()},
		compiler(),
		temporaryFolder(),
		library("HSA runtime", machine.Runtime(), Broken),
		library("HIP runtime", machine.Library("libamdhip64.so.*"), Absent),
		realGPU(machine),
		virtualGPU(machine.Runtime()),
		hipCompiler(),
	}
}

// Healthy reports whether programs can be run.
func Healthy(findings []Finding) bool {
	return !slices.ContainsFunc(findings, func(f Finding) bool { return f.State == Broken })
}

// Write prints the findings as a table, and what follows from them.
func Write(w io.Writer, findings []Finding) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range findings {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", f.State, f.Subject, names.Safe(strings.Join(strings.Fields(f.Detail), " ")))
	}
	verdict := "'wavegraft run' will work, and so will the commands that read and rewrite files."
	if !Healthy(findings) {
		verdict = "'wavegraft run' will not work until each PROBLEM is mended. Reading and rewriting files needs none of this."
	}
	_, _ = fmt.Fprintf(table, "\n%s\n", verdict)
	return table.Flush()
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad address
	return unix.ByteSliceToString(name.Release[:])
}

// compiler builds what a run would build, since a compiler can be there and lack its headers.
func compiler() Finding {
	const subject = "C compiler"
	path, missing := cc.Compiler()
	_, err := agent.Build()
	if err == nil {
		_, err = cc.Library("shim", shim.Source)
	}
	switch {
	case err != nil:
		return Finding{subject, Broken, cmp.Or(missing, err).Error()}
	case missing != nil:
		return Finding{subject, Absent, fmt.Sprintf("what it built earlier serves until wavegraft is upgraded; %v", missing)}
	}
	return Finding{subject, OK, path}
}

func temporaryFolder() Finding {
	const subject = "temporary folder"
	dir, err := os.MkdirTemp("", "wavegraft-")
	if err == nil {
		err = os.Remove(dir)
	}
	if err != nil {
		return Finding{subject, Broken, err.Error() + "; set TMPDIR to a folder that you can write to"}
	}
	return Finding{subject, OK, os.TempDir()}
}

func library(subject, path string, ifMissing State) Finding {
	if path == "" {
		return Finding{subject, ifMissing, "not found: " + system.InstallRuntime}
	}
	if advice := system.Inspect(path, nil).MissingAdvice(); advice != "" {
		return Finding{subject, ifMissing, path + ": " + advice}
	}
	if file, err := filepath.EvalSymlinks(path); err == nil {
		path = file // its name has the version
	}
	return Finding{subject, OK, path}
}

func realGPU(machine system.Machine) Finding {
	const subject = "real GPU"
	gpus, err := machine.GPUs()
	if errors.Is(err, system.ErrNoGPU) {
		return Finding{subject, Absent, "none; programs will run on a virtual one"}
	}
	if err != nil {
		return Finding{subject, Absent, err.Error()}
	}
	found := make([]string, len(gpus))
	for i, gpu := range gpus {
		found[i] = cmp.Or(gpu.String(), "one that wavegraft does not know")
	}
	return Finding{subject, OK, strings.Join(found, ", ")}
}

func virtualGPU(runtime string) Finding {
	const subject = "virtual GPU"
	if runtime == "" {
		return Finding{subject, Absent, "given a runtime, it can be " + system.List(vgpu.Targets())}
	}
	served, err := vgpu.RuntimeTargets(runtime)
	if err != nil {
		return Finding{subject, Broken, err.Error() + "; " + system.InstallRuntime}
	}
	detail := system.List(served)
	if newer := slices.DeleteFunc(vgpu.Targets(), func(p *target.Processor) bool { return slices.Contains(served, p) }); len(newer) > 0 {
		detail += "; with a newer ROCm also " + system.List(newer)
	}
	return Finding{subject, OK, detail}
}

func hipCompiler() Finding {
	const subject = "hipcc"
	path, err := exec.LookPath("hipcc")
	if err != nil {
		return Finding{subject, Absent, "only needed to compile HIP, and for probes a clang will do: sudo apt install hipcc"}
	}
	return Finding{subject, OK, path}
}
