package reading

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// BenchmarkLsRocSPARSE times whole processes. llvm-objdump has no way to list without extracting.
func BenchmarkLsRocSPARSE(b *testing.B) {
	for _, c := range []struct {
		name    string
		command []string
	}{
		{"ls", []string{testkit.Wavegraft(b), "ls"}},
		{"ls-kernels", []string{testkit.Wavegraft(b), "ls", "--kernels"}},
		{"extract", []string{testkit.Wavegraft(b), "extract", "-o", "."}},
		{"llvm-objdump", []string{testkit.LLVM(b, "llvm-objdump"), "--offloading"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			dir := b.TempDir()
			if err := os.Symlink(testkit.RocSPARSE(b), dir+"/librocsparse.so"); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				command := exec.Command(c.command[0], append(c.command[1:], "librocsparse.so")...)
				command.Dir = dir
				if err := command.Run(); err != nil {
					b.Fatal(err)
				}
				state := command.ProcessState
				b.ReportMetric((state.UserTime() + state.SystemTime()).Seconds(), "cpu-s")
				b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, "max-rss-MiB")
			}
		})
	}
}
