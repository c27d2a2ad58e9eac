package disasm

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/testkit"
)

func open(t testing.TB, path string) *container.File {
	t.Helper()
	f := testkit.Must(container.Open(path))
	t.Cleanup(func() { f.Close() })
	return f
}

func list(t testing.TB, entries []*container.Entry, options Options) string {
	t.Helper()
	var out strings.Builder
	testkit.Must(Write(&out, entries, options))
	return out.String()
}

func listImage(t testing.TB, image []byte, options Options) string {
	t.Helper()
	return list(t, testkit.Must(container.Parse("image", image)).Entries, options)
}

// objdump returns the instructions that llvm-objdump finds within function symbols, without comments.
func objdump(t testing.TB, image []byte, flags ...string) string {
	t.Helper()
	symbols := testkit.Must(testkit.Must(elf.NewFile(bytes.NewReader(image))).Symbols())
	symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return elf.ST_TYPE(s.Info) != elf.STT_FUNC })
	slices.SortFunc(symbols, func(a, b elf.Symbol) int { return int(a.Value - b.Value) })
	command := exec.Command(testkit.LLVM(t, "llvm-objdump"), append(flags, "--disassemble", "--disassemble-zeroes", "-")...)
	command.Stdin = bytes.NewReader(image)
	var text strings.Builder
	for line := range strings.Lines(string(testkit.Must(command.Output()))) {
		instruction, comment, ok := strings.Cut(line, "// ")
		if !ok || line[0] != '\t' {
			continue
		}
		address := testkit.Must(strconv.ParseUint(comment[:12], 16, 64))
		for len(symbols) > 0 && address >= symbols[0].Value+symbols[0].Size {
			symbols = symbols[1:]
		}
		if len(symbols) > 0 && address >= symbols[0].Value {
			text.WriteString(strings.TrimSpace(instruction) + "\n")
		}
	}
	return text.String()
}

func wantSameLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d is %q, want %q", i+1, gotLines[i], wantLines[i])
		}
	}
	if len(gotLines) != len(wantLines) {
		t.Fatalf("%d lines, want %d", len(gotLines), len(wantLines))
	}
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// wantAsObjdump remembers a digest of llvm-objdump's answer, as asking takes far longer than the rest.
func wantAsObjdump(t *testing.T, entry *container.Entry) {
	t.Helper()
	image := testkit.Must(entry.Bytes())
	key := []string{digest(image), testkit.Stamp(t, testkit.LLVM(t, "llvm-objdump"))}
	dir := testkit.Cached(t, "objdump", key, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "digest"), []byte(digest([]byte(objdump(t, image)))), 0o600)
	})
	got := listImage(t, image, Options{Plain: true})
	if digest([]byte(got)) != string(testkit.Must(os.ReadFile(filepath.Join(dir, "digest")))) {
		wantSameLines(t, got, objdump(t, image))
	}
}

func TestLibrariesReadAsInObjdump(t *testing.T) {
	libraries := map[string]int{testkit.RocRAND(t): 7}
	if testkit.Full() {
		libraries[testkit.RocSPARSE(t)] = 777
	}
	for path, objects := range libraries {
		entries := open(t, path).Entries
		if len(entries) != objects {
			t.Fatalf("%s has %d code objects, want %d", path, len(entries), objects)
		}
		for i, entry := range entries {
			t.Run(fmt.Sprint(filepath.Base(path), "/", i, "/", entry.Target), func(t *testing.T) {
				t.Parallel()
				wantAsObjdump(t, entry)
			})
		}
	}
}

func TestCompiledProgramsReadAsInObjdump(t *testing.T) {
	for _, program := range testkit.Programs(t) {
		if program.Prebuilt() || !testkit.Full() && program.Name != "calls" {
			continue
		}
		for _, toolchain := range program.Toolchains() {
			t.Run(fmt.Sprint(program.Name, "/", toolchain), func(t *testing.T) {
				t.Parallel()
				for _, path := range program.Build(t, toolchain) {
					for _, entry := range open(t, path).Entries {
						wantAsObjdump(t, entry)
					}
				}
			})
		}
	}
}

// measure runs commands to their end, and returns the seconds of CPU and of wall time that they took.
func measure(b *testing.B, commands ...*exec.Cmd) (cpu, wall float64) {
	b.Helper()
	start := time.Now()
	for _, command := range commands {
		command.Stdout = io.Discard
		if err := command.Run(); err != nil {
			b.Fatal(err)
		}
		cpu += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
	}
	return cpu, time.Since(start).Seconds()
}

// BenchmarkRocSPARSE disassembles its gfx908 code. llvm-objdump is given the objects already extracted.
func BenchmarkRocSPARSE(b *testing.B) {
	library, program, dir := testkit.RocSPARSE(b), testkit.Wavegraft(b), b.TempDir()
	measure(b, exec.Command(program, "extract", library, "--target", "gfx908", "-o", dir))
	objects := testkit.Must(filepath.Glob(filepath.Join(dir, "*")))
	ours := func(flags ...string) *exec.Cmd {
		return exec.Command(program, append([]string{"disasm", library, "--target", "gfx908"}, flags...)...)
	}
	for b.Loop() {
		oneCore := ours()
		oneCore.Env = append(os.Environ(), "GOMAXPROCS=1")
		_, oneCoreWall := measure(b, oneCore)
		cpu, wall := measure(b, ours())
		plain, _ := measure(b, ours("--plain"))
		peer, _ := measure(b, exec.Command(testkit.LLVM(b, "llvm-objdump"), append([]string{"-d"}, objects...)...))
		b.ReportMetric(cpu, "cpu-s")
		b.ReportMetric(plain, "plain-cpu-s")
		b.ReportMetric(peer, "objdump-cpu-s")
		b.ReportMetric(peer/cpu, "times-faster")
		b.ReportMetric(oneCoreWall/wall, "speed-up-on-all-cores")
	}
	b.ReportMetric(0, "ns/op")
}
