package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/agent"
	"github.com/wavegraft/wavegraft/internal/dump"
	"github.com/wavegraft/wavegraft/internal/host"
	"github.com/wavegraft/wavegraft/internal/names"
)

const (
	nameWidth  = 80
	slowToSave = 1 << 30 // the user is told why the program stands still
)

var le = binary.LittleEndian

// launch is one that is being captured.
type launch struct {
	*Recorder
	kernel, name string
	folder       string // once the dump is there
	finished     bool
	err          error

	// These are let go when it ends.
	held        *host.Held
	dump        *dump.Dump
	saved       []*block // those in the dump, in its order
	reachesCode bool     // a pointer leads into the code object
}

// Failed notes wavegraft's own failure.
func (l *launch) Failed(err error) {
	if !errors.Is(err, agent.ErrGone) { // the summary tells
		l.err = err
		l.say("capturing %s failed: %v", names.Short(l.kernel, nameWidth), err)
	}
}

// Before stores all that a replay needs, so that a launch which faults is captured too.
func (l *launch) Before() {
	dir := filepath.Join(l.dir, fmt.Sprint(unfinishedPrefix, os.Getpid(), "-", l.name))
	l.dump = &dump.Dump{Dir: dir, Kernel: l.kernel, Captured: true, CodeBase: l.held.LoadBase}
	folder := filepath.Join(l.dir, l.name)
	err := os.Mkdir(dir, 0o777)
	if err == nil {
		err = l.saveInput()
	}
	if err == nil {
		err = l.store.rename(dir, folder)
	}
	if err != nil {
		l.Failed(err)
		_ = os.RemoveAll(dir) // it is hidden, if it stays
		return
	}
	l.folder, l.dump.Dir = folder, folder
}

func (l *launch) saveInput() error {
	space, needs := newSpace(l.held), l.needsOf(l.held.Object, l.held.Kernel)
	if l.dump.Textures, l.dump.Cooperative = needs.textures, needs.gridBarrier; needs.textures || needs.gridBarrier {
		l.say("warning: %s uses textures or a barrier across the grid, so its dump cannot be replayed", names.Short(l.kernel, nameWidth))
	}
	if err := l.readArguments(); err != nil {
		return err
	}
	l.findArgumentPointers(space)
	if err := l.saveFrom(0, space); err != nil {
		return err
	}
	// An edited kernel may want the variables, but what they point to is saved only if this one can get there.
	saved := len(l.saved)
	for _, b := range space.globals {
		l.reach(b)
	}
	space.closed = !l.reachesCode && !needs.addresses
	if err := l.saveFrom(saved, space); err != nil {
		return err
	}
	return errors.Join(
		l.store.saveBytes(l.dump.Path(dump.CodeFile), l.held.Object.Image()),
		os.WriteFile(l.dump.Path(dump.ArgsFile), l.dump.Args, 0o666),
		os.WriteFile(l.dump.Path(dump.ManifestFile), l.dump.Manifest(), 0o666))
}

// saveFrom saves the blocks from an index on, and all that they lead to.
func (l *launch) saveFrom(first int, space *space) error {
	for i := first; i < len(l.saved); i++ {
		if err := l.saveBlock(l.saved[i], space); err != nil {
			return fmt.Errorf("%v: %w", l.saved[i].region, err)
		}
	}
	return nil
}

// readArguments also takes the shape of the launch, part of which lies in hidden arguments.
func (l *launch) readArguments() error {
	k, packet, shape := l.held.Kernel, &l.held.Packet, &l.dump.Launch
	var segment []byte
	err := l.held.Read(packet.Arguments, uint64(k.Metadata.KernargSize), func(chunk []byte) error {
		segment = append(segment, chunk...)
		return nil
	})
	if err != nil {
		return fmt.Errorf("its arguments: %w", err)
	}
	l.dump.Args = segment[:min(dump.ExplicitSize(k), len(segment))]

	for i, items := range packet.Grid {
		group := max(uint32(packet.Group[i]), 1)
		items = max(items, 1)
		if shape.Groups[i], shape.Group[i] = (items-1)/group+1, group; items%group != 0 {
			shape.Items = [3]uint32{max(packet.Grid[0], 1), max(packet.Grid[1], 1), max(packet.Grid[2], 1)}
		}
	}
	shape.LDS = packet.LDSSize - min(packet.LDSSize, k.Descriptor.LDSSize)
	shape.Dimensions, shape.Scratch = min(max(l.held.Dimensions(), 1), 3), packet.ScratchSize
	for _, arg := range k.Metadata.Args {
		axis := slices.Index([]string{"hidden_global_offset_x", "hidden_global_offset_y", "hidden_global_offset_z"}, arg.Kind)
		if axis >= 0 && arg.Offset >= 0 && arg.Offset+8 <= len(segment) {
			shape.GlobalOffset[axis] = le.Uint64(segment[arg.Offset:])
		}
	}
	return nil
}

// findArgumentPointers looks at every byte offset within each argument, since a struct may be packed.
func (l *launch) findArgumentPointers(space *space) {
	args := l.held.Kernel.Metadata.Args
	if len(args) == 0 {
		args = []codeobj.Arg{{Size: len(l.dump.Args)}}
	}
	for _, arg := range args {
		end := min(arg.Offset+arg.Size, len(l.dump.Args))
		if arg.Hidden() || arg.Offset < 0 {
			continue
		}
		for offset := arg.Offset; offset+dump.PointerSize <= end; offset++ {
			address := le.Uint64(l.dump.Args[offset:])
			b := space.find(address)
			switch {
			case b == nil && address != 0 && arg.Kind == "global_buffer":
				l.say("warning: the argument of %s at offset %d is %#x, which lies in no allocation that its GPU can reach; what it points to is not captured",
					names.Short(l.kernel, nameWidth), offset, address)
				continue
			case b == nil:
				continue
			case b.code:
				l.reach(b)
				l.dump.CodePointers = append(l.dump.CodePointers, uint64(offset))
			default:
				l.reach(b)
				l.dump.Pointers = append(l.dump.Pointers, dump.Pointer{Offset: uint64(offset), Region: b.region, Delta: address - b.Address})
			}
			offset += dump.PointerSize - 1
		}
	}
}

// reach puts a block in the dump, once.
func (l *launch) reach(b *block) {
	if l.reachesCode = l.reachesCode || b.code; b.region == nil && !b.code {
		b.region = &dump.Region{ID: len(l.saved), Address: b.Address, Size: b.Size, Host: b.Host, Globals: b.globals}
		l.saved, l.dump.Regions = append(l.saved, b), append(l.dump.Regions, b.region)
	}
}

func (l *launch) saveBlock(b *block, space *space) (err error) {
	if b.Size >= slowToSave {
		l.say("%s: saving %v, of %d MiB", l.name, b.region, b.Size>>20)
	}
	scan := scanner{space: space, reach: l.reach}
	file := l.store.create(l.dump.Path(b.region.File()), b.Size)
	b.content, err = file.finish(l.held.Read(b.Address, b.Size, func(chunk []byte) error {
		scan.add(chunk)
		return file.add(chunk)
	}))
	if b.region.Links = uint64(len(scan.links)) / dump.PointerSize; err == nil && b.region.Links > 0 {
		err = l.store.saveBytes(l.dump.Path(b.region.LinksFile()), scan.links)
	}
	return err
}

// After adds the result to the dump.
func (l *launch) After() {
	if l.folder != "" {
		err := l.saveResult()
		if l.finished = err == nil; err != nil {
			l.Failed(err)
		}
	}
	l.held, l.dump, l.saved = nil, nil, nil
}

func (l *launch) saveResult() error {
	after := l.dump.Path(dump.AfterFolder)
	if err := os.Mkdir(after, 0o777); err != nil {
		return err
	}
	for _, b := range l.saved {
		if !b.exists(l.held) {
			continue
		}
		file := l.store.create(filepath.Join(after, b.region.File()), b.Size)
		file.unless = &b.content
		content, err := file.finish(l.held.Read(b.Address, b.Size, file.add))
		if err != nil {
			return fmt.Errorf("%v, after the launch: %w", b.region, err)
		}
		if b.region.Outcome = dump.Changed; content == b.content {
			b.region.Outcome = dump.Unchanged
		}
	}
	l.dump.Finished = true
	next := filepath.Join(after, dump.ManifestFile)
	if err := os.WriteFile(next, l.dump.Manifest(), 0o666); err != nil {
		return err
	}
	return os.Rename(next, l.dump.Path(dump.ManifestFile))
}
