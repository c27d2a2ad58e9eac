package container

import (
	"errors"
	"io"
	"io/fs"

	"github.com/wavegraft/wavegraft/target"
)

// Kind says what form an entry's code has.
type Kind string

// The kinds of GPU code.
const (
	Loadable    Kind = "elf"     // a code object that a runtime can load
	Relocatable Kind = "elf-rel" // machine code that still needs linking
	Bitcode     Kind = "bitcode" // LLVM IR, compiled when the program is linked
	SPIRV       Kind = "spirv"   // compiled when it is loaded
)

// IsMachineCode reports whether code of this kind is compiled, so that it has instructions.
func (k Kind) IsMachineCode() bool { return k == Loadable || k == Relocatable }

// Extension returns the usual end of a file name for this kind, with its dot.
func (k Kind) Extension() string {
	return map[Kind]string{Loadable: ".hsaco", Relocatable: ".o", Bitcode: ".bc", SPIRV: ".spv"}[k]
}

// Entry is one piece of GPU code. Its strings come from the file and may hold any bytes.
type Entry struct {
	File   string // the file that was opened, or the one in a folder or process
	Member string // the archive member, or the key in a kpack archive; often empty
	Target string // the full target id, such as "gfx90a:xnack-", or "amdgcnspirv"
	Kind   Kind
	Size   int64 // after decompression

	// Bundle is the same for entries that are builds of the same code, of which a runtime loads
	// one. Bundles are numbered from 1 in each File; code that stands alone has 0.
	Bundle int

	data   region
	reader *reader
	stubs  func() stubIndex // nil outside a host ELF file
}

// ID returns the parsed Target, or the zero ID for SPIR-V and for an unknown processor.
func (e *Entry) ID() target.ID {
	id, _ := target.Parse(e.Target)
	return id
}

// Bytes reads the code, decompressed, into a new slice. The entries of a compressed bundle are
// read fastest in their order.
func (e *Entry) Bytes() ([]byte, error) {
	data, err := e.data.bytes()
	return data, e.wrap(err)
}

// WriteTo writes the code, decompressed, without holding it in memory.
func (e *Entry) WriteTo(w io.Writer) (int64, error) {
	n, err := e.data.writeTo(w)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Op == "write" {
		return n, err
	}
	return n, e.wrap(err)
}

// Offset returns where in its file the code starts, or the compressed data that holds it.
func (e *Entry) Offset() int64 { return e.data.fileOffset() }

// URI returns the code object URI that names the entry, or "" if it is compressed.
func (e *Entry) URI() string {
	if _, compressed := e.data.source.(*inflated); compressed || e.reader.path == "" {
		return ""
	}
	return formatURI(e.reader.path, e.data.start, e.Size)
}

func (e *Entry) wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{File: e.reader.place(), Offset: e.data.fileOffset(), Err: err}
}
