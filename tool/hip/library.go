// Package hip grafts probes that are written in HIP, with wavegraft.h, into kernels.
package hip

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/hipcc"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/tool"
)

// Library is a set of probes, which is compiled once for each kind of GPU that needs it. It is safe for concurrent use.
type Library struct {
	path, text string
	builds     sync.Map // of func() (*build, error), by buildKey
}

type buildKey struct {
	processor *target.Processor
	lanes     int
}

// File returns the probes in a source file, or in a code object or bundle that was built from one.
func File(path string) *Library { return &Library{path: path} }

// Source returns the probes in a text. The name is for the compiler's messages.
func Source(name, text string) *Library { return &Library{path: name, text: text + "\n"} }

// Start compiles the library for the run's GPUs, so that a mistake in it shows before the program starts.
func (l *Library) Start(run tool.Run) error {
	for _, id := range run.Targets() {
		_, err := l.build(id.Processor, id.Processor.Lanes)
		if err != nil && !errors.Is(err, errOtherLanes) {
			return err
		}
	}
	return nil
}

// Link inserts the probes that name their own sites, and returns the library's functions for the
// kernel. A tool calls it once for each kernel, and for one library only.
func (l *Library) Link(k *tool.Kernel) (*Functions, error) {
	b, err := l.build(k.Object.Target.Processor, k.Graph.Set.Lanes())
	if err != nil {
		return nil, tool.Unusable(err)
	}
	b.linked.Store(true)
	f := &Functions{k, b}
	if _, size := hostcall.Variables(b.object); size > 0 {
		if err := f.Call(rewrite.Entry(), startFunction); err != nil {
			return nil, err
		}
	}
	return f, place(k, b.probes)
}

// Functions are those of a library, for one kernel.
type Functions struct {
	kernel *tool.Kernel
	build  *build
}

// Function returns the one that WAVEGRAFT_FUNCTION gave a name, for tool.Kernel.Call.
func (f *Functions) Function(name string) (*rewrite.Function, error) {
	i := slices.IndexFunc(f.build.probes, func(p *probe) bool { return p.Name == name })
	if i < 0 {
		return nil, tool.Unusable(fmt.Errorf("%s defines no function %s", f.build.path, name))
	}
	return f.build.probes[i].Function, nil
}

// Call inserts a call that has no result.
func (f *Functions) Call(site rewrite.Site, name string, args ...rewrite.Arg) error {
	function, err := f.Function(name)
	if err == nil {
		f.kernel.Call(site, rewrite.Call{Function: function, Args: args})
	}
	return err
}

// build is the library for one kind of GPU.
type build struct {
	path   string
	object *codeobj.Object
	probes []*probe // in the source's order
	linked atomic.Bool
}

func (l *Library) build(processor *target.Processor, lanes int) (*build, error) {
	once, _ := l.builds.LoadOrStore(buildKey{processor, lanes}, sync.OnceValues(func() (*build, error) {
		object, err := l.object(processor, lanes)
		if err != nil {
			return nil, err
		}
		probes, err := readProbes(object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.path, err)
		}
		return &build{path: l.path, object: object, probes: probes}, nil
	}))
	return once.(func() (*build, error))()
}

func (l *Library) object(processor *target.Processor, lanes int) (*codeobj.Object, error) {
	if l.text == "" {
		contents, err := os.ReadFile(l.path)
		if err != nil {
			return nil, err
		}
		if bytes.IndexByte(contents, 0) >= 0 {
			return prebuilt(l.path, processor, lanes)
		}
	}
	return hipcc.Compile(hipcc.Job{
		Path: l.path, Text: l.text, Processor: processor, Lanes: lanes,
		Headers: map[string]string{"wavegraft.h": hostcall.Header},
		// Calls save no AGPRs, and tell from the code whether a probe recurses.
		Flags: []string{"-mllvm", "-amdgpu-spill-vgpr-to-agpr=0", "-mllvm", "-amdgpu-assume-external-call-stack-size=0"},
	})
}

var errOtherLanes = errors.New("another wave size")

func prebuilt(path string, processor *target.Processor, lanes int) (*codeobj.Object, error) {
	file, err := container.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; a probe's source must be saved as UTF-8", err)
	}
	defer file.Close()
	var others []string
	wrong := errors.New("another GPU")
	for _, entry := range file.Entries {
		image, err := entry.Bytes()
		if err != nil {
			return nil, err
		}
		object, err := codeobj.Parse(bytes.Clone(image))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if object.Target.Processor == processor {
			if len(object.Kernels) == 0 || object.Kernels[0].Descriptor.Lanes() == lanes {
				return object, nil
			}
			wrong = errOtherLanes
		}
		others = append(others, object.Target.String())
	}
	if len(others) == 0 {
		return nil, fmt.Errorf("%s holds no GPU code; a probe's source must be saved as UTF-8", path)
	}
	return nil, fmt.Errorf("%s is built for %w (%s), and the kernels for %v with %d lanes", path, wrong, strings.Join(others, ", "), processor, lanes)
}
