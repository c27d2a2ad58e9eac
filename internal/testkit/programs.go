package testkit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A Program is one of the self-checking HIP programs in test/programs. It exits with 0 if the GPU agreed
// with the CPU, and its standard output is the same whenever the GPU computed the same bytes.
type Program struct {
	Name   string
	Source string
	// Library is "rocsparse", "rocrand" or "rocprim", or empty if the kernels are the program's own.
	Library string
}

// Prebuilt reports whether the program's kernels lie in one of Debian's libraries, which work with
// hipcc's runtime alone.
func (p Program) Prebuilt() bool { return p.Library == "rocsparse" || p.Library == "rocrand" }

// Programs lists the test programs. Those in test/programs whose names end in "_full" are left out unless
// Full is true.
func Programs(t testing.TB) []Program {
	t.Helper()
	sources, err := filepath.Glob(filepath.Join(Root(t), "test", "programs", "*.hip"))
	check(t, err)
	var programs []Program
	for _, source := range sources {
		if Full() || !strings.HasSuffix(stem(source), "_full") {
			programs = append(programs, ProgramNamed(t, stem(source)))
		}
	}
	return programs
}

// ProgramNamed returns the program whose source is test/programs/NAME.hip.
func ProgramNamed(t testing.TB, name string) Program {
	t.Helper()
	program := Program{Name: name, Source: filepath.Join(Root(t), "test", "programs", name+".hip")}
	if library, _, _ := strings.Cut(name, "_"); strings.HasPrefix(library, "roc") {
		program.Library = library
	}
	return program
}

// A Toolchain is a way to build a program.
type Toolchain struct {
	Compiler string // "hipcc", which is clang 15 with ROCm 5.2.3, or "clang22", with ROCm 6.3.3
	Target   string
	Level    string // "O0" or "O3"
}

// Plain is how a user of Debian builds for an MI100.
var Plain = Toolchain{"hipcc", "gfx908", "O3"}

func (c Toolchain) String() string { return c.Compiler + "-" + c.Target + "-" + c.Level }

// HasRuntime reports whether what c builds can run as a program. ROCm 6.3.3 does not know gfx950.
func (c Toolchain) HasRuntime() bool { return c.Target != "gfx950" }

// Toolchains lists Plain and, if Full is true, the other ways in which p is built.
func (p Program) Toolchains() []Toolchain {
	chains := []Toolchain{Plain}
	if !Full() {
		return chains
	}
	chains = append(chains, Toolchain{"hipcc", "gfx90a", "O3"}, Toolchain{"hipcc", "gfx1030", "O3"})
	if p.Prebuilt() || strings.HasSuffix(p.Name, "_full") && p.Library != "" {
		return chains
	}
	chains = append(chains, Toolchain{"hipcc", "gfx908", "O0"})
	for _, target := range []string{"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"} {
		chains = append(chains, Toolchain{"clang22", target, "O3"}, Toolchain{"clang22", target, "O0"})
	}
	if p.Name == "cooperative" {
		// The device libraries' barriers hold code for other GPUs, which only the optimiser removes.
		return slices.DeleteFunc(chains, func(c Toolchain) bool { return c.Level == "O0" })
	}
	return chains
}

// Build builds p with source lines, and with warnings as errors, and returns the command that runs it:
// the executable, then the file that it loads, if it has one in test/programs/loaded. Both hold GPU code,
// unless the program's kernels are Prebuilt.
func (p Program) Build(t testing.TB, c Toolchain) []string {
	t.Helper()
	var link []string
	if p.Prebuilt() {
		link = []string{"-l" + p.Library}
	}
	command := []string{c.build(t, p.Source, link...)}
	loaded := filepath.Join(filepath.Dir(p.Source), "loaded", filepath.Base(p.Source))
	if _, err := os.Stat(loaded); err == nil {
		command = append(command, c.build(t, loaded, loadedFlags[p.Name]...))
	}
	return command
}

var loadedFlags = map[string][]string{"module": {"--genco"}, "plugin": {"-shared", "-fPIC"}}

func (c Toolchain) build(t testing.TB, source string, extra ...string) string {
	t.Helper()
	flags := []string{"-std=c++17", "-" + c.Level, "-gline-tables-only", "-Wall", "-Wextra", "-Werror"}
	if !slices.Contains(extra, "--genco") {
		// The CPU's part is small, and optimising it takes longer than running it.
		flags = append(flags, "-Xarch_host", "-O0")
	}
	flags = append(flags, extra...)
	if c.Compiler == "hipcc" {
		return Hipcc(t, source, append(flags, "--offload-arch="+c.Target)...)
	}
	return Clang(t, source, c.Target, flags...)
}

// Example builds examples/NAME.hip for gfx908, with source lines, and returns the executable.
func Example(t testing.TB, name string) string {
	t.Helper()
	return Hipcc(t, filepath.Join(Root(t), "examples", name+".hip"), "-g", "-Wall", "-Wextra", "-Werror")
}
