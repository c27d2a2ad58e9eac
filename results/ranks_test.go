package results

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func writeRank(t *testing.T, dir string, rank, ranks int) {
	r := sample("aa", uint64(1+rank))
	r.Job = &Job{Rank: rank, Ranks: ranks}
	r.Kernels[0].Blocks[0].Edges = []Edge{{To: 4096 + 64*uint64(rank%2), Count: 1}}
	write(t, r, RankFolder(dir, rank))
}

func TestTheLastRankIsMissed(t *testing.T) {
	dir := t.TempDir()
	for rank := range 11 {
		writeRank(t, dir, rank, 12)
	}
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	if s.Complete || len(s.Notes) != 1 || !strings.Contains(s.Notes[0], "rank-11 is missing") || len(s.Parts) != 11 || s.Parts[10].Rank != 10 {
		t.Errorf("got %+v", s)
	}
	if want := []Rank{{Rank: 10, Complete: true, Work: Work{1, 11, 99}}, {Rank: 11}}; !reflect.DeepEqual(s.Ranks[10:], want) {
		t.Errorf("got the ranks %+v", s.Ranks)
	}
	if got := s.Kernels[0].Blocks[0].Edges; !reflect.DeepEqual(got, []Edge{{4096, 6}, {4160, 5}}) {
		t.Errorf("got the edges %v", got)
	}
}

func TestAJobThatCannotBeReadIsRefused(t *testing.T) {
	for text, want := range map[string]string{`{"version": 2}`: "newer wavegraft", `{`: "damaged"} {
		dir := t.TempDir()
		writeRank(t, dir, 0, 2)
		if err := os.WriteFile(filepath.Join(RankFolder(dir, 0), FileName), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %q: %v", text, err)
		}
	}
}
