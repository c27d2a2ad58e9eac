package memtrace

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/results/trace"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// annotation is what Instrument tells the run, which may be another process.
type annotation struct {
	Version int    `msgpack:"version"` // also of the records
	Entry   uint64 `msgpack:"entry"`   // the original kernel's
	Scalar  bool   `msgpack:"scalar"`
	Opaque  int    `msgpack:"opaque"` // instructions whose addresses cannot be known
	// Compiled marks code from the LLVM plugin, which has its own table.
	Compiled bool `msgpack:"compiled,omitempty"`
	// Sites is indexed by a record's tag.
	Sites []annotatedSite `msgpack:"sites"`
}

const annotationVersion = 1

type annotatedSite struct {
	_msgpack    struct{} `msgpack:",as_array"` //nolint:unused // the encoder reads the tag
	Address     uint64
	Part, Bytes int
	Space       rewrite.Space
	Kind        rewrite.Kind
}

// Instrument implements tool.Tool.
func (t *Tool) Instrument(k *tool.Kernel) error {
	h := generations[k.Object.Target.Processor.Family]
	if h == nil {
		return fmt.Errorf("the memory accesses of %v cannot be traced", k.Object.Target.Processor)
	}
	if compiledIn(k) {
		return connectCompiled(k)
	}
	note := annotation{Version: annotationVersion, Entry: k.Kernel.Entry, Scalar: t.Scalar}
	for _, block := range k.Graph.Blocks {
		for i, inst := range block.Insts {
			if rewrite.Opaque(inst.Inst) {
				note.Opaque++
			}
			for part, a := range k.Accesses(inst) {
				if a.Space != rewrite.Constant || t.Scalar {
					k.Insert(rewrite.Before(block, i), probe{a, h, k.Context(), uint32(len(note.Sites))}.emit)
					note.Sites = append(note.Sites, annotatedSite{Address: inst.Address, Part: part, Bytes: a.Bytes, Space: a.Space, Kind: a.Kind})
				}
			}
		}
	}
	data, err := msgpack.Marshal(note)
	k.Annotate(data)
	return err
}

// kernel gathers what all dispatches of one kernel of one code object did.
type kernel struct {
	*hardware
	byTag     []*site           // nil for one that this run leaves out
	tags      map[uint32]uint32 // translates those of compiled code; nil for probes
	arguments []argument
	traffic   map[string]*results.Traffic // by name
}

type site struct {
	results.Access
	location *trace.Location
	last     *precedent // nil before the first row
}

func (t *Tool) newKernel(d *tool.Dispatch) (*kernel, error) {
	sites, note, err := t.sitesOf(d)
	if err != nil {
		return nil, err
	}
	k := &kernel{
		hardware: generations[d.Object.Target.Processor.Family], byTag: make([]*site, len(sites)),
		arguments: argumentsOf(d, note.Entry), traffic: map[string]*results.Traffic{},
	}
	if note.Compiled {
		k.tags = compiledTags(sites)
	}
	var traced []results.Site
	var tags []int
	for tag, s := range sites {
		if s.CodeObject = d.CodeObject; s.Space != constant || t.Scalar {
			traced, tags = append(traced, s), append(tags, tag)
		}
	}
	locations := t.writer.Define(trace.Kernel{Name: d.Kernel.Name, Entry: note.Entry, Lanes: d.Kernel.Descriptor.Lanes(), Dies: k.dieRegister != 0}, traced)
	for i, tag := range tags {
		k.byTag[tag] = &site{Access: results.Access{Site: traced[i]}, location: &locations[i]}
	}
	return k, nil
}

// maxLaneBytes is the most that one instruction moves for a lane.
const maxLaneBytes = 128

var errAnnotation = errors.New("its table of accesses is damaged, or from another version of wavegraft: instrument the original again")

// sitesOf returns the sites that a kernel's records name by their tags.
func (t *Tool) sitesOf(d *tool.Dispatch) (sites []results.Site, note annotation, err error) {
	// Skipping finds a list that claims more than there is, for which Unmarshal would first make room.
	whole := msgpack.NewDecoder(bytes.NewReader(d.Annotation)).Skip() == nil
	if !whole || msgpack.Unmarshal(d.Annotation, &note) != nil || note.Version != annotationVersion {
		return nil, note, errAnnotation
	}
	if note.Compiled {
		sites, err = compiledSites(d.Object, d.Kernel.Name)
		return sites, note, err
	}
	if note.Opaque > 0 {
		t.run.Printf("memtrace leaves out %d instructions of %s that reach images or the global data share", note.Opaque, d.Kernel.Name)
	}
	if t.Scalar && !note.Scalar {
		t.run.Printf("%s was instrumented without scalar loads, so they are not traced", d.Kernel.Name)
	}
	set, err := isa.For(d.Object.Target.Processor, d.Kernel.Descriptor.Lanes())
	if err != nil {
		return nil, note, err
	}
	for _, s := range note.Sites {
		inst, err := set.Decode(d.Object.Code(s.Address))
		if err != nil || s.Space > rewrite.Constant || s.Kind > rewrite.Atomic || s.Bytes < 1 || s.Bytes > maxLaneBytes {
			return nil, note, errAnnotation
		}
		line, _ := d.Object.UserLine(s.Address)
		function, _ := d.Object.FunctionAt(s.Address)
		sites = append(sites, results.Site{
			Address: s.Address, Part: s.Part, Mnemonic: inst.Mnemonic(), Function: function.Name,
			File: line.File, Line: line.Line, Column: line.Column, Space: s.Space.String(), Kind: s.Kind.String(), LaneBytes: s.Bytes,
		})
	}
	return sites, note, nil
}
