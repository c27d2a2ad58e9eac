package host_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func timed(v *invocation) time.Duration {
	start := time.Now()
	v.exits(0)
	return time.Since(start)
}

// cpuTime is that of wavegraft and the program together.
func cpuTime(v *invocation) time.Duration {
	return v.ProcessState.UserTime() + v.ProcessState.SystemTime()
}

// BenchmarkStartWithRocSPARSE sets a short program that loads rocSPARSE under the tool beside the same without it.
func BenchmarkStartWithRocSPARSE(b *testing.B) {
	program := testkit.ProgramNamed(b, "rocsparse_spmv").Build(b, testkit.Plain)[0]
	// The shell reads its parent's peak, since the figure that wait gives includes the children's.
	command := []string{"sh", "-c", program + " >/dev/null && grep VmHWM /proc/$PPID/status"}
	var plain, counted, plainCPU, countedCPU time.Duration
	var peakKiB int
	for b.Loop() {
		v := run(b, "", command...)
		plain, plainCPU = plain+timed(v), plainCPU+cpuTime(v)
		v = run(b, "--tool blocks", command...)
		counted, countedCPU = counted+timed(v), countedCPU+cpuTime(v)
		kib, err := strconv.Atoi(strings.Fields(v.stdout.String())[1])
		if err != nil {
			b.Fatal(err)
		}
		peakKiB = max(peakKiB, kib)
	}
	b.ReportMetric(plain.Seconds()/float64(b.N), "s-plain")
	b.ReportMetric(counted.Seconds()/float64(b.N), "s-blocks")
	b.ReportMetric(plainCPU.Seconds()/float64(b.N), "cpu-s-plain")
	b.ReportMetric(countedCPU.Seconds()/float64(b.N), "cpu-s-blocks")
	b.ReportMetric(float64(peakKiB)/1024, "MiB-peak")
}

// BenchmarkLaunch measures a HIP launch of a tiny kernel from end to end, start-up aside.
func BenchmarkLaunch(b *testing.B) {
	const launches = 20000
	for name, flags := range map[string]string{"plain": "", "blocks": "--tool blocks"} {
		b.Run(name, func(b *testing.B) {
			var spent time.Duration
			for b.Loop() {
				spent += timed(run(b, flags, scenes(b), "launch", fmt.Sprint(launches+1))) - timed(run(b, flags, scenes(b), "launch", "1"))
			}
			b.ReportMetric(float64(spent.Microseconds())/launches/float64(b.N), "µs/launch")
		})
	}
}
