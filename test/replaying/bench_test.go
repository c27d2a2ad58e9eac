package replaying

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func timed(do func()) float64 {
	start := time.Now()
	do()
	return time.Since(start).Seconds()
}

func cpuTime(state *os.ProcessState) time.Duration { return state.UserTime() + state.SystemTime() }

func (o outcome) peakMiB() float64 {
	return float64(o.state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

// The time of a capture is what it adds to the program's. Peaks include the one copy that is the GPU's memory.
func BenchmarkTwoGiBAgainstCp(b *testing.B) {
	const size, file = 2048, "d/00000-axpy/alloc-0.bin"
	program := subject(b)
	testkit.Wavegraft(b)
	sums := map[string]float64{}
	for b.Loop() {
		s := newShell(b)
		var plain, captured, replayed outcome
		alone := timed(func() { plain = s.run("run -q --", program, strconv.Itoa(size)) })
		capture := timed(func() { captured = s.run("capture --kernel axpy -o d --", program, strconv.Itoa(size)) }) - alone
		syscall.Sync()
		copying := exec.Command("cp", "--reflink=never", s.path(file), s.path("copy"))
		cp := timed(func() { testkit.Must(copying.Output()) })
		_ = os.Remove(s.path("copy"))
		replay := timed(func() { replayed = s.run("replay d/00000-axpy -o out") })
		_ = os.RemoveAll(s.path("out"))
		compare := timed(func() { s.run("replay d/00000-axpy --compare") })
		_ = os.RemoveAll(s.dir)
		for unit, value := range map[string]float64{
			"cp-s": cp, "capture/cp": capture / cp, "replay/cp": replay / cp, "compare/cp": compare / cp,
			"cp-cpu-s":      cpuTime(copying.ProcessState).Seconds(),
			"capture-cpu-s": (cpuTime(captured.state) - cpuTime(plain.state)).Seconds(), "replay-cpu-s": cpuTime(replayed.state).Seconds(),
			"program-peak-MiB": plain.peakMiB(), "capture-peak-MiB": captured.peakMiB(), "replay-peak-MiB": replayed.peakMiB(),
		} {
			sums[unit] += value
		}
	}
	for unit, sum := range sums {
		b.ReportMetric(sum/float64(b.N), unit)
	}
}

// The whole command, from its start to its exit.
func BenchmarkSmallReplay(b *testing.B) {
	s := newShell(b)
	s.run("capture --kernel axpy --count 1 -o d --", subject(b), "repeated")
	for name, line := range map[string]string{
		"compare":     "replay d/00000-axpy --compare",
		"20-launches": "replay d/00000-axpy/code.hsaco axpy d/00000-axpy out",
	} {
		b.Run(name, func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cpu += cpuTime(shell{TB: b, dir: s.dir}.run(line).state)
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}
