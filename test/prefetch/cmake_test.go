// Package prefetch tests the prefetch command on a CMake project, as users run it.
package prefetch

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func run(t *testing.T, status int, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	// ROCm 6 cannot read the newer header that clang 22 writes by default.
	command.Env = append(os.Environ(), "COMPRESSED_BUNDLE_FORMAT_VERSION=2")
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want status %d\n%s", command, err, status, output)
	}
	return string(output)
}

func wantText(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("no %q in\n%s", part, text)
	}
}

// project is a configured copy of testdata/project.
type project struct {
	*testing.T
	source, build, app string
}

// configure names the second source file as it is told; "kernels" makes it a namesake of the first.
func configure(t *testing.T, generator, second string, definitions ...string) project {
	dir := filepath.Join(t.TempDir(), "with space")
	p := project{t, dir + "/source", dir + "/build", dir + "/build/app"}
	if err := os.CopyFS(p.source, os.DirFS("testdata/project")); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(p.source+"/more/other.cpp", p.source+"/more/"+second+".cpp"); err != nil {
		t.Fatal(err)
	}
	run(t, 0, testkit.Tool(t, "cmake"), append(definitions, "-G", generator, "-S", p.source, "-B", p.build, "-DSECOND="+second,
		"-DCMAKE_CXX_COMPILER="+testkit.LLVM(t, "clang++"), "-DCMAKE_CXX_COMPILER_WORKS=1", "-DROCM="+testkit.ROCm6(t),
		"-DCMAKE_MODULE_PATH="+testkit.Root(t)+"/cmake", "-DWAVEGRAFT_EXECUTABLE="+testkit.Wavegraft(t))...)
	return p
}

func (p project) make() { run(p.T, 0, "cmake", "--build", p.build) }

func (p project) patch(status int, flags ...string) string {
	p.Helper()
	return run(p.T, status, testkit.Wavegraft(p), append([]string{"prefetch", "--build-dir", p.build, "--target", "app"}, flags...)...)
}

// wantIdle checks that action leaves every file that matches the pattern as it was.
func (p project) wantIdle(pattern string, action func()) {
	p.Helper()
	files := func() map[string]string {
		all := make(map[string]string)
		_ = filepath.WalkDir(p.build, func(path string, item fs.DirEntry, _ error) error {
			if !item.IsDir() && regexp.MustCompile(pattern).MatchString(path) {
				all[path] = fmt.Sprint(testkit.Must(item.Info()).ModTime(), string(testkit.Must(os.ReadFile(path))))
			}
			return nil
		})
		return all
	}
	before := files()
	if action(); len(before) == 0 || !maps.Equal(before, files()) {
		p.Errorf("files that match %s changed", pattern)
	}
}

const products = `(\.o|\.s|/app)$`

var (
	prefetchLine = regexp.MustCompile(`s_prefetch_inst_pc_rel (\w+), null, (\d+) +// (\w+):.*\n\s*(s_nop 0 .*\n\s*s_nop 0 )?`)
	targetLine   = regexp.MustCompile(`s_nop 7 +// (\w+):`)
)

// wantAimed has LLVM disassemble the four code objects of the linked program.
func (p project) wantAimed() {
	p.Helper()
	dir := p.TempDir()
	run(p.T, 0, testkit.Wavegraft(p), "extract", p.app, "-o", dir)
	objects := testkit.Must(filepath.Glob(dir + "/*"))
	var kinds []string
	for _, object := range objects {
		listing := run(p.T, 0, testkit.LLVM(p, "llvm-objdump"), "-d", object)
		sites, target := prefetchLine.FindAllStringSubmatch(listing, -1), targetLine.FindStringSubmatch(listing)
		if len(sites) != 1 {
			continue
		}
		start := testkit.Must(strconv.ParseInt(sites[0][3], 16, 64)) + 8 + testkit.Must(strconv.ParseInt(sites[0][1], 0, 64))
		lines := (start - testkit.Must(strconv.ParseInt(target[1], 16, 64))&^127) / 128
		kinds = append(kinds, fmt.Sprintf("from %+d length %s aligned %t nops %t", lines, sites[0][2], start%128 == 0, sites[0][4] != ""))
	}
	const forward, backward = "from +0 length 2 aligned true nops true", "from -1 length 1 aligned true nops false"
	if got := strings.Join(kinds, "; "); got != strings.Join([]string{forward, forward, backward, backward}, "; ") {
		p.Errorf("the program's prefetches are: %s", got)
	}
}

func TestCMakeProjectIsPatchedInBothForms(t *testing.T) {
	for _, c := range []struct {
		generator, compress string
		preLink, quick      bool
	}{
		{"Ninja", "--offload-compress", false, true},
		{"Unix Makefiles", "", true, true},
		{"Unix Makefiles", "", false, false},
		{"Ninja", "--offload-compress", true, false},
	} {
		if !c.quick && !testkit.Full() {
			continue
		}
		t.Run(fmt.Sprint(c.generator, c.compress, " PRE_LINK=", c.preLink), func(t *testing.T) {
			t.Parallel()
			var p project
			if c.preLink {
				p = configure(t, c.generator, "kernels", "-DCOMPRESS="+c.compress, "-DPRE_LINK=1")
				p.make()
			} else {
				p = configure(t, c.generator, "other", "-DCOMPRESS="+c.compress)
				wantText(t, p.patch(1, "--dry-run"), "build it first")
				p.make()
				p.wantIdle(".", func() { wantText(t, p.patch(0, "--dry-run"), "files that would change: 6") })
				p.patch(0, "--objdump-mcpu", "gfx1201", "--objdump-path", "/none", "--jobs", "2", "--source", "x", "--bundler-path", "y", "--dump-intermediates")
				wantText(t, string(testkit.Must(os.ReadFile(p.build+"/prefetch_patch_app.log"))), "sites: 4 patched, 2 nop")
				wantText(t, string(testkit.Must(os.ReadFile(p.build+"/prefetch_patch_app_merged.txt"))), "s_nop 7")
			}
			p.wantAimed()
			p.wantIdle(products, func() { p.make() })
			p.wantIdle(products, func() { p.patch(0) })
			if shown := run(t, 0, testkit.Wavegraft(t), "prefetch", "--show", p.app); strings.Count(shown, " lines 0x") != 4 {
				t.Errorf("--show printed\n%s", shown)
			}
			// HIP 6.3 finds no code in a program whose path holds a space.
			app := t.TempDir() + "/app"
			run(t, 0, "cp", p.app, app)
			for _, gpu := range []string{"gfx1200", "gfx1201"} {
				wantText(t, run(t, 0, testkit.Wavegraft(t), "run", "--gpu", gpu, "-o", t.TempDir()+"/results", "--", app), "PASSED")
			}
			if c.preLink {
				run(t, 0, "touch", p.source+"/kernels.cpp")
				p.make()
				p.wantAimed()
			}
		})
	}
}

func TestOverwrittenAssemblyFailsTheWholeBuildFolder(t *testing.T) {
	p := configure(t, "Ninja", "kernels")
	run(t, 0, "cmake", "--build", p.build, "-j1")
	p.wantIdle(products, func() { wantText(t, p.patch(1), "--save-temps=obj") })
}
