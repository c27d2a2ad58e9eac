package hip

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/rewrite"
	"github.com/wavegraft/wavegraft/tool"
)

// placer inserts a library's probes into one kernel.
type placer struct {
	*tool.Kernel
	returned map[uint32]rewrite.WaveValue // by the id of the probe that returns it
}

func place(k *tool.Kernel, probes []*probe) error {
	pl := placer{k, map[uint32]rewrite.WaveValue{}}
	for _, p := range probes {
		for _, parameter := range p.parameters {
			if _, known := pl.returned[parameter.Index]; parameter.From == returned && !known {
				pl.returned[parameter.Index] = k.NewWaveValue(parameter.dwords())
			}
		}
	}
	for _, p := range probes {
		if p.sites == nil {
			continue
		}
		takesAccess := slices.ContainsFunc(p.parameters, func(p parameter) bool { return p.From == address || p.From == size || p.From == access })
		for id, at := range p.sites.in(k, takesAccess) {
			if err := pl.call(p, at, id); err != nil {
				return fmt.Errorf("probe %s: %v at %#x %w", p.Name, at.inst, at.address, err)
			}
			p.placed.Store(true)
		}
	}
	return nil
}

func (pl placer) call(p *probe, at site, id int) error {
	call := rewrite.Call{Function: p.Function, SkipIdle: at.idles()}
	for _, parameter := range p.parameters {
		arg, err := pl.argument(parameter, at, id)
		if err != nil {
			return err
		}
		call.Args = append(call.Args, arg)
	}
	if p.result.From == plain {
		call.Result = rewrite.IntoValue(pl.returned[p.id])
	} else {
		into, err := at.operand(p.result)
		if err != nil {
			return err
		}
		if into.Kind != isa.Register || into.High {
			return errors.New("has no whole register there for the probe to write")
		}
		into.Reg.Count = min(into.Reg.Count, uint16(p.Result))
		call.Result = rewrite.IntoRegister(into.Reg)
	}
	pl.Call(at.Site, call)
	return nil
}

func (pl placer) argument(p parameter, at site, id int) (rewrite.Arg, error) {
	switch p.From {
	case siteID:
		return rewrite.Number(uint64(id)), nil
	case location:
		return rewrite.Number(at.address), nil
	case line:
		source, _ := pl.Object.UserLine(at.address)
		return rewrite.Number(uint64(source.Line)), nil
	case constant:
		return rewrite.Number(uint64(p.Index)), nil
	case execMask:
		return rewrite.Register(pl.Graph.Set.Exec()), nil
	case returned:
		return rewrite.Value(pl.returned[p.Index]), nil
	case address, size, access:
		if at.access == nil {
			return rewrite.Arg{}, fmt.Errorf("is no memory access, so it has no %v", p.From)
		}
		return accessArgument(p.From, *at.access), nil
	}
	operand, err := at.operand(p)
	if operand.Reg == isa.VCC {
		operand.Reg = pl.Graph.Set.VCC()
	}
	return rewrite.Operand(operand), err
}

func accessArgument(from source, a rewrite.Access) rewrite.Arg {
	switch from {
	case address:
		return rewrite.Address(a)
	case size:
		return rewrite.Number(uint64(a.Bytes))
	}
	return rewrite.Number(uint64(a.Space-rewrite.Global)<<2 | uint64(a.Kind)) // an atomic is a load and a store
}

// operandRoles are what wavegraft::operand counts through: the sources, or what a memory instruction sends.
var operandRoles = []isa.Role{isa.Src0, isa.Src1, isa.Src2, isa.VData, isa.SData, isa.Data0, isa.Data1}

func (at site) operand(p parameter) (isa.Operand, error) {
	roles, skip := operandRoles, p.Index
	switch p.From {
	case sgpr, vgpr, agpr:
		return p.register().Operand(), nil
	case result:
		roles = []isa.Role{isa.VDst, isa.SDst}
	}
	for _, role := range roles {
		if operand := at.inst.Operand(role); operand.Kind != isa.None {
			if skip == 0 {
				return operand, nil
			}
			skip--
		}
	}
	if p.From == result {
		return isa.Operand{}, errors.New("has no result; narrow the probe's site")
	}
	return isa.Operand{}, fmt.Errorf("has no operand %d; narrow the probe's site", p.Index)
}
