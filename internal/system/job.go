package system

import (
	"os"
	"strconv"
	"time"

	"github.com/wavegraft/wavegraft/results"
)

// launchers are the variables by which each tells a process its place, and names the job. An MPI
// library's come first, since mpirun may run inside a step of the batch system. Slurm's
// SLURM_NTASKS is of no use: a batch script has it too, and is no rank.
var launchers = []struct{ rank, ranks, id string }{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "$PMIX_NAMESPACE"},
	{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "$SLURM_JOB_ID"},
	{"PMI_RANK", "PMI_SIZE", "$SLURM_JOB_ID$FLUX_JOB_ID"},
	{"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "$FLUX_JOB_ID"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "$SLURM_JOB_ID.$SLURM_STEP_ID"},
}

// Job returns this process's place in a parallel job. Outside one, and in a job of one rank, it returns nil.
func Job() *results.Job {
	for _, launcher := range launchers {
		rank, err := strconv.Atoi(os.Getenv(launcher.rank))
		if ranks, _ := strconv.Atoi(os.Getenv(launcher.ranks)); err == nil && rank >= 0 && rank < ranks && ranks > 1 {
			host, _ := os.Hostname() // it is only shown
			return &results.Job{Rank: rank, Ranks: ranks, ID: os.ExpandEnv(launcher.id), Host: host, Started: time.Now().UTC()}
		}
	}
	return nil
}
