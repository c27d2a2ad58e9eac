package host_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// saysVirtual checks what --gpu auto chose. Where there is a real GPU, it takes that one.
func saysVirtual(v *invocation, target string) {
	v.t.Helper()
	if v.results().GPU.Virtual {
		v.says("running on a virtual " + target)
	} else if _, err := os.Stat("/dev/kfd"); err != nil {
		v.t.Errorf("auto took a real GPU, but: %v", err)
	}
}

func TestAutoPicksAGPUThatSuitsTheProgram(t *testing.T) {
	t.Parallel()
	program := scenes(t, "--offload-arch=gfx90a")
	saysVirtual(wavegraft(t, "run", "-o", "out", program, "launch", "1").exits(0), "gfx90a")
	saysVirtual(wavegraft(t, "run", "-o", "out", "--", "sh", "-c", "true "+program+";").exits(0), "gfx90a")
}

func TestAProgramForAnotherGPUIsToldWhatToDo(t *testing.T) {
	t.Parallel()
	run(t, "", scenes(t, "--offload-arch=gfx90a"), "launch", "1").exits(125).says("--offload-arch=gfx908", "--gpu gfx90a")
	run(t, "", "sh", "-c", "exec $HIDDEN launch 1").with("HIDDEN=" + scenes(t, "--offload-arch=gfx90a")).exits(134).says("--gpu gfx90a")
	run(t, "", client(t), "load", compileModule(t, "gfx90a", kernels, "-DROUNDS=1")).exits(3).says("--offload-arch=gfx908", "--gpu gfx90a")
}

func TestARuntimeThatIsTooOldIsNamed(t *testing.T) {
	t.Parallel()
	run(t, "--gpu gfx942", scenes(t), "launch", "1").exits(125).says("libhsa-runtime64", "too old for gfx942")
	newer := compileModule(t, "gfx908", kernels, "-DROUNDS=1", "-mcode-object-version=6")
	run(t, "", client(t), "load", newer).exits(3).says("version 6", "-mcode-object-version")
}

func TestAMissingRuntimeIsToldWhatToDo(t *testing.T) {
	t.Parallel()
	image := bytes.ReplaceAll(readFile(t, scenes(t)), []byte("libamdhip64.so.5"), []byte("libamdhip64.so.0"))
	program := writeFile(t, filepath.Join(t.TempDir(), "program"), image)
	run(t, "", program).exits(127).says("needs libamdhip64.so.0", "apt install", "LD_LIBRARY_PATH")
}

func TestAMissingCompilerIsToldWhatToDo(t *testing.T) {
	t.Parallel()
	bare := []string{"PATH=" + t.TempDir(), "XDG_CACHE_HOME=" + t.TempDir()}
	run(t, "", "/bin/true").with(bare...).exits(125).says(`"cc" was not found`, "apt install gcc")
	if text := wavegraft(t, "doctor").with(bare...).exits(1).stdout.String(); !strings.Contains(text, "apt install gcc") {
		t.Errorf("doctor says:\n%s", text)
	}
}

func TestDoctorPassesAMachineThatWorks(t *testing.T) {
	t.Parallel()
	if text := wavegraft(t, "doctor").exits(0).stdout.String(); !strings.Contains(text, "libhsa-runtime64") || !strings.Contains(text, "gfx908") {
		t.Errorf("doctor says:\n%s", text)
	}
}

func TestARunWithoutKernelsSaysWhy(t *testing.T) {
	t.Parallel()
	run(t, "--tool blocks", "true").exits(0).says("no kernel was seen", "never started")
	run(t, "--tool blocks", client(t)).exits(0).says("no kernel was seen", "launched nothing")
	run(t, "--tool blocks --kernel typo", script(t, "launch step 2 wait")...).exits(0).says("no kernel matched", "typo")
	run(t, "--tool blocks --skip 2", script(t, "launch step 2 wait")...).exits(0).says("--skip 2")
}

func TestWrongUsageIsStatus2(t *testing.T) {
	t.Parallel()
	for args, complaint := range map[string]string{
		"run":                         "name the program",
		"run --tool blokcs true":      "blocks",
		"run --kernel ( true":         "regexp",
		"run --gpu gfx1 true":         "gfx908",
		"run --gpus 0 true":           "--gpus",
		"report --format yaml out":    "json",
		"report --diff out":           "two folders",
		"report --fail-above 1 a b":   "--diff",
		"report -o wavegraft.json in": "replace",
	} {
		wavegraft(t, strings.Fields(args)...).exits(2).says(complaint)
	}
}

func TestSomeonesFolderIsRefusedBeforeTheProgramRuns(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"thesis.tex", results.FileName} {
		dir := t.TempDir()
		file := writeFile(t, filepath.Join(dir, name), []byte("mine"))
		run(t, "-o "+dir, "echo", "ran").exits(125).prints("").says(dir)
		run(t, "-o "+file, "echo", "ran").exits(125).prints("").says(file)
		if entries, _ := os.ReadDir(dir); len(entries) != 1 || string(readFile(t, file)) != "mine" {
			t.Errorf("the folder was changed: %v", entries)
		}
	}
}

func TestResultsGoToADefaultFolderThatReportFinds(t *testing.T) {
	t.Parallel()
	v := wavegraft(t, append([]string{"run", "--gpu", "gfx908", "--tool", "blocks"}, script(t, "launch step 3 wait")...)...).exits(0)
	report := wavegraft(t, "report")
	report.Dir = v.says(results.DefaultFolder).Dir
	if text := report.exits(0).stdout.String(); !strings.Contains(text, "3 dispatches, 6 waves") || !strings.Contains(text, "kernel.hip:") {
		t.Errorf("the report is:\n%s", text)
	}
}

func TestRanksShareAFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var v *invocation
	for rank, words := range map[string]string{"0": "launch step 2 wait", "1": "launch step 3 wait"} {
		v = run(t, "--tool blocks", script(t, words)...).with("OMPI_COMM_WORLD_RANK="+rank, "OMPI_COMM_WORLD_SIZE=2")
		v.Dir = dir
		v.exits(0)
	}
	v.recorded("step", 5, true)
}

func TestAUserWithNoRightsAndNoHomeCanRun(t *testing.T) {
	t.Parallel()
	// The test's own folders are closed to other users.
	dir, err := os.MkdirTemp("", "open-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	v := run(t, "--tool blocks", "./client", "load", "module.co", "launch", "step", "2", "wait")
	v.Dir, v.Path = dir, writeFile(t, filepath.Join(dir, "wavegraft"), readFile(t, testkit.Wavegraft(t)))
	writeFile(t, filepath.Join(dir, "client"), readFile(t, client(t)))
	writeFile(t, filepath.Join(dir, "module.co"), readFile(t, module(t)))
	if os.Getuid() == 0 {
		const nobody = 65534
		v.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	v.with("HOME=/nonexistent", "XDG_CACHE_HOME=", "TMPDIR="+dir).exits(0).recorded("step", 2, true)
}
