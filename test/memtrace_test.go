package test

import (
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/judge"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// A knownBuild is testdata/memtrace/kernels.hip as compiled for one GPU and wave size.
type knownBuild struct {
	gpu   string
	lanes int
}

var knownBuilds = []knownBuild{
	{"gfx908", 64}, {"gfx1100", 32}, {"gfx942", 64}, // all that the quick run takes
	{"gfx90a", 64}, {"gfx950", 64}, {"gfx1030", 32}, {"gfx1030", 64}, {"gfx1100", 64}, {"gfx1201", 32}, {"gfx1201", 64},
}

func knownSource(t testing.TB) string {
	return string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(t), "test/testdata/memtrace/kernels.hip"))))
}

// lineOf returns the line that is marked with a name.
func lineOf(t testing.TB, mark string) int {
	return 1 + slices.IndexFunc(strings.Split(knownSource(t), "\n"), func(line string) bool { return strings.HasSuffix(line, "// at "+mark) })
}

func (b knownBuild) compile(t testing.TB, flags ...string) string {
	if b.lanes == 64 {
		flags = append(flags, "-mwavefrontsize64")
	}
	path := filepath.Join(t.TempDir(), "kernels.co")
	if err := os.WriteFile(path, testkit.CompileKernel(t, b.gpu, knownSource(t), append(flags, "-mcode-object-version=5")...), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func (b knownBuild) command(t testing.TB, code string) []string {
	launcher := testkit.Clang(t, filepath.Join(testkit.Root(t), "test/testdata/memtrace/launch.hip"), "gfx908")
	if b.gpu == "gfx950" {
		return testkit.AsGFX942(t, launcher, testkit.LabelAsGFX942(t, code, code+".labelled"))
	}
	return []string{launcher, code}
}

// A tracedRun is a run of the known kernels, as the command's outputs describe it.
type tracedRun struct {
	knownBuild
	dir, digests, summary string
	out, in, index        uint64
	locations, rows       [][]string
}

func (b knownBuild) trace(t *testing.T, code string, flags ...string) tracedRun {
	t.Helper()
	r := tracedRun{knownBuild: b, dir: filepath.Join(t.TempDir(), "out")}
	var stdout string
	stdout, r.summary = wavegraft(t, slices.Concat([]string{"run", "--gpu", b.gpu, "-o", r.dir}, flags, []string{"--"}, b.command(t, code))...)
	testkit.Must(fmt.Sscanf(stdout, "0x%x 0x%x 0x%x", &r.out, &r.in, &r.index))
	_, r.digests, _ = strings.Cut(stdout, "\n")
	table, _ := wavegraft(t, "report", r.dir, "--format", "locations")
	for line := range strings.Lines(table) {
		r.locations = append(r.locations, strings.Fields(line))
	}
	text, _ := wavegraft(t, "report", r.dir, "--format", "csv")
	r.rows = testkit.Must(csv.NewReader(strings.NewReader(text)).ReadAll())
	return r
}

func (b knownBuild) placeColumns() int {
	if b.gpu == "gfx942" || b.gpu == "gfx950" {
		return 5
	}
	return 4
}

// at returns the lanes' cells of each row at a marked line, sorted.
func (r tracedRun) at(t *testing.T, mark, space, kind string) (rows []string) {
	source := fmt.Sprintf("kernel.hip:%d:", lineOf(t, mark))
	for _, row := range r.rows {
		if l := r.locations[testkit.Must(strconv.Atoi(row[1]))]; l[0] == row[1] && strings.Contains(l[2], source) && l[3] == space && l[4] == kind {
			rows = append(rows, strings.Join(row[2+r.placeColumns():], " "))
		}
	}
	slices.Sort(rows)
	return rows
}

const off = ^uint64(0)

// waves returns the rows of 3 groups of 100 work-items, each of which goes to an address or is off.
func (b knownBuild) waves(address func(item uint64) uint64) (rows []string) {
	for group := range 3 {
		for first := 0; first < 100; first += b.lanes {
			cells := slices.Repeat([]string{"0x0"}, b.lanes)
			for lane := range min(b.lanes, 100-first) {
				if a := address(uint64(100*group + first + lane)); a == 0 {
					cells[lane] = "0x00"
				} else if a != off {
					cells[lane] = fmt.Sprintf("%#x", a)
				}
			}
			if slices.ContainsFunc(cells, func(cell string) bool { return cell != "0x0" }) {
				rows = append(rows, strings.Join(cells, " "))
			}
		}
	}
	slices.Sort(rows)
	return rows
}

func (r tracedRun) wantEveryLane(t *testing.T) {
	t.Helper()
	const n, sharedAperture = 250, 1 << 48
	index := func(i uint64) uint64 { return i * i * 7 % 1009 }
	when := func(on bool, address uint64) uint64 { return map[bool]uint64{true: address, false: off}[on] }
	// The compiler chooses where an array lies in the stack. Its lowest cell, which work-item 0 writes, says where.
	lowest := func(mark string) uint64 {
		least := off
		for _, cell := range strings.Fields(strings.Join(r.at(t, mark, "SCRATCH", "STORE"), " ")) {
			least = min(least, when(cell != "0x0", testkit.Must(strconv.ParseUint(cell, 0, 64))))
		}
		return least
	}
	array, frame := lowest("private"), lowest("frame")
	if array > 16 || frame < array+4*32 || frame > 256 {
		t.Errorf("the kernel's array lies at %d, and its callee's at %d", array, frame)
	}
	for _, c := range []struct {
		mark, space, kind string
		address           func(i uint64) uint64
	}{
		{"index", "GLOBAL", "LOAD", func(i uint64) uint64 { return when(i < n, r.index+4*i) }},
		{"gather", "GLOBAL", "LOAD", func(i uint64) uint64 { return when(i < n, r.in+4*index(i)) }},
		{"gathered", "GLOBAL", "STORE", func(i uint64) uint64 { return when(i < n, r.out+4*i) }},
		{"backwards", "GLOBAL", "LOAD", func(i uint64) uint64 { return when(i%3 != 1, r.in+8*(1000-3*i)) }},
		{"bytes", "GLOBAL", "STORE", func(i uint64) uint64 { return when(i%3 != 1, r.out+5*i) }},
		{"atomic", "GLOBAL", "ATOMIC", func(i uint64) uint64 { return when(i%3 != 1, r.out+4*(1000+i/8)) }},
		{"private", "SCRATCH", "STORE", func(i uint64) uint64 { return array + index(i)%32*4 }},
		{"frame", "SCRATCH", "STORE", func(i uint64) uint64 { return frame + index(i)%16*4 }},
		{"even cells", "SHARED", "STORE", func(i uint64) uint64 { return i % 100 * 8 }},
		{"some cell", "SHARED", "LOAD", func(i uint64) uint64 { return index(i) % 100 * 8 }},
		{"generic", "FLAT", "STORE", func(i uint64) uint64 { return []uint64{r.out + 4*i, sharedAperture + i%100*4}[i%2] }},
		{"buffer", "GLOBAL", "LOAD", func(i uint64) uint64 { return when(4*index(i)+8 < 8*n, r.in+64+4*index(i)+8) }},
	} {
		if got, want := r.at(t, c.mark, c.space, c.kind), r.waves(c.address); !slices.Equal(got, want) {
			t.Errorf("at %s:\n got %q\nwant %q", c.mark, got, want)
		}
	}
}

// wantPlausibleWaves looks at one workgroup of 1024, whose waves are all resident at once.
func (r tracedRun) wantPlausibleWaves(t *testing.T) {
	places, times := map[string]bool{}, map[string]bool{}
	for _, row := range r.rows {
		if r.locations[testkit.Must(strconv.Atoi(row[1]))][1] == "tiled" {
			places[fmt.Sprint(row[2:2+r.placeColumns()])], times[row[0]] = true, true
		}
	}
	if waves := 1024 / r.lanes; len(places) < waves || len(times) < waves || times["0"] {
		t.Errorf("the waves of a group had %d places and %d times", len(places), len(times))
	}
}

// wantTransposeFigures checks what follows on paper for 4096 elements of 4 bytes.
func (r tracedRun) wantTransposeFigures(t *testing.T) {
	lineBytes := uint64(128)
	if r.gpu == "gfx908" || r.gpu == "gfx90a" {
		lineBytes = 64
	}
	// A wave of 32 is one row of a tile, and writes 32 rows of the result. One of 64 writes two neighbours in each.
	const halfWaves = 4096 / 32
	waves, fewest := uint64(4096/r.lanes), 4*4096/lineBytes
	type figures struct{ lines, fewest, cycles, conflicts, stride uint64 }
	stored := testkit.Must(results.Read(r.dir))
	for _, c := range []struct {
		kernel, mark, space, kind string
		want                      figures
	}{
		{"naive", "naive load", "global", "load", figures{fewest, fewest, 0, 0, 4}},
		{"naive", "naive store", "global", "store", figures{32 * waves, fewest, 0, 0, 256}},
		{"tiled", "tile row", "shared", "store", figures{0, 0, halfWaves, 0, 4}},
		{"tiled", "tile column", "shared", "load", figures{0, 0, 32 * halfWaves, 31 * halfWaves, 128}},
		{"tiled", "tile column", "global", "store", figures{fewest, fewest, 0, 0, 4}},
		{"padded", "tile row", "shared", "store", figures{0, 0, halfWaves, 0, 4}},
		{"padded", "tile column", "shared", "load", figures{0, 0, halfWaves, 0, 132}},
	} {
		var got figures
		for _, a := range kernelNamed(stored, c.kernel).AccessesByLine() {
			if a.Line == lineOf(t, c.mark) && a.Space == c.space && a.Kind == c.kind && a.Executions == waves && a.Bytes == 4*4096 {
				got = figures{a.CacheLines, a.FewestCacheLines, a.BankCycles, a.BankConflicts, uint64(a.Strides[0].Bytes)}
			}
		}
		if got != c.want {
			t.Errorf("%s, %s %s at %s: %+v, want %+v", c.kernel, c.space, c.kind, c.mark, got, c.want)
		}
	}
	worst := fmt.Sprintf("kernel.hip:%d in tiled: shared load, 3968 cycles lost to bank conflicts (32.0x), stride 128", lineOf(t, "tile column"))
	if _, lead, _ := strings.Cut(r.summary, "worst memory accesses:\n"); !strings.Contains(strings.Join(strings.Split(lead, "\n")[:2], "\n"), worst) {
		t.Errorf("the summary does not lead with %q:\n%s", worst, r.summary)
	}
}

func kernelNamed(r *results.Results, name string) *results.Kernel {
	return &r.Kernels[slices.IndexFunc(r.Kernels, func(k results.Kernel) bool { return k.Name == name })]
}

func (r tracedRun) wantTraffic(t *testing.T, want ...results.Traffic) {
	t.Helper()
	if got := kernelNamed(testkit.Must(results.Read(r.dir)), "gather").Traffic; !slices.Equal(got, want) {
		t.Errorf("gather's traffic is %+v, want %+v", got, want)
	}
}

var gatherTraffic = []results.Traffic{{Name: "in", Size: 16384, Loaded: 1000}, {Name: "index", Size: 16384, Loaded: 1000}, {Name: "out", Size: 16384, Stored: 1000}}

func TestKnownKernelsAreTracedLaneByLane(t *testing.T) {
	for i, b := range knownBuilds {
		if i >= 3 && !testkit.Full() {
			break
		}
		t.Run(fmt.Sprintf("%s/wave%d", b.gpu, b.lanes), func(t *testing.T) {
			t.Parallel()
			code := b.compile(t, "-g")
			log, digests := logAccesses(t, b.gpu, b.command(t, code))
			check := func(r tracedRun) {
				t.Helper()
				r.wantEveryLane(t)
				r.wantPlausibleWaves(t)
				r.wantTransposeFigures(t)
				r.wantTraffic(t, gatherTraffic...)
				if !strings.HasSuffix(digests, "\n"+r.digests) {
					t.Errorf("plain, the program printed:\n%s\ntraced:\n%s", digests, r.digests)
				}
			}
			instrumented := code + ".instrumented"
			wavegraft(t, "instrument", code, "--tool", "memtrace", "-o", instrumented)
			judge.WantClean(t, testkit.Must(os.ReadFile(instrumented)))
			var r tracedRun
			if b.gpu == "gfx950" { // which runs under another name, so it cannot be rewritten on the way
				r = b.trace(t, instrumented)
			} else {
				r = b.trace(t, code, "--tool", "memtrace")
			}
			check(r)
			wantTraceToEqualLog(t, r.dir, log)

			// Ahead of time, with other tools, saving every register, and on a GPU that takes all its liberties.
			wavegraft(t, "instrument", code, "--tool", "divergence", "--tool", "memtrace", "--tool", "stress-spill", "-o", instrumented)
			wavegraft(t, "verify", instrumented)
			check(b.trace(t, instrumented, "--seed", "7"))
		})
	}
}

func TestScalarLoadsAreTracedOnRequest(t *testing.T) {
	t.Parallel()
	b := knownBuilds[0]
	code := b.compile(t)
	wavegraft(t, "instrument", code, "--tool", "memtrace", "-o", code+".instrumented")
	size := uint64(testkit.Must(codeobj.Parse(testkit.Must(os.ReadFile(code)))).Kernel("gather").Metadata.KernargSize)
	for _, r := range []tracedRun{b.trace(t, code, "--tool", "memtrace", "--scalar"), b.trace(t, code+".instrumented", "--scalar")} {
		// Each of 6 waves reads n. The 5 that hold an item below n read three pointers too.
		r.wantTraffic(t, results.Traffic{Name: "argument 1", Size: 16384, Stored: 1000}, results.Traffic{Name: "argument 2", Size: 16384, Loaded: 1000},
			results.Traffic{Name: "argument 3", Size: 16384, Loaded: 1000}, results.Traffic{Name: "the kernel's arguments", Size: size, Loaded: 6*4 + 5*24})
		if first := strings.Join(r.locations[0], " "); first != "0 buffer unknown:0:0 CONSTANT LOAD" {
			t.Errorf("the first location is %q", first)
		}
	}
	if r := b.trace(t, code+".instrumented"); strings.Contains(fmt.Sprint(r.locations), "CONSTANT") {
		t.Errorf("unasked, the locations are %v", r.locations)
	}
}

func TestTracesOfSeveralRunsShareTheirLocations(t *testing.T) {
	t.Parallel()
	b := knownBuilds[0]
	code := b.compile(t)
	all, one := b.trace(t, code, "--tool", "memtrace", "--kernel", "^(gather|naive)$"), b.trace(t, code, "--tool", "memtrace", "--kernel", "^naive$")
	table, _ := wavegraft(t, "report", one.dir, all.dir, "--format", "locations")
	text, _ := wavegraft(t, "report", one.dir, all.dir, "--format", "csv", "--header")
	rows := testkit.Must(csv.NewReader(strings.NewReader(text)).ReadAll())
	counts := map[string]int{}
	for _, row := range rows {
		counts[row[1]]++
	}
	if want := "map[0:5 1:5 2:5 3:128 4:128 location:1]"; fmt.Sprint(counts) != want || strings.Count(table, "\n") != 5 || rows[0][69] != "lane63" {
		t.Errorf("the locations are\n%swith %v rows, want %s", table, counts, want)
	}
}

func TestAFullDiskStopsTheTracedRun(t *testing.T) {
	t.Parallel()
	b, dir := knownBuilds[0], filepath.Join(t.TempDir(), "out")
	// The trace is opened at the first launch, by when the program has made it a link to a device with no room.
	script := `ln -s /dev/full "$0" && exec "$@" 100000`
	args := []string{"run", "--gpu", b.gpu, "--tool", "memtrace", "-o", dir, "--", "sh", "-c", script, filepath.Join(results.FilesFolder(dir), "memory.trace")}
	command := exec.CommandContext(t.Context(), testkit.Wavegraft(t), append(args, b.command(t, b.compile(t))...)...)
	if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != 125 || !strings.Contains(string(output), "memory.trace: no space left on device") {
		t.Errorf("the run ended with %v and printed:\n%s", command.ProcessState, output)
	}
	if _, warning := wavegraft(t, "report", dir, "--format", "csv"); !strings.Contains(warning, "cut short") || testkit.Must(results.Read(dir)).Complete {
		t.Errorf("the results pass for complete, or the warning is %q", warning)
	}
}

// BenchmarkTraceStridedAccesses traces 1 and 10 million accesses of waves, and prints them as CSV.
// wavegraft's peak memory must be the same for both. The peer is the same run without a tool.
func BenchmarkTraceStridedAccesses(b *testing.B) {
	const waves = 128
	build := knownBuilds[0]
	// The system's own figure would be the program's, which takes more than wavegraft.
	program := append([]string{"sh", "-c", `"$@" && grep VmHWM /proc/$PPID/status >&2`, "sh"}, build.command(b, build.compile(b))...)
	measure := func(b *testing.B, name string, args ...string) {
		command := exec.CommandContext(b.Context(), testkit.Wavegraft(b), args...)
		var messages strings.Builder
		command.Stderr = &messages
		if err := command.Run(); err != nil {
			b.Fatalf("%s: %v\n%s", command, err, &messages)
		}
		usage, _ := command.ProcessState.SysUsage().(*syscall.Rusage)
		if _, own, found := strings.Cut(messages.String(), "VmHWM:"); found {
			testkit.Must(fmt.Sscan(own, &usage.Maxrss))
		}
		b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), name+"-cpu-s")
		b.ReportMetric(float64(usage.Maxrss)/1024, name+"-peak-MiB")
	}
	for _, millions := range []int{1, 10} {
		b.Run(fmt.Sprintf("%dM", millions), func(b *testing.B) {
			steps, dir := (millions*1e6+2*waves-1)/(2*waves), filepath.Join(b.TempDir(), "out")
			command := append(slices.Clone(program), strconv.Itoa(steps))
			for b.Loop() {
				measure(b, "plain", append([]string{"run", "--gpu", build.gpu, "--"}, command...)...)
				measure(b, "traced", append([]string{"run", "--gpu", build.gpu, "--tool", "memtrace", "-o", dir, "--"}, command...)...)
				measure(b, "csv", "report", dir, "--format", "csv")
			}
			accesses := kernelNamed(testkit.Must(results.Read(dir)), "stream").Accesses
			if got := accesses[0].Executions + accesses[1].Executions; got != uint64(2*waves*steps) {
				b.Fatalf("%d accesses were traced, not %d", got, 2*waves*steps)
			}
			size := testkit.Must(os.Stat(filepath.Join(results.FilesFolder(dir), "memory.trace"))).Size()
			b.ReportMetric(float64(size)/float64(2*waves*steps), "bytes/access")
		})
	}
}
