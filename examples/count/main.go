//go:build linux

// Count is a tool that prints how many instructions each kernel's waves executed.
//
//	go run ./examples/count -- ./app
package main

import (
	"fmt"

	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/cli"
)

type counter struct{}

func (counter) Name() string { return "count" }

func (counter) Instrument(k *tool.Kernel) error {
	k.CountBlocks()
	return nil
}

var _ tool.Finisher = counter{}

func (counter) Finish(r *results.Results) error {
	for _, kernel := range r.Kernels {
		var sum uint64
		for _, block := range kernel.Blocks {
			sum += block.Executions * uint64(block.Instructions)
		}
		fmt.Printf("%s: %d instructions\n", kernel.Name, sum)
	}
	return nil
}

func main() { cli.Main(counter{}) }
