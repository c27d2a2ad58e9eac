// Command peer runs one of MGPUSim's own benchmarks on its emulator, and prints the wave instructions
// and the CPU seconds that it took. It is a module of its own, so that wavegraft does not depend on MGPUSim.
package main

import (
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/sarchlab/akita/v4/sim"
	"github.com/sarchlab/akita/v4/simulation"
	"github.com/sarchlab/mgpusim/v4/amd/benchmarks"
	"github.com/sarchlab/mgpusim/v4/amd/benchmarks/amdappsdk/floydwarshall"
	"github.com/sarchlab/mgpusim/v4/amd/benchmarks/heteromark/fir"
	"github.com/sarchlab/mgpusim/v4/amd/benchmarks/polybench/atax"
	"github.com/sarchlab/mgpusim/v4/amd/driver"
	"github.com/sarchlab/mgpusim/v4/amd/emu"
	"github.com/sarchlab/mgpusim/v4/amd/insts"
	"github.com/sarchlab/mgpusim/v4/amd/samples/runner/emusystem"
)

// The sizes are those of BenchmarkAgainstMGPUSim.
func algorithm(name string, d *driver.Driver) benchmarks.Benchmark {
	switch name {
	case "fir":
		b := fir.NewBenchmark(d)
		b.Length, b.NumTapsParam = 1<<16, 64
		return b
	case "floyd":
		b := floydwarshall.NewBenchmark(d)
		b.NumNodes = 128
		return b
	case "atax":
		b := atax.NewBenchmark(d)
		b.NX, b.NY = 1024, 1024
		return b
	}
	log.Fatalf("there is no algorithm %q", name)
	return nil
}

type counter struct{ instructions uint64 }

func (c *counter) Func(ctx sim.HookCtx) {
	if _, ok := ctx.Detail.(*insts.Inst); ok {
		c.instructions++
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: peer fir|floyd|atax")
	}
	s, count := simulation.MakeBuilder().WithoutMonitoring().Build(), new(counter)
	emusystem.MakeBuilder().WithSimulation(s).WithNumGPUs(1).Build()
	for _, component := range s.Components() {
		if unit, ok := component.(*emu.ComputeUnit); ok {
			unit.AcceptHook(count)
		}
	}
	d := s.GetComponentByName("Driver").(*driver.Driver)
	b := algorithm(os.Args[1], d)
	b.SelectGPU([]int{1})
	d.Run()
	before := cpuTime()
	b.Run()
	fmt.Println(count.instructions, (cpuTime() - before).Seconds())
	b.Verify()
	d.Terminate()
	s.Terminate()
}
