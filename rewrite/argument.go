package rewrite

import (
	"errors"

	"github.com/wavegraft/wavegraft/isa"
)

// Arg is an argument of a call. A value that is narrower than its parameter is padded with zeros,
// and one that is wider is cut.
type Arg struct {
	reads []isa.Reg
	pair  bool // it needs two VGPRs, aligned as a tuple
	emit  func(f *frame, into isa.Reg)
}

// Number passes the same number each time.
func Number(value uint64) Arg {
	return Arg{emit: func(f *frame, into isa.Reg) {
		for i := range int(into.Count) {
			f.Op(isa.VMovB32, dword(into, i), isa.Const(int64(int32(value>>(32*i)))))
		}
	}}
}

// Register passes registers as they are at the site: SGPRs, VGPRs, AGPRs, EXEC, VCC, M0 or SCC.
func Register(r isa.Reg) Arg {
	return Arg{reads: []isa.Reg{r}, emit: func(f *frame, into isa.Reg) {
		for i := range int(into.Count) {
			if i < int(r.Count) {
				f.original(dword(into, i), dword(r, i))
			} else {
				f.Op(isa.VMovB32, dword(into, i), zero)
			}
		}
	}}
}

// Operand passes an instruction's register or constant as it is at the site, before any modifier.
func Operand(operand isa.Operand) Arg {
	if operand.Kind != isa.Register {
		return Number(operand.Value)
	}
	if operand.Reg.Index == isa.Null.Index && operand.Reg.File == isa.Scalar {
		return Number(0)
	}
	arg := Register(operand.Reg)
	if whole := arg.emit; operand.High {
		arg.emit = func(f *frame, into isa.Reg) {
			whole(f, into)
			f.Op(isa.VLshrrevB32, dword(into, 0), number(16), dword(into, 0).Operand())
		}
	}
	return arg
}

// Value passes what a wave value of one or two dwords holds.
func Value(v WaveValue) Arg {
	return Arg{emit: func(f *frame, into isa.Reg) {
		f.Read(v, func(sgprs isa.Reg) { Register(sgprs).emit(f, into) })
	}}
}

// Address passes each lane's address, as Builder.Address gives it, at a site in front of the access.
func Address(a Access) Arg {
	return Arg{reads: a.Operands(), pair: true, emit: func(f *frame, into isa.Reg) { f.Address(a, into) }}
}

// Result says what becomes of the value that a call returns. The zero Result drops it.
type Result struct {
	value WaveValue
	reg   isa.Reg
}

// IntoValue keeps what the first lane returned.
func IntoValue(v WaveValue) Result { return Result{value: v} }

// IntoRegister overwrites the kernel's own registers: VGPRs or AGPRs in the lanes that are on, and
// SGPRs or VCC with what the first of those returned.
func IntoRegister(r isa.Reg) Result { return Result{reg: r} }

func (r Result) check(f *Function) error {
	switch {
	case max(r.value.dwords, int(r.reg.Count)) > f.Result:
		return errors.New("it returns fewer bytes than its result takes")
	case r.reg.File == isa.Special || r.reg.File == isa.Scalar && r.reg.Index > isa.VCCHi.Index:
		return errors.New("of the scalar registers, only SGPRs and VCC can take its result")
	}
	return nil
}
