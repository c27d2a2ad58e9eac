package kept

import (
	"bytes"
	"os"
	"strings"

	"github.com/wavegraft/wavegraft/results"
)

// The code of the kernels that a tool measured, and the source files that it names.
const (
	Listings File[Listing] = "listings.jsonl.zst"
	Sources  File[Source]  = "sources.jsonl.zst"
)

// Listing is the original code of a kernel and of what it may call.
type Listing struct {
	Kernel     string   `json:"kernel"`
	CodeObject string   `json:"code_object"`
	Files      []string `json:"files"`
	Blocks     []Block  `json:"blocks"`
	// Frames is the tree of inlined calls, and Names the functions and files in it.
	Frames []Frame  `json:"frames,omitempty"`
	Names  []string `json:"names,omitempty"`
}

// Frame is a place in a function. Frames are numbered from 1, and each comes after its caller.
type Frame struct {
	Function int `json:"function"` // in Listing.Names
	File     int `json:"file"`     // likewise
	Line     int `json:"line"`
	Caller   int `json:"caller,omitempty"`
}

// Block is a basic block, as in results.Block.
type Block struct {
	Function     string        `json:"function"`
	Callee       uint64        `json:"callee,omitempty"` // the address that it ends by calling, if that is known
	Instructions []Instruction `json:"instructions"`
}

// Instruction is an instruction with its source line, which is 0 where there is none.
type Instruction struct {
	Address uint64 `json:"address"`
	Text    string `json:"text"`
	File    int    `json:"file,omitempty"` // in Listing.Files
	Line    int    `json:"line,omitempty"`
	Frame   int    `json:"frame,omitempty"` // the innermost, if it was inlined
}

// Source is a source file as it was when the program ran.
type Source struct {
	File string `json:"file"`
	Text string `json:"text"`
}

// Place returns where one of the listing's instructions comes from, or "" and 0.
func (l *Listing) Place(inst Instruction) (file string, line int) {
	if inst.Line <= 0 || inst.File < 0 || inst.File >= len(l.Files) {
		return "", 0
	}
	return l.Files[inst.File], inst.Line
}

// Stack returns a frame and its callers, innermost first.
func (l *Listing) Stack(frame int) (stack []results.Frame) {
	name := func(i int) string {
		if i < 0 || i >= len(l.Names) {
			return ""
		}
		return l.Names[i]
	}
	for last := len(l.Frames); frame > 0 && frame <= last; {
		f := l.Frames[frame-1]
		stack = append(stack, results.Frame{Function: name(f.Function), File: name(f.File), Line: f.Line})
		frame, last = f.Caller, frame-1
	}
	return stack
}

// maxSourceSize keeps a file that debug information names from filling memory.
const maxSourceSize = 16 << 20

// ReadSource returns the text of a file that debug information names, with plain line ends and no
// byte order mark. It reports false if the file is not here, or is not text.
func ReadSource(path string) (Source, bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxSourceSize {
		return Source{}, false
	}
	data, err := os.ReadFile(path)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return Source{}, false
	}
	return Source{path, lineEnds.Replace(strings.TrimPrefix(string(data), "\ufeff"))}, true
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
