// Package dump reads and writes the folder that holds one launch: a manifest, the kernel's
// arguments, and the memory that they lead to. docs/replay.md gives the format.
package dump

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Version is that of the lines which capture adds to a manifest.
const Version = 1

// The files of a dump, and the folder for the regions that the launch changed.
const (
	ManifestFile = "manifest.txt"
	ArgsFile     = "args.bin"
	CodeFile     = "code.hsaco"
	AfterFolder  = "after"
)

// PointerSize is the size of an address, and of each offset in a file of links.
const PointerSize = 8

// Both are far more than any runtime is given.
const (
	maxArgs = 1 << 20
	maxCode = 4 << 30
)

// ErrTexture means that the launch needs texture or surface objects.
var ErrTexture = errors.New("the launch uses texture or surface objects, which a dump cannot bring back")

// Dump is one launch.
type Dump struct {
	Dir    string
	Kernel string
	Launch Launch
	Args   []byte
	// Regions are in the manifest's order.
	Regions  []*Region
	Pointers []Pointer

	// The rest is known only of a captured launch.
	Captured     bool
	CodeBase     uint64   // where the code object was loaded
	CodePointers []uint64 // offsets in Args of addresses in the code object
	Textures     bool     // it is only written: such a dump is refused
	Cooperative  bool     // the kernel has a barrier across the grid
	Finished     bool     // the kernel ran to its end, so the dump holds a result

	argsLine   int // of the first line that needs the arguments
	codeLine   int
	launchLine int
}

// StatesLaunch reports whether the manifest has a launch line. Without one, Launch is a single work-item.
func (d *Dump) StatesLaunch() bool { return d.launchLine > 0 }

// Launch is the shape of a dispatch.
type Launch struct {
	Groups, Group [3]uint32
	LDS           uint32 // dynamic

	Items        [3]uint32 // the grid in work-items if its last groups are partial, else zero
	Dimensions   int
	GlobalOffset [3]uint64
	Scratch      uint32 // bytes per work-item
}

// Outcome is what the captured launch did to a region.
type Outcome uint8

// A region's outcome is Unknown if the launch did not finish, or the region was freed meanwhile.
const (
	Unknown Outcome = iota
	Unchanged
	Changed
)

// Region is an allocation, or a section of the code object's variables.
type Region struct {
	ID      int
	Address uint64 // in the program; 0 if the manifest does not tell
	Size    uint64
	Globals bool
	Host    bool   // it lay in host memory
	Links   uint64 // how many pointers it holds
	Outcome Outcome

	line int
}

// Pointer is an address among the arguments.
type Pointer struct {
	Offset uint64
	Region *Region
	Delta  uint64

	line int
}

// String names the region as the manifest does.
func (r *Region) String() string { return fmt.Sprint(r.kind(), " ", r.ID) }

func (r *Region) kind() string {
	if r.Globals {
		return "globals"
	}
	return "alloc"
}

// File is the name of the file with the region's bytes before the launch.
func (r *Region) File() string { return fmt.Sprintf("%s-%d.bin", r.kind(), r.ID) }

// AfterFile is the file with its bytes after the launch, unless its Outcome is Unknown.
func (r *Region) AfterFile() string {
	if r.Outcome == Changed {
		return filepath.Join(AfterFolder, r.File())
	}
	return r.File()
}

// LinksFile is the file with the offsets of its pointers.
func (r *Region) LinksFile() string { return fmt.Sprintf("links-%d.bin", r.ID) }

// Error is a fault in a manifest, or in what one of its lines stands for.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Path returns where one of the dump's files lies.
func (d *Dump) Path(file string) string { return filepath.Join(d.Dir, file) }

func (d *Dump) errorAt(line int, err error) error { return &Error{d.Path(ManifestFile), line, err} }

// Open reads the manifest and the arguments, and checks that the other files fit them.
func Open(dir string) (*Dump, error) {
	text, err := readLimited(filepath.Join(dir, ManifestFile), maxManifest)
	if errors.Is(err, fs.ErrNotExist) {
		if inner, _ := fs.Glob(os.DirFS(dir), "*/"+ManifestFile); len(inner) > 0 {
			return nil, fmt.Errorf("%s is a folder of dumps: name one of them, such as %s", dir, filepath.Join(dir, filepath.Dir(inner[0])))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a dump: %w", dir, err)
	}
	d, err := Parse(dir, text)
	if err != nil {
		return nil, err
	}
	if err := d.readArgs(); err != nil {
		return nil, err
	}
	for _, r := range d.Regions {
		if err := d.checkFiles(r); err != nil {
			return nil, d.errorAt(r.line, err)
		}
	}
	return d, nil
}

// sizeOf refuses what is not a plain file: opening a pipe would wait for ever.
func sizeOf(path string) (uint64, error) {
	info, err := os.Stat(path)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return 0, fmt.Errorf("%s: %w", path, pathError.Err)
	}
	if err != nil || !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a regular file", path)
	}
	return uint64(info.Size()), nil
}

func readLimited(path string, limit uint64) ([]byte, error) {
	size, err := sizeOf(path)
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", path, size, limit)
	}
	return os.ReadFile(path)
}

func (d *Dump) readArgs() (err error) {
	d.Args, err = readLimited(d.Path(ArgsFile), maxArgs)
	switch {
	case err != nil && d.argsLine > 0:
		return d.errorAt(d.argsLine, err)
	case errors.Is(err, fs.ErrNotExist): // a kernel may take no arguments
		return nil
	case err != nil:
		return err
	}
	size := uint64(len(d.Args))
	outside := func(offset uint64) error {
		if offset > size || size-offset < PointerSize {
			return fmt.Errorf("a pointer at offset %d lies past the end of %s, which has %d bytes", offset, ArgsFile, size)
		}
		return nil
	}
	for _, p := range d.Pointers {
		if err := outside(p.Offset); err != nil {
			return d.errorAt(p.line, err)
		}
	}
	for _, offset := range d.CodePointers {
		if err := outside(offset); err != nil {
			return d.errorAt(d.argsLine, err)
		}
	}
	return nil
}

func (d *Dump) checkFiles(r *Region) error {
	check := func(file string, want uint64) error {
		if want == 0 && !exists(d.Path(file)) {
			return nil
		}
		size, err := sizeOf(d.Path(file))
		if err == nil && size != want {
			err = fmt.Errorf("%v size mismatch: %s has %d bytes, not %d", r, d.Path(file), size, want)
		}
		return err
	}
	err := check(r.File(), r.Size)
	if err == nil && r.Outcome == Changed {
		err = check(r.AfterFile(), r.Size)
	}
	if err == nil && r.Links > 0 {
		err = check(r.LinksFile(), r.Links*PointerSize)
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ReadLinks returns the offsets at which a region holds pointers, in ascending order.
func (d *Dump) ReadLinks(r *Region) ([]uint64, error) {
	if r.Links == 0 {
		return nil, nil
	}
	data, err := os.ReadFile(d.Path(r.LinksFile()))
	if err != nil {
		return nil, err
	}
	links := make([]uint64, len(data)/PointerSize)
	var next uint64
	for i := range links {
		links[i] = binary.LittleEndian.Uint64(data[i*PointerSize:])
		if links[i] < next || links[i] > r.Size || r.Size-links[i] < PointerSize {
			return nil, fmt.Errorf("%s: offset %d is out of order, or past the end of %v", d.Path(r.LinksFile()), links[i], r)
		}
		next = links[i] + PointerSize
	}
	return links, nil
}

// ReadCode returns the code object of a captured dump.
func (d *Dump) ReadCode() ([]byte, error) {
	image, err := readLimited(d.Path(CodeFile), maxCode)
	if err != nil {
		return nil, d.errorAt(max(d.codeLine, 1), err)
	}
	return image, nil
}
