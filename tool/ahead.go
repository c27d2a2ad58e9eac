package tool

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
)

// The ELF note of a code object that was instrumented ahead of time.
const (
	noteName = "wavegraft"
	noteType = 1
	// Version 2 brought contexts. A note that needs none says 1, so that earlier releases read it.
	noteVersion = 2
)

type note struct {
	Version   int          `msgpack:"version"`
	Tools     []string     `msgpack:"tools"`
	Kernels   packedByName `msgpack:"kernels"`             // a legend each
	Libraries [][]byte     `msgpack:"libraries,omitempty"` // code objects that inserted code calls
}

// ErrInstrumented means that a code object has been through Instrument before.
var ErrInstrumented = errors.New("the code is already instrumented; start from the original file")

func noteOf(obj *codeobj.Object) []byte {
	for _, n := range obj.Notes() {
		if n.Name == noteName && n.Type == noteType {
			return n.Data
		}
	}
	return nil
}

// IsInstrumented reports whether a code object came from Instrument.
func IsInstrumented(obj *codeobj.Object) bool { return noteOf(obj) != nil }

// InstrumentedWith returns the names of the tools that a code object came from Instrument with, or nil.
func InstrumentedWith(obj *codeobj.Object) []string {
	var n struct {
		Tools []string `msgpack:"tools"`
	}
	_ = msgpack.Unmarshal(noteOf(obj), &n) // Recorded says what is wrong with a note
	return n.Tools
}

// Instrument returns a copy of obj in which the selected kernels are rewritten, and those
// of them that could not be. Run alone, the copy computes the same and records nothing.
func Instrument(obj *codeobj.Object, selected func(*codeobj.Kernel) bool, tools ...Tool) ([]byte, []results.Skipped, error) {
	if IsInstrumented(obj) {
		return nil, nil, ErrInstrumented
	}
	var skipped []results.Skipped
	var kernels []*rewrite.Moved
	legends := map[string]*legend{}
	for _, kernel := range obj.Kernels {
		if !selected(kernel) {
			continue
		}
		moved, legend, err := instrument(obj, kernel, tools, rewrite.ForExtend)
		if errors.As(err, new(UnusableError)) {
			return nil, nil, err
		}
		if err != nil {
			skipped = append(skipped, results.Skipped{Kernel: kernel.Name, Reason: err.Error()})
			continue
		}
		kernels, legends[kernel.Name] = append(kernels, moved), legend
	}
	for len(kernels) > 0 {
		image, err := rewrite.Extend(obj, kernels, func(totals []uint64) (codeobj.Note, error) {
			return writeNote(kernels, legends, totals, tools)
		})
		if err != nil {
			return nil, nil, err
		}
		rewritten, err := codeobj.Parse(image)
		if err != nil {
			return nil, nil, err
		}
		tried := len(kernels)
		kernels = slices.DeleteFunc(kernels, func(m *rewrite.Moved) bool {
			err := checkRewritten(obj, rewritten, m.Name)
			if err != nil {
				skipped = append(skipped, results.Skipped{Kernel: m.Name, Reason: err.Error()})
			}
			return err != nil
		})
		if len(kernels) == tried {
			return image, skipped, nil
		}
	}
	return obj.Image(), skipped, nil
}

func writeNote(kernels []*rewrite.Moved, legends map[string]*legend, totals []uint64, tools []Tool) (codeobj.Note, error) {
	n := note{Version: 1, Kernels: packedByName{}}
	for _, t := range tools {
		n.Tools = append(n.Tools, t.Name())
	}
	for i, m := range kernels {
		legends[m.Name].Totals = totals[i]
		n.addShares(legends[m.Name])
		packed, err := pack(legends[m.Name])
		if err != nil {
			return codeobj.Note{}, err
		}
		n.Kernels[m.Name] = packed
	}
	data, err := pack(n)
	return codeobj.Note{Name: noteName, Type: noteType, Data: data}, err
}

func (n *note) addShares(l *legend) {
	l.Shares = nil
	if !l.Context && !slices.ContainsFunc(l.members, func(m Member) bool { return m.Annotation != nil }) {
		return
	}
	n.Version = noteVersion
	for _, m := range l.members {
		share := shareEntry{Annotation: m.Annotation}
		if m.Library != nil {
			share.Library = n.addLibrary(m.Library.Image())
		}
		l.Shares = append(l.Shares, share)
	}
}

// addLibrary stores a library once, and returns its number.
func (n *note) addLibrary(image []byte) int {
	if i := slices.IndexFunc(n.Libraries, func(other []byte) bool { return bytes.Equal(other, image) }); i >= 0 {
		return i + 1
	}
	n.Libraries = append(n.Libraries, image)
	return len(n.Libraries)
}

// members finds the note's tools among known. A name such as "probe:count.hip" is also served by the tool "probe".
func (n *note) members(l *legend, known []Tool) (members []Member, err error) {
	for i, name := range n.Tools {
		family, _, _ := strings.Cut(name, ":")
		named := func(name string) int { return slices.IndexFunc(known, func(t Tool) bool { return t.Name() == name }) }
		found := named(name)
		if found < 0 {
			found = named(family)
		}
		if found < 0 {
			return nil, fmt.Errorf("with the tool %q, which this program lacks", name)
		}
		m := Member{Tool: known[found], Name: name}
		if i < len(l.Shares) {
			share := l.Shares[i]
			if m.Annotation = share.Annotation; share.Library < 0 || share.Library > len(n.Libraries) {
				return nil, errors.New("with probes that its note lacks")
			}
			if share.Library > 0 {
				if m.Library, err = codeobj.Parse(n.Libraries[share.Library-1]); err != nil {
					return nil, fmt.Errorf("with probes that are damaged: %w", err)
				}
			}
		}
		members = append(members, m)
	}
	return members, nil
}

// Recorded returns a kernel that Instrument rewrote, or nil if it is not one. The tools that
// it was instrumented with must be among known.
func Recorded(obj *codeobj.Object, kernel *codeobj.Kernel, known ...Tool) (*Grafted, error) {
	data := noteOf(obj)
	if data == nil {
		return nil, nil
	}
	legend, n, err := readNote(data, kernel.Name)
	if err != nil {
		return nil, fmt.Errorf("the code is instrumented, but %w", err)
	}
	if legend == nil {
		return nil, nil
	}
	g := &Grafted{object: obj, kernel: kernel, legend: legend}
	if legend.members, err = n.members(legend, known); err != nil {
		return nil, fmt.Errorf("the code is instrumented %w", err)
	}
	if g.companion, err = rewrite.Collector(obj, kernel, legend.Slots, legend.Totals); err != nil {
		return nil, err
	}
	g.Collector = g.companion.Collector
	return g, nil
}

// Tools returns the names of the tools that the kernel is instrumented with.
func (g *Grafted) Tools() (names []string) {
	for _, m := range g.Members() {
		names = append(names, m.Name)
	}
	return names
}

func readNote(data []byte, kernel string) (*legend, *note, error) {
	var header struct {
		Version int `msgpack:"version"`
	}
	// This also finds a list that claims more than the note holds, for which the library would first make room.
	if err := msgpack.Unmarshal(data, &header); err != nil {
		return nil, nil, fmt.Errorf("its note is damaged: %w", err)
	}
	if header.Version > noteVersion {
		return nil, nil, fmt.Errorf("by a newer wavegraft (format %d; this one reads up to %d)", header.Version, noteVersion)
	}
	var n note
	err := msgpack.Unmarshal(data, &n)
	if err == nil && n.Kernels[kernel] == nil {
		return nil, nil, nil
	}
	l := &legend{}
	if err == nil {
		err = msgpack.Unmarshal(n.Kernels[kernel], l)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("its note is damaged: %w", err)
	}
	return l, &n, l.check()
}
