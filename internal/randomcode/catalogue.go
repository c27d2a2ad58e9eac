// Package randomcode makes seeded random functions whose instructions often depend on each other, so that
// tests can compare an analysis with the judge on every kind of instruction.
package randomcode

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"sync"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

// catalogue holds an example of each form of each operation, in groups of like operations.
type catalogue struct {
	groups [][]isa.Inst
	common []isa.Inst // what a rewriter inserts
}

var (
	// These end or divide a function, belong to graphics, or mean nothing on their own.
	// LLVM cannot tell from its bits which registers an image instruction reads.
	unwanted = regexp.MustCompile(`clause|code_end|s_trap|sethalt|setkill|s_rfe|subvector|vskip|_fork|_join|gpr_idx|` +
		`s_alloc|illegal|ld_scale|interp|param_load|direct_load|^exp$|_gs_reg|image|ds_gws|ordered|s_delay|_block$|s_wait_event|s_wait_idle|sendmsghalt`)
	// Each of these is a group of its own, because rules single them out.
	special = regexp.MustCompile(`accvgpr_\w+|mfma_f64|smfmac|mfma_scale|mfma|wmma|v_dot|permlane|div_fmas|v_cmpx|v_cmp|lane_b32|[sg]etreg|` +
		`movrel|sendmsg|fma.?_f64|cndmask|v_addc|v_subb|_co_|saveexec|store_dwordx[34]|_lds_|d16|atomic|s_wait\w+|s_barrier|denorm|fp[48]|_nop|inv|_wb|mix`)
	common = regexp.MustCompile(`^(v_(read|write|readfirst)lane_b32|v_mov_b32|s_mov_b(32|64)|s_add_u32|s_cselect_b32|s_or_saveexec_b(32|64)|s_nop|` +
		`s_load_dwordx2|(global|scratch|buffer)_(load|store)_dword|global_atomic_add_x2|v_cmp_eq_u32|v_cndmask_b32|v_add_co_u32)$`)
)

var catalogues sync.Map

func catalogueOf(set *isa.Set) *catalogue {
	c, _ := catalogues.LoadOrStore(set, sync.OnceValue(func() *catalogue { return newCatalogue(set) }))
	return c.(func() *catalogue)()
}

func newCatalogue(set *isa.Set) *catalogue {
	c, groups := new(catalogue), map[string]int{}
	for _, inst := range examples(set) {
		name := inst.Op().String()
		if unwanted.MatchString(name) || inst.Is(isa.Branch|isa.Call|isa.EndProgram) {
			continue
		}
		if common.MatchString(name) && inst.Encoding() != isa.SDWA {
			c.common = append(c.common, inst)
		}
		key := special.FindString(name)
		if key == "" {
			key = fmt.Sprint(inst.Encoding(), inst.Is(isa.Transcendental), inst.Is(isa.Store))
		}
		if _, ok := groups[key]; !ok {
			groups[key], c.groups = len(c.groups), append(c.groups, nil)
		}
		c.groups[groups[key]] = append(c.groups[groups[key]], inst)
	}
	return c
}

var registerHalf = regexp.MustCompile(`\d\.[lh]`)

// judgeReads reports whether LLVM 22 reads an instruction rightly by default. On gfx12 it knows no halves of registers.
func judgeReads(inst isa.Inst) bool {
	return inst.Set().Processor().Family != target.GFX12 || !inst.Is(isa.VALU) || !registerHalf.MatchString(inst.String())
}

// examples decodes every value of the bits in which opcodes lie, with few other bits set.
func examples(set *isa.Set) (all []isa.Inst) {
	type form struct {
		op       isa.Op
		encoding isa.Encoding
		roles    [3]bool
	}
	seen := map[form]bool{}
	var code [24]byte
	try := func(first, second uint32) {
		binary.LittleEndian.PutUint64(code[:], uint64(second)<<32|uint64(first))
		inst, err := set.Decode(code[:])
		if err != nil || inst.Field(isa.TFE)|inst.Field(isa.LWE)|inst.Field(isa.GDS) != 0 {
			return
		}
		f := form{op: inst.Op(), encoding: inst.Encoding()}
		for i, role := range [...]isa.Role{isa.VDst, isa.SAddr, isa.SOffset} {
			f.roles[i] = inst.Operand(role).Kind == isa.Register
		}
		if seen[f] || !judgeReads(inst) {
			return
		}
		if f.op != isa.VDual {
			_, err = inst.With() // refuses registers of the wrong file
		}
		if err == nil {
			seen[f], all = true, append(all, inst)
		}
	}
	const sdwa, dpp, vgpr = 0xf9, 0xfa, 0x100
	for high := range uint32(1 << 18) {
		first := high << 14
		if first>>31 == 0 { // VOP2 and VOPC
			if first>>14&7 == 0 {
				try(first|vgpr, 0)
				try(first|sdwa, 0x06060600)
				try(first|sdwa, 0x06060000)
				try(first|dpp, 0xff00e400)
			}
			continue
		}
		for _, second := range [...]uint32{0, vgpr, vgpr << 9, vgpr | vgpr<<9, vgpr | vgpr<<9 | vgpr<<18, 0x18020100, 0x18000100, 0x7f0000, 0x7c0000, 0x7d0000, 0x80000000, 0x100000} {
			try(first, second)
			try(first|0x7c, second)
		}
	}
	for op := range uint32(256) {
		try(0xbe800000|op<<8, 0) // SOP1
		for _, words := range [...][2]uint32{{0, 0}, {vgpr, 0}, {sdwa, 0x00060600}, {dpp, 0xff00e400}} {
			try(0x7e000000|op<<9|words[0], words[1]) // VOP1
		}
	}
	return all
}
