package memtrace

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/results"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// Code that was compiled with the LLVM plugin sends the same records as the probes, and is left as it is.
// Its object holds tables with a line of JSON for each access. A record's tag is the low half of that line's address.
const (
	hook         = "wavegraft_trace" // the function that it calls
	tablePrefix  = "wavegraft_sites_"
	tableVersion = "1_"
	// readerMark tells the compiled code that its context is memtrace's.
	readerMark = 0x65636172746d656d
)

var (
	errTable    = errors.New("its table of accesses is damaged, or from another version of the LLVM plugin: compile it again")
	errNotFirst = errors.New("it was compiled with the LLVM plugin, whose code reports to the first tool: name memtrace first")
)

// compiledIn reports whether a kernel has the plugin's calls.
func compiledIn(k *tool.Kernel) bool {
	for _, block := range k.Graph.Blocks {
		if f, _ := k.Object.FunctionAt(block.Address()); strings.HasPrefix(f.Name, hook) {
			return true
		}
	}
	return false
}

func connectCompiled(k *tool.Kernel) error {
	if k.Context() != (rewrite.Context{}) {
		return errNotFirst
	}
	data, err := msgpack.Marshal(annotation{Version: annotationVersion, Entry: k.Kernel.Entry, Compiled: true})
	k.Annotate(data)
	return err
}

// informCompiled tells compiled code, which is the same for all GPUs, what the probes know from their target.
func informCompiled(d *tool.Dispatch) {
	if h := generations[d.Object.Target.Processor.Family]; h != nil {
		d.Parameters[1], d.Parameters[2], d.Parameters[3] = readerMark, uint64(h.idRegister), uint64(h.dieRegister)
	}
}

// compiledSites returns the accesses of a kernel and of all functions that are not kernels.
func compiledSites(object *codeobj.Object, kernel string) (sites []results.Site, err error) {
	for _, table := range object.Symbols() {
		if !table.Defined || !strings.HasPrefix(table.Name, tablePrefix) {
			continue
		}
		text, ok := object.Read(table.Value, int(table.Size))
		if !ok || !strings.HasPrefix(table.Name, tablePrefix+tableVersion) {
			return nil, errTable
		}
		address := table.Value
		for line := range bytes.Lines(text) {
			var s results.Site
			if json.Unmarshal(line, &s) != nil || !isValid(s) {
				return nil, errTable
			}
			s.Address, address = address, address+uint64(len(line))
			if s.Function == kernel || object.Kernel(s.Function) == nil {
				sites = append(sites, s)
			}
		}
	}
	slices.SortFunc(sites, results.Site.Compare)
	return slices.Compact(sites), nil
}

func isValid(s results.Site) bool {
	return s.LaneBytes >= 1 && s.LaneBytes <= maxLaneBytes && slices.Contains([]string{"load", "store", "atomic"}, s.Kind) &&
		slices.Contains([]string{"global", shared, scratch, flat, constant}, s.Space)
}

// compiledTags maps the addresses of sites, which compiled code sends, to their indices.
func compiledTags(sites []results.Site) map[uint32]uint32 {
	tags := make(map[uint32]uint32, len(sites))
	for i, s := range sites {
		tags[uint32(s.Address)] = uint32(i)
	}
	return tags
}
