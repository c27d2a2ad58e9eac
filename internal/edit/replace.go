package edit

import (
	"context"
	"errors"
	"fmt"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/verify"
)

// Result is a code object with edited kernels.
type Result struct {
	Image    []byte
	Warnings string   // the assembler's
	Notes    []string // what was changed to make the kernels fit, and what verify found in them
}

// Replace assembles source, and returns a copy of obj in which those of kernels that the source
// defines run the new code. The source must define at least one of them.
func Replace(ctx context.Context, obj *codeobj.Object, kernels []*codeobj.Kernel, source Source) (*Result, error) {
	result, err := replace(ctx, obj, kernels, source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.Path, err)
	}
	return result, nil
}

func replace(ctx context.Context, obj *codeobj.Object, kernels []*codeobj.Kernel, source Source) (*Result, error) {
	assembled, warnings, err := source.assemble(ctx, obj, kernels[0].Descriptor.Lanes())
	if err != nil {
		return nil, err
	}
	graft, err := link(obj, assembled, source.Path)
	if err != nil {
		return nil, err
	}
	if graft.Kernels, err = graftKernels(kernels, assembled); err != nil {
		return nil, err
	}
	// Only in its place can the code be followed into its callees, to see which registers it needs.
	draft, err := extend(obj, graft)
	if err != nil {
		return nil, err
	}
	result := &Result{Warnings: warnings}
	for i := range graft.Kernels {
		k := &graft.Kernels[i]
		notes, err := fit(k, obj.Kernel(k.Name), draft)
		if err != nil {
			return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
		}
		result.Notes = append(result.Notes, notes...)
	}
	edited, err := extend(obj, graft)
	if err != nil {
		return nil, err
	}
	for i := range graft.Kernels {
		findings, err := verify.Kernel(edited, edited.Kernel(graft.Kernels[i].Name))
		if err != nil {
			return nil, err
		}
		for _, finding := range findings {
			result.Notes = append(result.Notes, finding.String())
		}
	}
	result.Image = edited.Image()
	return result, nil
}

func extend(obj *codeobj.Object, graft *codeobj.Graft) (*codeobj.Object, error) {
	image, _, err := obj.Extend(graft)
	if err != nil {
		return nil, err
	}
	return codeobj.Parse(image)
}

// graftKernels takes each descriptor from the source, and the metadata too if the source has any.
func graftKernels(wanted []*codeobj.Kernel, assembled *codeobj.Object) ([]codeobj.GraftKernel, error) {
	var kernels []codeobj.GraftKernel
	for _, old := range wanted {
		k := assembled.Kernel(old.Name)
		if k == nil {
			continue
		}
		if assembled.Code(k.Entry) == nil {
			return nil, fmt.Errorf("kernel %s has a descriptor, but no label in front of any code", k.Name)
		}
		metadata := old.Metadata
		if k.HasMetadata {
			metadata = k.Metadata
		}
		kernels = append(kernels, codeobj.GraftKernel{Name: k.Name, Entry: k.Entry, Descriptor: k.Descriptor, Metadata: metadata})
	}
	switch {
	case len(kernels) > 0:
		return kernels, nil
	case len(assembled.Kernels) == 0:
		return nil, errors.New("it defines no kernel: it needs the .amdhsa_kernel block that disasm --editable prints")
	default:
		return nil, fmt.Errorf("it defines the kernel %s, not %s", assembled.Kernels[0].Name, wanted[0].Name)
	}
}
