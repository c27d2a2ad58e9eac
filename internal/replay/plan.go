package replay

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/vgpu/direct"
	"github.com/wavegraft/wavegraft/target"
)

const (
	prepGroups = 88
	prepGroup  = 128
	postGroup  = 32
	maxPosts   = 8
)

// Override is a number of workgroups that the user sets. It is read only if a phase needs it.
type Override struct {
	Source string // the flag or variable; "" if it is not set
	Text   string
}

func (o Override) apply(groups *uint32) error {
	if o.Source == "" {
		return nil
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(o.Text), "+"), 10, 32)
	if err != nil || n == 0 {
		return fmt.Errorf("%s is %q; it must be a number of workgroups, 1 or more", o.Source, o.Text)
	}
	*groups = uint32(n)
	return nil
}

// phase is one of the kernels that make up a launch. All take the same arguments.
type phase struct {
	name   string // prep, main, post1 and so on
	kernel *codeobj.Kernel
	dump.Launch
}

// setting returns a 4-byte variable of the code object, or 0.
func setting(object *codeobj.Object, name string) uint32 {
	if s, found := variable(object, name); found && s.Size == 4 {
		if value, ok := object.Read(s.Value, 4); ok {
			return binary.LittleEndian.Uint32(value)
		}
	}
	return 0
}

func variable(object *codeobj.Object, name string) (codeobj.Symbol, bool) {
	for _, s := range object.Symbols() {
		if s.Name == name && s.Defined && !s.Absolute {
			return s, true
		}
	}
	return codeobj.Symbol{}, false
}

func hasPhases(object *codeobj.Object, kernel string) bool {
	return object.Kernel(kernel+"_prep") != nil || object.Kernel(kernel+"_post1") != nil
}

// plan returns the phases of a launch, in order. Unless alone is set, the code object may add
// phases, and change the shape through its variables.
func (o *Options) plan(launch dump.Launch, object *codeobj.Object, kernel *codeobj.Kernel, alone bool) ([]phase, error) {
	main := phase{"main", kernel, launch}
	if !alone {
		if z := setting(object, "d4r_block_z"); z != 0 {
			main.Group[2], main.Items[2] = z, 0
		}
		if x := setting(object, "d4r_grid_x"); x != 0 {
			main.Groups = [3]uint32{x, 1, 1}
		}
	}
	if err := cmp.Or(o.GridX.apply(&main.Groups[0]), o.GridY.apply(&main.Groups[1])); err != nil {
		return nil, err
	}
	phases := []phase{main}
	if alone {
		return phases, nil
	}
	if k := object.Kernel(kernel.Name + "_prep"); k != nil {
		prep := phase{"prep", k, dump.Launch{
			Groups: [3]uint32{cmp.Or(setting(object, "d4r_prep_blocks"), prepGroups), 1, 1}, Group: [3]uint32{prepGroup, 1, 1}, Dimensions: 3,
		}}
		if err := o.PrepGrid.apply(&prep.Groups[0]); err != nil {
			return nil, err
		}
		phases = []phase{prep, main}
	}
	return append(phases, posts(object, main)...), nil
}

func posts(object *codeobj.Object, main phase) (phases []phase) {
	for i := 1; i <= maxPosts; i++ {
		name := fmt.Sprint("post", i)
		k := object.Kernel(main.kernel.Name + "_" + name)
		if k == nil {
			break
		}
		own := func(what string) uint32 { return setting(object, "d4r_"+name+"_"+what) }
		post := phase{name, k, dump.Launch{
			Groups: main.Groups, Group: [3]uint32{cmp.Or(own("block_x"), postGroup), max(own("block_y"), 1), max(own("block_z"), 1)}, Dimensions: 3,
		}}
		if x, y := own("grid_x"), own("grid_y"); x != 0 || y != 0 {
			post.Groups = [3]uint32{cmp.Or(x, main.Groups[0]), cmp.Or(y, main.Groups[1]), 1}
		}
		phases = append(phases, post)
	}
	return phases
}

// shape refuses what HIP would.
func (p *phase) shape(gpu *target.Processor) (direct.Shape, error) {
	shape := direct.Shape{DynamicLDS: p.LDS, Dimensions: p.Dimensions}
	size, most := uint64(1), cmp.Or(p.kernel.Metadata.MaxGroupSize, target.MaxGroupSize)
	for i, group := range p.Group {
		items := uint64(p.Groups[i]) * uint64(group)
		if partial := uint64(p.Items[i]); partial != 0 && items-partial < uint64(group) {
			items = partial
		}
		if items > math.MaxUint32 {
			return shape, fmt.Errorf("a grid of %d workgroups of %d work-items is too long for one dimension", p.Groups[i], group)
		}
		if items > 1 { // a setting may have added an axis
			shape.Dimensions = max(shape.Dimensions, i+1)
		}
		shape.Grid[i], shape.Group[i], size = uint32(items), uint16(group), min(size*uint64(group), math.MaxUint32)
	}
	switch lds := uint64(p.kernel.Descriptor.LDSSize) + uint64(p.LDS); {
	case size > uint64(min(most, target.MaxGroupSize)):
		return shape, fmt.Errorf("a workgroup of %d x %d x %d is more than the %d work-items that the kernel was built for",
			p.Group[0], p.Group[1], p.Group[2], most)
	case lds > uint64(gpu.LDS):
		return shape, fmt.Errorf("a workgroup needs %d bytes of LDS, and on %s it can have %d", lds, gpu.Name, gpu.LDS)
	}
	return shape, nil
}
