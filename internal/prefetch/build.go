package prefetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/container"
)

// Build names one target of a CMake build that keeps its assembly with --save-temps.
type Build struct {
	Dir, Target string
	PatchOnly   bool      // CMake has compiled the objects and is about to link them
	Jobs        int       // for the build tool
	Output      io.Writer // gets what the build tool prints
}

// tree is what a build folder holds.
type tree struct {
	objects  []string            // the target's
	assembly map[string][]string // by file name
	rules    []string            // files of Make or Ninja
}

// PatchBuild builds the target, patches all its objects and their assembly for every GPU, and
// links it again. A dry run builds nothing. After an error in patching, no file has been patched.
func PatchBuild(ctx context.Context, b Build, options Options) (*Report, error) {
	builds := !b.PatchOnly && !options.DryRun
	if builds {
		if err := b.run(ctx); err != nil {
			return nil, err
		}
	}
	t, err := b.survey()
	if err != nil {
		return nil, err
	}
	r := &run{Options: options, done: map[string]bool{}}
	defer r.discard()
	var marked []string
	for _, object := range t.objects {
		sites := len(r.Sites)
		err := r.patchObject(ctx, object, func(f *container.File) (map[*container.Entry]*plan, error) { return r.planBuilt(f, t) })
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		if len(r.Sites) > sites {
			marked = append(marked, object)
		}
	}
	if err := r.commit(); err != nil || !builds {
		return &r.Report, err
	}
	return &r.Report, b.relink(ctx, t, marked)
}

func (b Build) run(ctx context.Context) error {
	command := exec.CommandContext(ctx, "cmake", "--build", b.Dir, "--target", b.Target, "-j", strconv.Itoa(b.Jobs))
	command.Stdout, command.Stderr = b.Output, b.Output
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(command.Args, " "), err)
	}
	return nil
}

func (b Build) survey() (*tree, error) {
	t := &tree{assembly: make(map[string][]string)}
	const separator = string(filepath.Separator)
	err := filepath.WalkDir(b.Dir+separator, func(path string, item fs.DirEntry, err error) error {
		if err != nil || item.IsDir() {
			return err
		}
		switch name, extension := item.Name(), filepath.Ext(path); {
		case (extension == ".o" || extension == ".obj") && strings.Contains(separator+path, separator+b.Target+".dir"+separator) && !isTemporary(name):
			t.objects = append(t.objects, path)
		case extension == ".s":
			t.assembly[name] = append(t.assembly[name], path)
		case extension == ".ninja" || name == "build.make":
			t.rules = append(t.rules, path)
		}
		return nil
	})
	if err == nil && len(t.objects) == 0 {
		err = fmt.Errorf("%s: no objects in a folder %s.dir: check the target's name, and build it first", b.Dir, b.Target)
	}
	return t, err
}

// deviceInfix stands in the name of each file that --save-temps keeps for a GPU, before its target id.
const deviceInfix = "-hip-amdgcn-amd-amdhsa-"

func isTemporary(name string) bool { return strings.Contains(name, deviceInfix) }

// planBuilt finds the assembly of each code object that has a prefetch.
func (r *run) planBuilt(f *container.File, t *tree) (map[*container.Entry]*plan, error) {
	plans := make(map[*container.Entry]*plan)
	for _, e := range f.Entries {
		if can, err := canPrefetch(e); err != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("%v, so its code for that GPU is not patched", err))
			continue
		} else if can && !e.Kind.IsMachineCode() {
			r.Notes = append(r.Notes, fmt.Sprintf("%s: its code for %s is not compiled until the link, so it cannot be patched: build without -fgpu-rdc", f.Name, e.Target))
		}
		found, err := Find(e)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(found, func(p Prefetch) bool { return p.Lines > 0 }) {
			if plans[e], err = r.planFromTemporaries(e, t); err != nil {
				return nil, err
			}
		}
	}
	return plans, nil
}

func (r *run) planFromTemporaries(e *container.Entry, t *tree) (*plan, error) {
	name, paths := t.assemblyOf(e)
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has prefetches, but there is no %s: compile it with --save-temps=obj", e.File, name)
	}
	var nearest error
	for _, path := range paths {
		s, err := readSource(path)
		var p *plan
		if err == nil {
			p, err = r.planEntry(s, e)
		}
		if !errors.Is(err, errMismatch) {
			return p, err
		}
		if nearest == nil {
			nearest = err
		}
	}
	return nil, fmt.Errorf("%w (%s); sources of the same name overwrite each other's assembly, unless compiled with --save-temps=obj", nearest, e.File)
}

// assemblyOf returns the files that may be an entry's assembly: those in the object's folder or
// above it, the nearest first. The compiler writes it beside the object or where it was started.
func (t *tree) assemblyOf(e *container.Entry) (name string, paths []string) {
	// CMake calls the object of a.hip a.hip.o, or a.o where it is told to.
	stem := filepath.Base(e.File)
	for range 2 {
		stem = strings.TrimSuffix(stem, filepath.Ext(stem))
		name = stem + deviceInfix + e.Target + ".s"
		for _, path := range t.assembly[name] {
			if rest, err := filepath.Rel(filepath.Dir(path), e.File); err == nil && filepath.IsLocal(rest) {
				paths = append(paths, path)
			}
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return len(filepath.Dir(b)) - len(filepath.Dir(a)) })
	return name, paths
}
