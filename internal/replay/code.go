package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/edit"
	"github.com/wavegraft/wavegraft/internal/hipcc"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/target"
)

// offer is code that can be had for some GPUs.
type offer struct {
	path    string
	targets []target.ID // the best first; none if it does not say
	anyGPU  bool        // it is source, which can be built for others too
	build   func(ctx context.Context, gpu target.ID) (*code, error)
}

// code is what a replay runs.
type code struct {
	*codeobj.Object
	// inPlace means that the captured code's variables and functions all keep their addresses.
	inPlace bool
}

func (o *offer) suits(gpu target.ID) bool {
	_, found := target.Pick(gpu, o.targets)
	return found || gpu.Processor != nil && (o.anyGPU || len(o.targets) == 0)
}

func (o *offer) lacks(gpu string) error {
	var offered []string
	for _, id := range o.targets {
		if !slices.Contains(offered, id.String()) {
			offered = append(offered, id.String())
		}
	}
	return fmt.Errorf("%s has code for %s, but none for %s", o.path, strings.Join(offered, ", "), gpu)
}

// readCaptured returns the code object that lies in a dump, or nil if it has none.
func readCaptured(d *dump.Dump) (*codeobj.Object, error) {
	if !d.Captured {
		return nil, nil
	}
	image, err := d.ReadCode()
	if err != nil {
		return nil, err
	}
	object, err := codeobj.Parse(image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Path(dump.CodeFile), err)
	}
	return object, nil
}

// findCode looks at the code that the user named, or the dump's own. Nothing is built yet.
func (r *replay) findCode() (*offer, error) {
	path := r.Code
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case path == "" && r.captured != nil:
		return &offer{path: r.dump.Path(dump.CodeFile), targets: []target.ID{r.captured.Target},
			build: func(context.Context, target.ID) (*code, error) { return &code{r.captured, true}, nil }}, nil
	case path == "":
		path = r.dump.Path(dump.CodeFile)
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("%s has no %s: name the kernel's code with --code", r.dump.Dir, dump.CodeFile)
		}
	case extension == ".s" || extension == ".asm":
		return r.offerAssembly(path)
	case slices.Contains([]string{".hip", ".cu", ".cpp", ".cc", ".cxx"}, extension):
		return r.offerSource(path)
	}
	return r.offerBinary(path)
}

func (r *replay) capturedTargets() []target.ID {
	if r.captured == nil {
		return nil
	}
	return []target.ID{r.captured.Target}
}

// offerBinary takes anything that holds code objects. Of several for one GPU, the one with the kernel counts.
func (r *replay) offerBinary(path string) (*offer, error) {
	f, err := container.Open(path)
	if err != nil {
		return nil, err
	}
	r.cleanUp = append(r.cleanUp, func() { _ = f.Close() })
	o := &offer{path: path}
	for _, entry := range f.Entries {
		if id := entry.ID(); entry.Kind == container.Loadable && id.Processor != nil {
			o.targets = append(o.targets, id)
		}
	}
	if len(o.targets) == 0 {
		return nil, errors.Join(append(f.Damage, fmt.Errorf("%s holds no linked code object", path))...)
	}
	if r.captured != nil {
		if i, found := target.Pick(r.captured.Target, o.targets); found {
			o.targets[0], o.targets[i] = o.targets[i], o.targets[0]
		}
	}
	o.build = func(_ context.Context, gpu target.ID) (found *code, err error) {
		for _, choice := range f.Pick(gpu) {
			if choice.Picked == nil || choice.Picked.Kind != container.Loadable {
				continue
			}
			image, err := choice.Picked.Bytes()
			if err != nil {
				return nil, err
			}
			if found, err = r.parseCode(path, image); err != nil {
				return nil, err
			}
			if _, err := r.findKernel(found.Object); err == nil {
				break
			}
		}
		if found == nil {
			return nil, o.lacks(gpu.String())
		}
		return found, nil
	}
	return o, nil
}

func (r *replay) parseCode(path string, image []byte) (*code, error) {
	if r.captured != nil && bytes.Equal(image, r.captured.Image()) {
		return &code{r.captured, true}, nil
	}
	object, err := codeobj.Parse(image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &code{Object: object}, nil
}

// offerAssembly puts an edited kernel into the captured code object, whose variables and functions
// it may name. A compiler's whole output stands alone.
func (r *replay) offerAssembly(path string) (*offer, error) {
	source, err := edit.ReadSource(path, r.Clang)
	if err != nil {
		return nil, err
	}
	o := &offer{path: path, targets: r.capturedTargets()}
	if id := source.Target(); id.Processor != nil {
		o.targets = []target.ID{id}
	}
	o.build = func(ctx context.Context, gpu target.ID) (*code, error) {
		var result *edit.Result
		var kernel *codeobj.Kernel
		if r.captured != nil && !source.Whole() {
			kernel, _ = r.findKernel(r.captured) // else it is a new one
		}
		if kernel != nil {
			result, err = edit.Replace(ctx, r.captured, []*codeobj.Kernel{kernel}, source)
		} else if result, err = source.Link(ctx, append(o.targets, gpu)[0]); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
		if refused, ok := errors.AsType[*edit.AssemblerError](err); ok {
			r.relay(refused.Output)
		}
		if err != nil {
			return nil, err
		}
		r.relay(result.Warnings)
		for _, note := range result.Notes {
			r.say("warning: %s", note)
		}
		built, err := r.parseCode(path, result.Image)
		if err == nil {
			built.inPlace = kernel != nil
		}
		return built, err
	}
	return o, nil
}

func (r *replay) offerSource(path string) (*offer, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	return &offer{path: path, targets: r.capturedTargets(), anyGPU: true, build: func(_ context.Context, gpu target.ID) (*code, error) {
		job := hipcc.Job{Path: path, Processor: gpu.Processor, Flags: append([]string{"-O3"}, r.CompilerFlags...)}
		if r.captured != nil && r.captured.Target.RunsOn(gpu) {
			if k := r.captured.Kernel(r.dump.Kernel); k != nil {
				job.Lanes = k.Descriptor.Lanes()
			}
		}
		object, err := hipcc.Compile(job)
		if refused, ok := errors.AsType[*hipcc.Error](err); ok {
			r.relay(refused.Output)
			err = fmt.Errorf("%s does not compile with %s", path, refused.Compiler)
		}
		return &code{Object: object}, err
	}}, nil
}

// relay prints a compiler's messages without a prefix, so that editors can jump to their lines.
func (r *replay) relay(messages string) {
	for line := range strings.Lines(messages) {
		_, _ = fmt.Fprintln(r.Log, names.Safe(strings.TrimSuffix(line, "\n")))
	}
}

// findKernel takes a symbol, or the name in the source if only one kernel has it.
func (r *replay) findKernel(object *codeobj.Object) (*codeobj.Kernel, error) {
	name := r.Kernel
	if name == "" {
		name = r.dump.Kernel
	}
	if k := object.Kernel(name); k != nil {
		return k, nil
	}
	if name == "" && len(object.Kernels) == 1 {
		return object.Kernels[0], nil
	}
	alike := slices.DeleteFunc(slices.Clone(object.Kernels), func(k *codeobj.Kernel) bool {
		return names.Demangle(k.Name) != name && names.Bare(k.Name) != names.Bare(name)
	})
	if len(alike) == 1 {
		return alike[0], nil
	}
	if len(alike) == 0 {
		alike = object.Kernels
	}
	const listed = 8
	var choices []string
	for _, k := range alike[:min(len(alike), listed)] {
		choices = append(choices, k.Name)
	}
	if len(alike) > listed {
		choices = append(choices, "...")
	}
	return nil, fmt.Errorf("there is no kernel %q; the code has: %s", name, strings.Join(choices, ", "))
}
