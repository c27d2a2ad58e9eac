package isa

import (
	"fmt"
	"math/bits"
	"strings"
)

// appendSymbolic prints the fields that have a small language of their own.
func (s *Set) appendSymbolic(b []byte, kind partKind, v int64) []byte {
	switch kind {
	case asWaitCounts:
		return s.appendWaitCounts(b, v)
	case asDependencyCounts:
		return s.appendDependencyCounts(b, v)
	case asDelay:
		return appendDelay(b, v)
	case asDppControl:
		b, _ = s.appendDPPControl(b, v)
		return b
	case asSwizzle:
		return s.appendSwizzle(b, v)
	case asHardwareRegister:
		return s.appendHardwareRegister(b, v)
	case asMessage:
		return s.appendMessage(b, v)
	case asIndexMode:
		return appendIndexMode(b, v)
	case asMicrocodeVersion:
		return appendMicrocodeVersion(b, v)
	case asExportTarget:
		return appendSymbol(b, symbolNames[s.variant.symbols.exportTargets], v, "invalid_target_")
	default:
		return appendSymbol(b, symbolNames[s.variant.symbols.formats], v, "")
	}
}

// count is one of the counts in a wait. At its highest it waits for nothing.
type count struct {
	name        string
	value, most int
}

// appendCounts prints the counts that wait, or all if none does.
func appendCounts(b []byte, counts []count) []byte {
	start := len(b)
	for _, all := range [...]bool{false, true} {
		for _, c := range counts {
			if all || c.value != c.most {
				b = append(appendDecimal(append(append(b, c.name...), '('), int64(c.value)), ") "...)
			}
		}
		if len(b) > start {
			break
		}
	}
	return b[:len(b)-1]
}

func (s *Set) appendWaitCounts(b []byte, v int64) []byte {
	vm, exp, lgkm := s.counts(v)
	return appendCounts(b, []count{{"vmcnt", vm, s.mostVM()}, {"expcnt", exp, s.expcnt.max()}, {"lgkmcnt", lgkm, s.lgkmcnt.max()}})
}

var dependencyFields = [...]struct {
	name string
	bitField
}{
	{"depctr_hold_cnt", bitField{7, 1}}, {"depctr_sa_sdst", bitField{0, 1}}, {"depctr_va_vdst", bitField{12, 4}},
	{"depctr_va_sdst", bitField{9, 3}}, {"depctr_va_ssrc", bitField{8, 1}}, {"depctr_va_vcc", bitField{1, 1}},
	{"depctr_vm_vsrc", bitField{2, 3}},
}

func (s *Set) appendDependencyCounts(b []byte, v int64) []byte {
	counts, rest := make([]count, 0, len(dependencyFields)), v
	for i, f := range dependencyFields {
		if i > 0 || s.holdCount {
			counts, rest = append(counts, count{f.name, f.from(v), f.max()}), rest&^f.with(-1)
		}
	}
	if rest != 0 {
		return appendHex(b, v)
	}
	return appendCounts(b, counts)
}

var (
	delayCauses = []string{
		"NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2", "TRANS32_DEP_3",
		"FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
	}
	delayFields = [...]struct {
		opening string
		names   []string
		bitField
	}{
		{"instid0(", delayCauses, bitField{0, 4}},
		{"instskip(", []string{"SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"}, bitField{4, 3}},
		{"instid1(", delayCauses, bitField{7, 4}},
	}
)

func appendDelay(b []byte, v int64) []byte {
	start := len(b)
	for _, f := range &delayFields {
		switch n := f.from(v); {
		case n >= len(f.names):
			b = fmt.Appendf(b, "%s/* invalid %s value */) | ", f.opening, strings.TrimRight(f.opening, "01("))
		case n != 0:
			b = append(append(append(b, f.opening...), f.names[n]...), ") | "...)
		}
	}
	if len(b) == start {
		return append(b, '0')
	}
	return b[:len(b)-len(" | ")]
}

var waveShifts = map[int64]string{
	0x130: "wave_shl:1", 0x134: "wave_rol:1", 0x138: "wave_shr:1", 0x13c: "wave_ror:1", 0x142: "row_bcast:15", 0x143: "row_bcast:31",
}

func (s *Set) appendDPPControl(b []byte, v int64) (_ []byte, known bool) {
	switch group, amount := v>>4, v&15; {
	case v < 0x100:
		return appendSelectors(b, "quad_perm:[", v, 4, 2, ']'), true
	case group <= 0x12 && amount != 0:
		return appendDecimal(append(b, [...]string{"row_shl:", "row_shr:", "row_ror:"}[group-0x10]...), amount), true
	case v == 0x140:
		return append(b, "row_mirror"...), true
	case v == 0x141:
		return append(b, "row_half_mirror"...), true
	case group == 0x15 && s.rowShare != "":
		return appendDecimal(append(b, s.rowShare...), amount), true
	case group == 0x16 && s.rowXMask:
		return appendDecimal(append(b, "row_xmask:"...), amount), true
	case s.waveShifts && waveShifts[v] != "":
		return append(b, waveShifts[v]...), true
	default:
		return append(b, "/* Invalid dpp_ctrl value */"...), false
	}
}

func (s *Set) appendSwizzle(b []byte, v int64) []byte {
	and, or, xor := v&31, v>>5&31, v>>10&31
	switch group := 32 - and; {
	case v >= 0xe000 && s.rotatingSwizzle:
		return fmt.Appendf(b, "swizzle(FFT,%d)", and)
	case v >= 0xc000 && s.rotatingSwizzle:
		return fmt.Appendf(b, "swizzle(ROTATE,%d,%d)", xor&1, or)
	case v>>8 == 0x80:
		return appendSelectors(b, "swizzle(QUAD_PERM,", v, 4, 2, ')')
	case v >= 0x8000:
		return appendDecimal(b, v)
	case and == 31 && or == 0 && isPowerOfTwo(xor):
		return fmt.Appendf(b, "swizzle(SWAP,%d)", xor)
	case and == 31 && or == 0 && xor > 0 && isPowerOfTwo(xor+1):
		return fmt.Appendf(b, "swizzle(REVERSE,%d)", xor+1)
	case group > 1 && isPowerOfTwo(group) && or < group && xor == 0:
		return fmt.Appendf(b, "swizzle(BROADCAST,%d,%d)", group, or)
	}
	b = append(b, `swizzle(BITMASK_PERM,"`...)
	for i := 4; i >= 0; i-- { // what becomes of a 0 and of a 1 in each bit of the lane's number
		b = append(b, "0pi1"[(or^xor)>>i&1<<1|((and|or)^xor)>>i&1])
	}
	return append(b, `")`...)
}

func isPowerOfTwo(v int64) bool { return bits.OnesCount64(uint64(v)) == 1 }

func (s *Set) appendHardwareRegister(b []byte, v int64) []byte {
	b = appendSymbol(append(b, "hwreg("...), symbolNames[s.variant.symbols.hardwareRegisters], v&63, "")
	if offset, width := v>>6&31, v>>11&31+1; offset != 0 || width != 32 {
		b = fmt.Appendf(b, ", %d, %d", offset, width)
	}
	return append(b, ')')
}

func (s *Set) appendMessage(b []byte, v int64) []byte {
	id, operation, stream := v&15, v>>4&7, v>>8&3
	if s.byteMessages {
		id, operation, stream = v&255, 0, 0
	}
	names, known := symbolNames[s.variant.symbols.messages], id|operation<<4|stream<<8
	switch {
	case int(known) < len(names) && names[known] != "":
		return append(b, names[known]...)
	case known == v:
		return fmt.Appendf(b, "sendmsg(%d, %d, %d)", id, operation, stream)
	default:
		return appendDecimal(b, v)
	}
}

func appendIndexMode(b []byte, v int64) []byte {
	if v > 15 {
		return appendHex(b, v)
	}
	b = append(b, "gpr_idx("...)
	for i, name := range [...]string{"SRC0", "SRC1", "SRC2", "DST"} {
		if v>>i&1 != 0 {
			if b = append(b, name...); v>>i > 1 {
				b = append(b, ',')
			}
		}
	}
	return append(b, ')')
}

var microcodeVersions = []string{0: "UC_VERSION_GFX7", 4: "UC_VERSION_GFX10", 6: "UC_VERSION_GFX11", 9: "UC_VERSION_GFX12"}

func appendMicrocodeVersion(b []byte, v int64) []byte {
	if v&0x1f00 != 0 {
		return appendHex(b, v)
	}
	for range bits.OnesCount64(uint64(v>>13)) - 1 {
		b = append(b, '(')
	}
	b = appendSymbol(b, microcodeVersions, v&255, "")
	for i, name := range [...]string{"|UC_VERSION_W64_BIT", "|UC_VERSION_W32_BIT", "|UC_VERSION_MDP_BIT"} {
		if rest := v >> (13 + i); rest&1 != 0 {
			if b = append(b, name...); rest > 1 {
				b = append(b, ')')
			}
		}
	}
	return b
}
