package reports

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
)

func TestPprofsTotalEqualsTheJSONs(t *testing.T) {
	t.Parallel()
	dir := recorded(t, "gfx908", "divergence", program(t, "rocsparse_spmv")...)
	top := succeed(t, "go", "-C", testkit.Root(t), "tool", "pprof", "-top", "-nodefraction=0", export(t, dir, "pprof", "profile.pb.gz")).stdout
	contains(t, top, fmt.Sprintf("100%% of %d total", asJSON(t, dir).Work().Instructions), "(inline)")

	// The store's line starts no block, and its instructions are those that the table has for it.
	store := lineOf(t, "transpose", "out[x * size + y]")
	want := query(t, export(t, transpose(t), "parquet", "tables"), fmt.Sprint(`select sum(executions) from '$/instructions.parquet' where line = `, store))
	lines := succeed(t, "go", "-C", testkit.Root(t), "tool", "pprof", "-top", "-lines", "-nodefraction=0", export(t, transpose(t), "pprof", "profile.pb.gz")).stdout
	if !regexp.MustCompile(fmt.Sprintf(`(?m)^ *%s .* naive.*transpose.hip:%d$`, want, store)).MatchString(lines) {
		t.Errorf("want %s instructions at line %d in:\n%s", want, store, lines)
	}
	contains(t, lines, "__syncthreads") // inlined in the middle of a block
}

func TestDuckDBsTotalsEqualTheJSONs(t *testing.T) {
	t.Parallel()
	r, tables := asJSON(t, transpose(t)), export(t, transpose(t), "parquet", "tables")
	var sum results.Access
	for _, k := range r.Kernels {
		for _, a := range k.Accesses {
			sum.Executions, sum.Bytes, sum.CacheLines = sum.Executions+a.Executions, sum.Bytes+a.Bytes, sum.CacheLines+a.CacheLines
		}
	}
	all := r.Work()
	for sql, want := range map[string]string{
		`select sum(dispatches), sum(waves), sum(instructions), count(rank) from '$/kernels.parquet'`:  fmt.Sprintf("%d|%d|%d|0", all.Dispatches, all.Waves, all.Instructions),
		`select sum(executions * instructions) from '$/blocks.parquet'`:                                fmt.Sprint(all.Instructions),
		`select sum(executions) from '$/instructions.parquet'`:                                         fmt.Sprint(all.Instructions),
		`select count(nanoseconds), sum(waves), min(grid), min(workgroup) from '$/dispatches.parquet'`: fmt.Sprintf("3|%d|[256, 16, 1]|[64, 4, 1]", all.Waves),
		`select sum(executions), sum(bytes), sum(cache_lines) from '$/accesses.parquet'`:               fmt.Sprintf("%d|%d|%d", sum.Executions, sum.Bytes, sum.CacheLines),
		`select count(*) from '$/errors.parquet'`:                                                      "0",
		`select count(*), sum(len(addresses) * lane_bytes), sum(len(list_distinct([a // 64 for a in addresses]))) filter (space = 'global')
		 from '$/trace/*.parquet'`: fmt.Sprintf("%d|%d|%d", sum.Executions, sum.Bytes, sum.CacheLines),
		// Each kernel stores each of the matrix's 65,536 floats once.
		`select count(*), count(distinct a), max(a) - min(a), count(distinct allocation)
		 from (select allocation, unnest(addresses) a from '$/trace/*.parquet' where space = 'global' and kind = 'store')`: "196608|65536|262140|1",
	} {
		same(t, sql, query(t, tables, sql), want)
	}
	same(t, "one file's table", query(t, export(t, transpose(t), "parquet", "one.parquet"), `select count(addresses) from '$'`), fmt.Sprint(sum.Executions))
	same(t, "a chosen table", query(t, export(t, transpose(t), "parquet", "one.parquet", "--table", "kernels"), `select count(*) from '$'`), "3")
}

func TestEveryColumnIsDocumented(t *testing.T) {
	t.Parallel()
	page := string(testkit.Must(os.ReadFile(filepath.Join(testkit.Root(t), "docs", "formats.md"))))
	section := func(title string) string {
		_, text, _ := strings.Cut(page, "### "+title+"\n")
		text, _, _ = strings.Cut(text, "\n#")
		return text
	}
	columns := query(t, export(t, transpose(t), "parquet", "tables"),
		`select file_name, name from parquet_schema('$/**/*.parquet') where repetition_type is not null and name not in ('list', 'element') and not name similar to '.*(Record|Row)'`)
	for line := range strings.Lines(columns) {
		found := regexp.MustCompile(`tables/(\w+).*\|(\w+)`).FindStringSubmatch(line)
		if !strings.Contains(section("Shared columns")+section("`"+found[1]+"`"), "`"+found[2]+"`") {
			t.Errorf("docs/formats.md lacks %s.%s", found[1], found[2])
		}
	}
}

// What leaves a block is what ran in it, and the same holds for what enters any but a function's first.
func TestEdgesAddUpToTheirBlocks(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"branches", "loops"} {
		tables := export(t, recorded(t, "gfx908", "blocks", program(t, name)...), "parquet", "tables")
		same(t, name, query(t, tables, `
			with leaving as (select kernel, address, sum(count) n from '$/edges.parquet' group by all),
			     entering as (select kernel, target as address, sum(count) n from '$/edges.parquet' group by all),
			     blocks as (select *, address = min(address) over (partition by kernel, function) as first from '$/blocks.parquet')
			select count(leaving.n) > 20, count(*) filter (leaving.n != executions), count(*) filter (not first and entering.n != executions)
			from blocks left join leaving using (kernel, address) left join entering using (kernel, address)`), "true|0|0")
		// A branch's operand counts dwords from the next instruction.
		same(t, name+"'s branches without an edge", query(t, tables, `
			select count(*) > 5, count(*) filter (e.target is null) from '$/instructions.parquet' i left join '$/edges.parquet' e
			on e.kernel = i.kernel and e.address = i.block and e.target = i.address + 4 + 4 * ((try_cast(split_part(text, ' ', 2) as int) + 32768) % 65536 - 32768)
			where text like 's_cbranch%'`), "true|0")
	}
}

type traceEvents struct {
	OtherData struct {
		Origin int64 `json:"origin_unix_ns,string"`
	}
	TraceEvents []struct {
		Name, Ph string
		PID, TID int
		TS, Dur  float64
		Args     struct {
			Name, Kernel, Note string
			Waves              uint64
		}
	}
}

func timeline(t *testing.T, dir string) traceEvents {
	return decode[traceEvents](t, wavegraft(t, "report", dir, "--format", "perfetto"))
}

func TestTheTimelineHasEveryDispatch(t *testing.T) {
	t.Parallel()
	runs := map[string]string{
		"plain":  recorded(t, "gfx908", "", program(t, "streams")...),
		"blocks": recorded(t, "gfx908", "blocks", program(t, "streams")...),
	}
	if testkit.Full() {
		runs["ROCm 6"] = recorded(t, "gfx942", "", testkit.ProgramNamed(t, "streams").Build(t, testkit.Toolchain{Compiler: "clang22", Target: "gfx942", Level: "O3"})...)
	}
	for name, dir := range runs {
		events, ends, work, length := timeline(t, dir), map[int]float64{}, map[string]results.Work{}, 0.0
		for _, e := range events.TraceEvents {
			if e.Ph != "X" {
				continue
			}
			if e.Dur <= 0 || e.Args.Note != "" || e.TS < ends[e.TID]-1e-4 {
				t.Fatalf("%s: %+v, on a track that is busy until %f", name, e, ends[e.TID])
			}
			ends[e.TID], length = e.TS+e.Dur, max(length, e.TS+e.Dur)
			sum := work[e.Args.Kernel]
			sum.Add(results.Work{Dispatches: 1, Waves: e.Args.Waves})
			work[e.Args.Kernel] = sum
		}
		for _, k := range asJSON(t, dir).Kernels {
			same(t, name+" "+k.Name, work[k.Name], results.Work{Dispatches: k.Dispatches, Waves: k.Waves})
		}
		end := time.Unix(0, events.OtherData.Origin+int64(1000*length))
		stored := testkit.Must(os.Stat(filepath.Join(dir, results.FileName))).ModTime()
		if early := stored.Sub(end); len(ends) < 2 || early < -20*time.Millisecond || early > time.Minute {
			t.Errorf("%s: %d tracks, which end %v before the results were stored", name, len(ends), early)
		}
	}
}

func TestNamesStayTextInOtherFormats(t *testing.T) {
	t.Parallel()
	dir := named(t)
	var inJSON, inTimeline []string
	for _, k := range asJSON(t, dir).Kernels {
		inJSON = append(inJSON, k.Name)
	}
	for _, e := range timeline(t, dir).TraceEvents {
		inTimeline = append(inTimeline, e.Name)
	}
	for _, text := range []string{
		strings.Join(inJSON, "\n"), strings.Join(inTimeline, "\n"), wavegraft(t, "report", dir),
		query(t, export(t, dir, "parquet", "tables"), `select kernel from '$/blocks.parquet' where kernel = file`),
		succeed(t, "go", "-C", testkit.Root(t), "tool", "pprof", "-raw", export(t, dir, "pprof", "profile.pb.gz")).stdout,
	} {
		contains(t, text, hostile...)
	}
}

// A spreadsheet would take a cell that starts with = for a formula, and a space would start a column.
func TestNamesStayOutOfTheCSVAndInTheirColumnOfTheLocations(t *testing.T) {
	t.Parallel()
	dir := named(t)
	var file bytes.Buffer
	w := trace.NewWriter(&file)
	for _, name := range hostile {
		locations := w.Define(trace.Kernel{Name: name, Lanes: 32}, []results.Site{{File: name, Line: 1, Space: "global", Kind: "load"}})
		row := trace.Row{Dispatch: &trace.Dispatch{Kernel: name}, Location: &locations[0], Active: 1, Addresses: make([]uint64, 32)}
		w.Begin(row.Dispatch)
		w.Write(&row)
	}
	check(t, w.Close())
	check(t, os.WriteFile(filepath.Join(results.FilesFolder(dir), trace.FileName), file.Bytes(), 0o666))
	locations, csv := wavegraft(t, "report", dir, "--format", "locations"), wavegraft(t, "report", dir, "--format", "csv")
	contains(t, strings.ReplaceAll(locations, `\x20`, " "), hostile...)
	same(t, "cells of the locations", len(strings.Fields(locations)), 5*len(hostile))
	same(t, "rows of numbers", len(regexp.MustCompile(`(?m)^[0-9a-fx,]+$`).FindAllString(csv, -1)), len(hostile))
}

func copyOf(t *testing.T, dir string) string {
	copied := filepath.Join(t.TempDir(), "copy")
	check(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func TestADamagedFileIsNamedAndTheOldReportStays(t *testing.T) {
	t.Parallel()
	for file, format := range map[string]string{string(kept.Listings): "html", string(kept.Sources): "html", string(kept.Timeline): "perfetto", trace.FileName: "parquet"} {
		for _, damage := range []func([]byte) []byte{
			func(data []byte) []byte { data[len(data)/2] ^= 0x55; return data },
			func(data []byte) []byte { return bytes.Repeat([]byte("?"), len(data)) },
		} {
			dir, old := copyOf(t, transpose(t)), filepath.Join(t.TempDir(), "old.parquet")
			path := filepath.Join(results.FilesFolder(dir), file)
			check(t, os.WriteFile(path, damage(testkit.Must(os.ReadFile(path))), 0o666))
			check(t, os.WriteFile(old, []byte("old"), 0o666))
			refused(t, []string{"report", dir, "--format", format, "-o", old}, path)
			same(t, "the old report", string(testkit.Must(os.ReadFile(old))), "old")
			same(t, "files beside it", len(testkit.Must(os.ReadDir(filepath.Dir(old)))), 1)
		}
	}
}

func TestSomeoneElsesFilesAreNeverReplaced(t *testing.T) {
	t.Parallel()
	tables := export(t, transpose(t), "parquet", "tables")
	again := []string{"report", named(t), "--format", "parquet", "-o", tables}
	mine := filepath.Join(tables, "trace", "mine.parquet")
	check(t, os.WriteFile(mine, nil, 0o666))
	refused(t, again, tables, "mine.parquet")
	same(t, "kernels", query(t, tables, `select count(*) from '$/kernels.parquet'`), "3")
	check(t, os.Remove(mine))
	wavegraft(t, again...)
	if _, err := os.Stat(filepath.Join(tables, "trace")); err == nil {
		t.Error("the earlier run's trace lies among the new tables")
	}

	dir := copyOf(t, transpose(t))
	files, rerun := results.FilesFolder(dir), []string{"run", "--gpu", "gfx908", "-o", dir, "--", "true"}
	refused(t, []string{"report", dir, "--format", "parquet", "-o", dir}, "not wavegraft's")
	refused(t, []string{"report", dir, "-o", filepath.Join(files, trace.FileName)}, "stored results")
	for _, folder := range []string{dir, files} {
		check(t, os.WriteFile(filepath.Join(folder, "notes.txt"), nil, 0o666))
	}
	refused(t, rerun, files, "notes.txt")
	same(t, "kernels", len(asJSON(t, dir).Kernels), 3)
	check(t, os.Remove(filepath.Join(files, "notes.txt")))
	wavegraft(t, rerun...)
	refused(t, []string{"report", dir, "--format", "csv"}, "no memory trace")
	refused(t, []string{"report", dir, "--format", "perfetto"}, "no timeline")
	testkit.Must(os.Stat(filepath.Join(dir, "notes.txt")))
}

func TestTwoRunsDoNotShareAFolder(t *testing.T) {
	t.Parallel()
	run := []string{"run", "--gpu", "gfx908", "-o", t.TempDir(), "--"}
	refused(t, append(append(run, testkit.Wavegraft(t)), append(run, "true")...), "another run is writing there")
}

func TestTheGatePassesEqualRunsAndFailsOnGrowth(t *testing.T) {
	t.Parallel()
	before, after := transpose(t), t.TempDir()
	wavegraft(t, "report", "--diff", before, before, "--fail-above", "0")
	grown := asJSON(t, before)
	grown.Kernels[0].Instructions += grown.Kernels[0].Instructions / 10
	check(t, grown.Write(after))
	wavegraft(t, "report", "--diff", before, after, "--fail-above", "11")
	refused(t, []string{"report", "--diff", before, after, "--fail-above", "9"}, "grew by more than 9%", "tiled")
}

func TestATraceIsPartitionedByRunAndBySize(t *testing.T) {
	t.Parallel()
	rows, files := 1000, 2
	if testkit.Full() {
		rows, files = 1<<22+1000, 3
	}
	tables := filepath.Join(t.TempDir(), "tables")
	wavegraft(t, "report", traced(t, rows, 1), traced(t, 10, 64), "--format", "parquet", "-o", tables)
	same(t, "files, rows, waves and addresses", query(t, tables, `
		select count(distinct filename), count(*), count(distinct (run, wave)), sum(len(addresses)), max(active)
		from read_parquet('$/trace/*.parquet', filename = true)`), fmt.Sprintf("%d|%d|%[2]d|%d|%d", files, rows+10, rows+640, uint64(1<<64-1)))
}
