package mgpusim

import (
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/sarchlab/akita/v4/simulation"
	"github.com/sarchlab/mgpusim/v4/amd/arch"
	"github.com/sarchlab/mgpusim/v4/amd/driver"
	"github.com/sarchlab/mgpusim/v4/amd/insts"
	"github.com/sarchlab/mgpusim/v4/amd/samples/runner/emusystem"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
)

const (
	groupSize = 256
	side      = 128
	inputSize = 1 << 19
)

// algorithm is a kernel of testdata, and what it must give for one work-item.
type algorithm struct {
	name     string
	items, n int
	want     func(a, b []float32, i, n int) float32
}

var algorithms = []algorithm{
	{"axpy", inputSize, 0, func(a, b []float32, i, _ int) float32 { return 3*a[i] + b[i] }},
	{"filter", 1 << 16, 16, func(a, b []float32, i, n int) (sum float32) {
		for tap := range n {
			sum += b[tap] * a[i+tap]
		}
		return sum
	}},
	{"paths", side * side, side, func(a, b []float32, i, n int) float32 {
		best := a[i]
		for via := range n {
			best = min(best, a[i/side*side+via]+b[via*side+i%side])
		}
		return best
	}},
	{"product", side * side, side, func(a, b []float32, i, n int) (sum float32) {
		for k := range n {
			sum += a[i/side*side+k] * b[k*side+i%side]
		}
		return sum
	}},
}

// smallNumbers returns values whose sums and products are exact.
func smallNumbers(seed uint64) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, inputSize)
	for i := range values {
		values[i] = float32(random.IntN(100))
	}
	return values
}

func cpuSeconds(work func()) float64 {
	used := func() time.Duration {
		var usage syscall.Rusage
		testkit.Must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := used()
	work()
	return (used() - before).Seconds()
}

// emulator is ready to run one algorithm.
type emulator struct {
	launch func()
	result func() []float32
}

func wavegraft(b *testing.B, image []byte, job algorithm, inputs [2][]float32) (e emulator, instructions *uint64) {
	object := testkit.Must(codeobj.Parse(image))
	gpu := testkit.Must(direct.New(object.Target))
	kernel := testkit.Must(testkit.Must(gpu.Load(object, nil)).Kernel(job.name))
	out, left, right := gpu.Alloc(4*job.items), gpu.Alloc(4*inputSize), gpu.Alloc(4*inputSize)
	copy(direct.View[float32](left), inputs[0])
	copy(direct.View[float32](right), inputs[1])
	instructions = new(uint64)
	return emulator{
		launch: func() {
			*instructions = testkit.Must(gpu.Launch(b.Context(), kernel, direct.Line(job.items, groupSize), out, left, right, job.n)).Instructions
		},
		result: func() []float32 { return direct.View[float32](out) },
	}, instructions
}

func peer(b *testing.B, image []byte, job algorithm, inputs [2][]float32) emulator {
	b.Chdir(b.TempDir()) // the simulation writes a database
	s := simulation.MakeBuilder().WithoutMonitoring().Build()
	emusystem.MakeBuilder().WithSimulation(s).WithNumGPUs(1).WithArchitecture(arch.CDNA3).Build()
	d := s.GetComponentByName("Driver").(*driver.Driver)
	d.Run()
	b.Cleanup(s.Terminate)
	b.Cleanup(d.Terminate)
	context, kernel := d.Init(), insts.LoadKernelCodeObjectFromBytes(image, job.name)
	kernel.KernelCodeEntryByteOffset = 0 // it loads the code alone, yet keeps the distance from the descriptor
	args := struct {
		Out, A, B driver.Ptr
		N         uint32
	}{d.AllocateMemory(context, uint64(4*job.items)), d.AllocateMemory(context, 4*inputSize), d.AllocateMemory(context, 4*inputSize), uint32(job.n)}
	d.MemCopyH2D(context, args.A, inputs[0])
	d.MemCopyH2D(context, args.B, inputs[1])
	return emulator{
		launch: func() {
			d.LaunchKernel(context, kernel, [3]uint32{uint32(job.items), 1, 1}, [3]uint16{groupSize, 1, 1}, &args)
		},
		result: func() []float32 {
			out := make([]float32, job.items)
			d.MemCopyD2H(context, out, args.Out)
			return out
		},
	}
}

// BenchmarkAgainstMGPUSim runs the same gfx942 code on both emulators, so each executes the same
// wave instructions. Only dispatches are timed, after a first one whose result is checked.
func BenchmarkAgainstMGPUSim(b *testing.B) {
	image := testkit.CompileKernel(b, "gfx942", string(testkit.Must(os.ReadFile("testdata/kernels.hip"))))
	inputs := [2][]float32{smallNumbers(1), smallNumbers(2)}
	for _, job := range algorithms {
		b.Run(job.name, func(b *testing.B) {
			want := make([]float32, job.items)
			for i := range want {
				want[i] = job.want(inputs[0], inputs[1], i, job.n)
			}
			ours, instructions := wavegraft(b, image, job, inputs)
			theirs := peer(b, image, job, inputs)
			for name, e := range map[string]emulator{"wavegraft": ours, "MGPUSim": theirs} {
				if e.launch(); !slices.Equal(e.result(), want) {
					b.Fatalf("%s computes a wrong result", name)
				}
			}
			var ourSeconds, theirSeconds float64
			for b.Loop() {
				theirSeconds += cpuSeconds(theirs.launch)
				runtime.GC() // so that none of the peer's garbage is collected on our time
				ourSeconds += cpuSeconds(ours.launch)
			}
			millions := float64(*instructions) * float64(b.N) / 1e6
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(millions/ourSeconds, "Minst/cpu-s")
			b.ReportMetric(millions/theirSeconds, "peer-Minst/cpu-s")
			b.ReportMetric(theirSeconds/ourSeconds, "x-peer")
		})
	}
}
