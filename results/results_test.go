package results

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func sample(codeObject string, executions uint64) *Results {
	r := New(GPU{Target: "gfx908", Virtual: true})
	r.Kernels = []Kernel{{
		Name: "saxpy", Dispatches: 1, Waves: executions, Instructions: 9 * executions, CodeObjects: []string{codeObject},
		Blocks:  []Block{{Address: 4096, Instructions: 9, Executions: executions, CodeObject: codeObject, Splits: new(executions)}},
		Opcodes: []Opcode{{"v_fma_f32", "valu", executions}},
	}}
	r.Errors = []Error{{Kind: "out-of-bounds", Kernel: "saxpy", Line: 5, Count: 1}}
	r.Skipped = []Skipped{{"other", "why"}}
	return r
}

func write(t *testing.T, r *Results, dir string) {
	t.Helper()
	if err := r.Write(dir); err != nil {
		t.Fatal(err)
	}
}

func TestEmptyListsAreNeverNull(t *testing.T) {
	withKernel := New(GPU{})
	withKernel.Kernels = []Kernel{{Name: "k"}}
	for want, r := range map[string]*Results{`"kernels":[],"errors":[],"skipped":[]`: New(GPU{}), `"blocks":[]`: withKernel} {
		var text strings.Builder
		if err := r.WriteJSON(&text); err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(text.String()), ""); !strings.Contains(got, want) || strings.Contains(got, "null") {
			t.Errorf("want %s in %s", want, got)
		}
	}
}

func TestMergeSumsEqualCodeAndKeepsOtherCodeApart(t *testing.T) {
	first := sample("aa", 1)
	merged := Merge(first, sample("bb", 10), sample("aa", 100))
	want := []Kernel{{
		Name: "saxpy", Dispatches: 3, Waves: 111, Instructions: 999, CodeObjects: []string{"aa", "bb"},
		Blocks: []Block{
			{Address: 4096, Instructions: 9, Executions: 101, CodeObject: "aa", Splits: new(uint64(101))},
			{Address: 4096, Instructions: 9, Executions: 10, CodeObject: "bb", Splits: new(uint64(10))},
		},
		Opcodes: []Opcode{{"v_fma_f32", "valu", 111}},
	}}
	if !reflect.DeepEqual(merged.Kernels, want) || merged.Errors[0].Count != 3 || len(merged.Skipped) != 1 || !merged.Complete {
		t.Errorf("got %+v", merged)
	}
	if !reflect.DeepEqual(first, sample("aa", 1)) {
		t.Errorf("an argument was changed: %+v", first)
	}
}

func TestMergeDropsAFigureThatOnlyOneRunMeasured(t *testing.T) {
	unmeasured := sample("aa", 1)
	unmeasured.Kernels[0].Blocks[0].Splits = nil
	if splits := Merge(sample("aa", 1), unmeasured).Kernels[0].Blocks[0].Splits; splits != nil {
		t.Errorf("splits = %d", *splits)
	}
}

func TestAFolderGivesBackWhatWasWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "folder")
	want := sample("aa", 1<<60)
	write(t, sample("earlier", 1), dir)
	write(t, want, dir)
	if got, err := Read(dir); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadFolderGetsAMessageAndIsNotWrittenTo(t *testing.T) {
	whole, _ := json.Marshal(sample("aa", 1))
	for text, want := range map[string]string{
		string(whole[:len(whole)/2]):       "damaged",
		"":                                 "damaged",
		"null":                             "damaged",
		`{"version": 1}`:                   "damaged",
		`{"kernels": "new", "version": 2}`: "newer wavegraft",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FileName), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		_, readErr := Read(dir)
		for _, err := range []error{readErr, CheckFolder(dir, 0)} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
				t.Errorf("for %q: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestALostRankIsReportedAndTheRestAreKept(t *testing.T) {
	dir := t.TempDir()
	write(t, sample("aa", 1), RankFolder(dir, 0))
	write(t, sample("aa", 2), RankFolder(dir, 2))
	if err := os.Mkdir(RankFolder(dir, 3), 0o755); err != nil {
		t.Fatal(err)
	}
	r, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	if notes := strings.Join(r.Notes, "\n"); r.Complete || r.Kernels[0].Waves != 3 || !strings.Contains(notes, "rank-1") || !strings.Contains(notes, "rank-3") {
		t.Errorf("got %+v", r)
	}
}

func TestResultsOfAnotherShapeAreNotMixedIn(t *testing.T) {
	job, single := t.TempDir(), t.TempDir()
	write(t, sample("aa", 1), RankFolder(job, 3))
	write(t, sample("aa", 1), single)
	for _, c := range []struct {
		dir   string
		ranks int
		ok    bool
	}{{job, 4, true}, {job, 2, false}, {job, 0, false}, {single, 0, true}, {single, 4, false}} {
		if err := CheckFolder(c.dir, c.ranks); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
