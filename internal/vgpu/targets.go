package vgpu

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/internal/vgpu/kfd"
	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
	"github.com/wavegraft/wavegraft/target"
)

// Resolve returns the full id of the GPU that Start would make for id, or the reason why it would not.
func Resolve(id target.ID) (target.ID, error) {
	id, err := kfd.Resolve(id)
	if err == nil {
		_, err = shader.NewDevice(id, new(memory.Space))
	}
	return id, err
}

// Targets returns the processors that Start accepts.
func Targets() []*target.Processor {
	return slices.DeleteFunc(target.Processors(), func(p *target.Processor) bool {
		_, err := Resolve(target.ID{Processor: p})
		return err != nil
	})
}

// RuntimeTargets returns those of Targets that the HSA runtime in the given library, a
// libhsa-runtime64.so, knows. A runtime crashes on a GPU that is newer than itself.
func RuntimeTargets(library string) ([]*target.Processor, error) {
	file, err := elf.Open(library)
	if err != nil {
		return nil, fmt.Errorf("reading the HSA runtime %s: %w", library, err)
	}
	defer file.Close()
	section := file.Section(".rodata")
	if section == nil {
		return nil, fmt.Errorf("%s is not an HSA runtime: it has no constant data", library)
	}
	constants, err := section.Data()
	if err != nil {
		return nil, fmt.Errorf("reading the HSA runtime %s: %w", library, err)
	}
	// The runtime has no call that lists them without a GPU, but it holds the name of each.
	return slices.DeleteFunc(Targets(), func(p *target.Processor) bool {
		return !bytes.Contains(constants, []byte(p.Name+"\x00"))
	}), nil
}
