package reports

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/results"
)

// mpirun runs a script as four ranks. In it, $RANK is the rank, $APP a program, and run starts wavegraft.
func mpirun(t *testing.T, dir, cache, script string) outcome {
	const prelude = `RANK=$OMPI_COMM_WORLD_RANK; export RANK APP=$1 OUT=$2; run() { "$0" run -q --gpu gfx908 --tool blocks -o "$OUT" -- "$@"; }; `
	return execute(t, "env", "XDG_CACHE_HOME="+cache, testkit.Tool(t, "mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
		"--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo", "--timeout", "600", "-n", "4",
		"sh", "-c", prelude+script, testkit.Wavegraft(t), testkit.Example(t, "saxpy"), dir)
}

func TestFourRanksUnderOpenMPI(t *testing.T) {
	t.Parallel()
	// The cache starts empty, so all ranks compile the agent at once.
	dir, cache := filepath.Join(t.TempDir(), "job"), t.TempDir()
	if o := mpirun(t, dir, cache, `run sh -c '$APP; [ $RANK != 2 ] || $APP'`); !o.state.Success() {
		t.Fatalf("%v\n%s", o.state, o.stderr)
	}
	var sum results.Work
	merged, one := asJSON(t, dir), asJSON(t, results.RankFolder(dir, 0)).Work()
	for rank := range 4 {
		part := asJSON(t, results.RankFolder(dir, rank)).Work()
		same(t, "a rank's entry", merged.Ranks[rank].Work, part)
		sum.Add(part)
	}
	if merged.Work() != sum || sum != (results.Work{Dispatches: 5, Waves: 5 * 16, Instructions: 5 * one.Instructions}) || !merged.Complete {
		t.Errorf("got %+v, from parts that sum to %+v", merged, sum)
	}
	contains(t, wavegraft(t, "report", dir), "4 ranks", "imbalance: 1.60 (the instructions of the busiest rank, 2,")
	same(t, "dispatches by rank", query(t, export(t, dir, "parquet", "tables"), `select list(dispatches order by rank) from '$/kernels.parquet'`), "[1, 1, 2, 1]")
	var processes []string
	dispatches := make([]int, 5)
	for _, e := range timeline(t, dir).TraceEvents {
		if e.Name == "process_name" {
			processes = append(processes, e.Args.Name[:6])
		} else if e.Ph == "X" {
			dispatches[e.PID]++
		}
	}
	same(t, "the timeline", fmt.Sprint(processes, dispatches[1:]), "[rank 0 rank 1 rank 2 rank 3] [1 1 2 1]")
	b := newBrowser(t)
	b.open(export(t, dir, "html", "page.html"))
	contains(t, b.text("#findings"), "Rank 2 has 1.60 times the mean rank's instructions")

	// In the same folder, rank 0 ends well, 1's program is killed, 2's wavegraft is killed, and 3 dies
	// before wavegraft starts. mpirun would end the others at once, so each waits for the one before.
	o := mpirun(t, dir, cache, `turn=$OUT/../turn; until [ $RANK = 0 ] || [ -e $turn$RANK ]; do sleep 0.1; done
		case $RANK in
		0) run $APP;;
		1) run sh -c '$APP; kill -KILL $$';;
		2) run sh -c '$APP; kill -KILL $PPID';;
		3) kill -KILL $$;;
		esac
		touch $turn$((RANK + 1))`)
	merged = asJSON(t, dir)
	complete := slices.DeleteFunc(slices.Clone(merged.Ranks), func(r results.Rank) bool { return !r.Complete })
	if o.state.Success() || merged.Complete || len(merged.Ranks) != 4 || len(complete) != 1 || merged.Work().Instructions != 2*one.Instructions {
		t.Errorf("mpirun: %v\n%s\ngot %+v", o.state, o.stderr, merged)
	}
	contains(t, strings.Join(merged.Notes, "\n"), "rank-1: the program was killed by SIGKILL", "rank-2: the run has not ended", "rank-3 is left from an earlier job")
	for _, format := range []string{"text", "perfetto", "parquet", "pprof"} {
		export(t, dir, format, "out")
	}
	b.open(export(t, dir, "html", "page.html"))
	contains(t, b.text("#incomplete"), "rank-1", "rank-2", "rank-3")
}

// Only Open MPI is installed, so these launchers are played by the variables that they set.
func TestOtherLaunchersGetAFolderForEachRank(t *testing.T) {
	t.Parallel()
	const step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=3 "
	for variables, folder := range map[string]string{
		step + "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3":                       "rank-2",
		step + "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 PMI_RANK=5 PMI_SIZE=8": "rank-5",
		"MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2":                        "rank-1",
		"FLUX_TASK_RANK=3 FLUX_JOB_SIZE=4":                                   "rank-3",
		"SLURM_JOB_ID=7 SLURM_NTASKS=3 SLURM_PROCID=0":                       ".", // a batch script
	} {
		dir := t.TempDir()
		succeed(t, "env", append(strings.Fields(variables), testkit.Wavegraft(t), "run", "--gpu", "gfx908", "-o", dir, "--", "true")...)
		if _, err := os.Stat(filepath.Join(dir, folder, results.FileName)); err != nil {
			t.Errorf("with %s: %v", variables, err)
		}
	}
}
