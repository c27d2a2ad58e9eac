package hip

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/hostcall"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/rewrite"
)

// The symbols that WAVEGRAFT_DEFINE makes for a probe end in its name.
const (
	aboutPrefix  = "wavegraft_about_"
	callerPrefix = "wavegraft_caller_"

	startFunction = "wavegraft_start"
)

// about is what wavegraft.h stores about a probe.
type about struct {
	ABI, ID, Count uint32
	Result         parameter
	Parameters     [12]parameter
	Site           [256]byte
}

type parameter struct {
	From         source
	Bytes, Index uint32
}

func (p parameter) dwords() int { return int(p.Bytes+3) / 4 }

// source says where a parameter's value comes from.
type source uint32

// In the order of wavegraft.h.
const (
	plain source = iota
	siteID
	location
	line
	constant
	execMask
	sgpr
	vgpr
	agpr
	operand
	result
	address
	size
	access
	returned
)

var sourceNames = [...]string{"plain", "site_id", "location", "line", "constant", "exec_mask", "sgpr", "vgpr", "agpr",
	"operand", "result", "address", "size", "access", "returned"}

func (s source) String() string { return "wavegraft::" + sourceNames[s] }

// probe is a function of a library. Its sites are nil if a tool in Go places it.
type probe struct {
	*rewrite.Function
	id         uint32
	result     parameter
	parameters []parameter
	sites      *sites
	placed     atomic.Bool
}

func readProbes(object *codeobj.Object) (probes []*probe, err error) {
	if object.Relocatable {
		return nil, errors.New("it is not linked; build it with --genco, or without -fgpu-rdc")
	}
	for _, relocation := range object.Relocations() {
		if symbol := relocation.Symbol; symbol.Name != "" && !symbol.Defined {
			return nil, fmt.Errorf("it uses %s, which it does not define", names.Demangle(symbol.Name))
		}
	}
	for _, symbol := range object.Symbols() {
		if name, ok := strings.CutPrefix(symbol.Name, aboutPrefix); ok {
			p, err := readProbe(object, name, symbol.Value)
			if err != nil {
				return nil, fmt.Errorf("probe %s: %w", name, err)
			}
			probes = append(probes, p)
		}
	}
	if !slices.ContainsFunc(probes, func(p *probe) bool { return p.Name != startFunction }) {
		return nil, errors.New("it defines no probe: use WAVEGRAFT_PROBE from <wavegraft.h>")
	}
	slices.SortFunc(probes, func(a, b *probe) int { return cmp.Compare(a.id, b.id) })
	return probes, nil
}

func readProbe(object *codeobj.Object, name string, at uint64) (p *probe, err error) {
	var a about
	stored, _ := object.Read(at, binary.Size(a)) // nothing fails to decode
	_, err = binary.Decode(stored, binary.LittleEndian, &a)
	caller := object.Kernel(callerPrefix + name)
	switch {
	case a.ABI > hostcall.ABI:
		return nil, errors.New("it was built with the wavegraft.h of a newer release")
	case err != nil || caller == nil || a.Count > uint32(len(a.Parameters)) ||
		slices.ContainsFunc(append(a.Parameters[:], a.Result), func(p parameter) bool { return p.From > returned || p.Bytes > 8 }):
		return nil, errors.New("its description is damaged")
	}
	p = &probe{id: a.ID, result: a.Result, parameters: a.Parameters[:a.Count]}
	if p.Function, err = rewrite.NewFunction(object, caller); err != nil {
		return nil, err
	}
	p.Name, p.Result = name, a.Result.dwords()
	for _, parameter := range p.parameters {
		p.Params = append(p.Params, parameter.dwords())
	}
	if text, _, _ := bytes.Cut(a.Site[:], []byte{0}); len(text) > 0 {
		if p.sites, err = parseSites(string(text)); err == nil {
			err = p.checkSignature()
		}
	}
	return p, err
}

// checkSignature refuses what no site of the probe's kind could supply.
func (p *probe) checkSignature() error {
	for i, parameter := range p.parameters {
		if why := p.sites.lacks(parameter); why != "" {
			return fmt.Errorf("parameter %d %s", i+1, why)
		}
	}
	switch from := p.result.From; from {
	case plain:
	case sgpr, vgpr, agpr, operand, result:
		if why := p.sites.lacks(p.result); why != "" {
			return fmt.Errorf("its result %s", why)
		}
	default:
		return fmt.Errorf("it returns %v, which is no register", from)
	}
	return nil
}
