package isa

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// quickVariants has one variant for each dialect of the encodings.
var quickVariants = []string{"gfx803/64", "gfx908/64", "gfx950/64", "gfx1030/32", "gfx1100/64", "gfx1201/32"}

// forEachSet runs a test on a few sets, or if full on each that differs from those before it.
func forEachSet(t *testing.T, full bool, test func(*testing.T, *Set)) {
	t.Helper()
	seen := map[variant]bool{}
	for _, v := range variants {
		name := fmt.Sprintf("%s/%d", v.processor, v.lanes)
		kind := variant{"", v.lanes, v.rows, v.halfRows, v.unpackedD16, v.symbols}
		if slices.Contains(quickVariants, name) || full && !seen[kind] {
			seen[kind] = true
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, setFor(t, v.processor, v.lanes))
			})
		}
	}
}

func setFor(t testing.TB, name string, lanes int) *Set {
	t.Helper()
	p, err := target.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	s, err := For(p, lanes)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// llvmMC returns what llvm-mc prints for each of the inputs; nothing where it refuses one.
func llvmMC(t *testing.T, s *Set, flag, separator string, inputs []string, features ...string) []string {
	t.Helper()
	cpu := s.processor.Name
	if cpu == "gfx940" || cpu == "gfx941" {
		cpu = "gfx942"
	}
	command := exec.Command(testkit.LLVM(t, "llvm-mc"), "-triple=amdgcn-amd-amdhsa", "-mcpu="+cpu,
		fmt.Sprintf("-mattr=+wavefrontsize%d", s.lanes), flag)
	command.Args = append(command.Args, features...)
	command.Stdin = strings.NewReader(strings.Join(inputs, "\n"+separator+"\n") + "\n" + separator + "\n")
	out, _ := command.Output() // it fails if it refuses any
	answers := regexp.MustCompile(`\ts_sleep 0x7ace.*\n`).Split(string(out), -1)
	if len(answers) <= len(inputs) {
		t.Fatalf("llvm-mc stopped at %s", inputs[len(answers)-1])
	}
	return answers[:len(inputs)]
}

func hexBytes(code []byte) string { return strings.ReplaceAll(fmt.Sprintf("%# x", code), " ", ",") }

var llvmComment = regexp.MustCompile(`/\*Invalid (register|immediate)[^*]*\*/`)

func llvmDisassemble(t *testing.T, s *Set, codes [][]byte, features ...string) []string {
	t.Helper()
	inputs := make([]string, len(codes))
	for i, code := range codes {
		inputs[i] = "[" + hexBytes(code) + "]"
	}
	separator := mustBuild(t, s, SSleep, Simm16.Is(0x7ace))
	texts := llvmMC(t, s, "--disassemble", "["+hexBytes(separator.Append(nil))+"]", inputs, features...)
	for i, text := range texts {
		texts[i] = strings.TrimSpace(llvmComment.ReplaceAllString(strings.TrimPrefix(text, "\t.text\n"), ""))
	}
	return texts
}

func llvmAssemble(t *testing.T, s *Set, lines []string, features ...string) [][]byte {
	t.Helper()
	codes := make([][]byte, len(lines))
	for i, answer := range llvmMC(t, s, "-show-encoding", "s_sleep 0x7ace", lines, features...) {
		if _, encoding, ok := strings.Cut(answer, "encoding: ["); ok {
			codes[i], _ = hex.DecodeString(hexPunctuation.Replace(encoding))
		}
	}
	return codes
}

var hexPunctuation = strings.NewReplacer("0x", "", ",", "", "]\n", "")

func mustBuild(t testing.TB, s *Set, op Op, args ...Arg) Inst {
	t.Helper()
	in, err := s.Build(op, args...)
	if err != nil {
		t.Fatal(err)
	}
	return in
}

// rebuild encodes an instruction anew from what the public accessors say about it.
func rebuild(in Inst) (Inst, error) {
	if x, y := in.Halves(); x.Op() != 0 {
		return in.Set().Pair(x, y)
	}
	args := []Arg{in.Encoding()}
	for role := range NumRoles {
		if o := in.Operand(role); o.Kind != None {
			args = append(args, role.Is(o))
		}
	}
	for field := range NumFields {
		if in.HasField(field) {
			args = append(args, field.Is(in.Field(field)))
		}
	}
	return in.Set().Build(in.Op(), args...)
}

// complaints reports one mismatch for each mnemonic, and only so many.
type complaints struct {
	*testing.T
	seen map[string]bool
}

func (c *complaints) add(about, format string, args ...any) {
	c.Helper()
	if c.seen == nil {
		c.seen = map[string]bool{}
	}
	if !c.seen[about] && len(c.seen) < 50 {
		c.seen[about] = true
		c.Errorf(format, args...)
	}
}

// forSamples runs a test on instructions of every row, with the flags that LLVM needs to read them.
func forSamples(t *testing.T, test func(t *testing.T, s *Set, all []Inst, features ...string)) {
	forEachSet(t, testkit.Full(), func(t *testing.T, s *Set) {
		all := samples(t, s, samplesPerRow())
		test(t, s, slices.DeleteFunc(slices.Clone(all), func(in Inst) bool { return in.entry.fallback }))
		if s.variant.halfRows != 0 {
			test(t, s, slices.DeleteFunc(all, func(in Inst) bool { return !in.entry.fallback }), "-mattr=+real-true16")
		}
	})
}

func TestEveryOpcodePrintsAsLLVMDoes(t *testing.T) {
	forSamples(t, func(t *testing.T, s *Set, all []Inst, features ...string) {
		all = slices.DeleteFunc(all, llvmMisreads)
		codes := make([][]byte, len(all))
		for i, in := range all {
			codes[i] = in.Append(nil)
		}
		var differing []Inst
		var texts []string
		for i, want := range llvmDisassemble(t, s, codes, features...) {
			if got := all[i].String(); got != want {
				differing, texts = append(differing, all[i]), append(texts, got, want)
			}
		}
		// The two may differ on what is not legal, which shows in that neither text gives the bytes back.
		c := complaints{T: t}
		again := llvmAssemble(t, s, texts, features...)
		for i, in := range differing {
			_, err := rebuild(in)
			code := in.Append(nil)
			if err == nil && in.Encoding() != MIMG || bytes.Equal(again[2*i], code) || bytes.Equal(again[2*i+1], code) {
				c.add(in.entry.spelling, "%x: got %q, want %q", code, texts[2*i], texts[2*i+1])
			}
		}
	})
}

// llvmMisreads finds the instructions that LLVM prints wrongly; docs/instructions.md lists them.
func llvmMisreads(in Inst) bool {
	sel := in.Field(DPP8Sel)
	if in.Encoding() == VOP3DPP && (strings.Contains(in.Mnemonic(), "_mix") || strings.Contains(in.Mnemonic(), "8_f32")) {
		sel |= in.Field(DPPCtrl)
	}
	return sel >= zeroCode && sel <= literalCode ||
		in.Op() == VCndmaskB32 && in.Encoding() == DPP && in.Operand(Src1).Abs && in.Set().processor.SplitCounters ||
		strings.HasPrefix(in.Mnemonic(), "v_fmac") && in.Size() == 12 && in.Operand(Src1).Kind == Inline && in.HasField(FI) ||
		isTrapTriple(in.Operand(SDst).Reg) ||
		in.Op() == VDual && strings.Contains(in.String(), "lit(")
}

func isTrapTriple(r Reg) bool { return r.Count == 3 && r.Overlaps(TTMP(0, numTTMPs)) }

// Build and llvm-mc must accept the same instructions, and give them the same bytes.
func TestEveryOpcodeEncodesAsLLVMDoes(t *testing.T) {
	forSamples(t, func(t *testing.T, s *Set, all []Inst, features ...string) {
		lines := make([]string, len(all))
		for i, in := range all {
			lines[i] = in.String()
		}
		c := complaints{T: t}
		for i, code := range llvmAssemble(t, s, lines, features...) {
			if complaint := compareEncoding(all[i], code); complaint != "" {
				c.add(all[i].entry.spelling, "%s: %s", lines[i], complaint)
			}
		}
	})
}

// compareEncoding is given what llvm-mc made of an instruction's text, or nil if it refused.
func compareEncoding(in Inst, code []byte) string {
	built, refusal := rebuild(in)
	switch {
	case refusal == nil && built.String() != in.String():
		return fmt.Sprintf("was rebuilt as %v", built)
	case refusal == nil && code == nil && !assemblerIsStricter(in):
		return "Build accepts it and llvm-mc does not"
	case code == nil:
		return ""
	case refusal != nil && assemblerIsLaxer(in):
		return ""
	}
	// Some values have one text for several encodings, so go by the one that llvm-mc chose.
	chosen, err := in.Set().Decode(code)
	if err == nil {
		built, err = rebuild(chosen)
	}
	if err != nil || !bytes.Equal(built.Append(nil), code) {
		return fmt.Sprintf("got %x, want %x: %v", built.Append(nil), code, err)
	}
	return ""
}

func anyOperand(in Inst, test func(Role, Operand) bool) bool {
	if x, y := in.Halves(); x.Op() != 0 {
		return anyOperand(x, test) || anyOperand(y, test)
	}
	for role := range NumRoles {
		if o := in.Operand(role); o.Kind != None && test(role, o) {
			return true
		}
	}
	return false
}

var unparsable = regexp.MustCompile(`invalid_|/\*|attr(3[3-9]|[4-6]\d)|s_set_gpr_idx_.*0x|TH_ATOMIC_(0x|CASCADE|NT_RETURN)|th:0x|scale_offset| nv$|` +
	`v_fmac_f16_e64.*op_sel|(ldexp_f16|[fb][pf]8)_sdwa.*sext|v_movrels.*_sdwa|v_dual_cndmask_b32 v\d+, vcc_lo|ldexp_f16_e64_dpp .*0\.15915494`)

// assemblerIsStricter finds what Build lets pass: graphics fields that do not go together, odd
// modifiers, and constants whose text llvm-mc cannot read back.
func assemblerIsStricter(in Inst) bool {
	return in.Is(Image) || in.Is(Store) && in.Field(TFE) != 0 || unparsable.MatchString(in.String()) || isTrapTriple(in.Operand(SDst).Reg) ||
		anyOperand(in, func(_ Role, o Operand) bool {
			return o.Kind == Literal && (o.Type != B32 && o.Type != F32 || strings.Contains(in.String(), "lit(")) ||
				o.Kind == Inline && o.Type == B16 && o.Value>>16 != 0 && o.Value>>16 != 0xffff
		})
}

// assemblerIsLaxer finds what llvm-mc takes though the hardware cannot: a lane mask or a result in a
// register that cannot hold one, a vector source for a scalar operation, DPP on a pair of registers,
// or in VOPD the lds_direct that it refuses elsewhere.
func assemblerIsLaxer(in Inst) bool {
	return anyOperand(in, func(role Role, o Operand) bool {
		return (role == SDst || o.Type == LaneMask) && (o.Reg.File == Special || o.Reg == M0 || role == Src2 && o.Reg.Overlaps(Exec)) ||
			in.Is(Indexed) && o.Reg.File == Special || in.Encoding() == DPP && role == VDst && o.Reg.Count == 2 ||
			strings.HasPrefix(in.Mnemonic(), "v_s_") && o.Reg.File == Vector || in.Op() == VDual && o.Reg == LDSDirect
	})
}

// TestNoOpcodeIsMissing tries every value of every opcode field, with plain operands. What LLVM
// reads, and can assemble back to the same bytes, must decode.
func TestNoOpcodeIsMissing(t *testing.T) {
	forEachSet(t, false, func(t *testing.T, s *Set) {
		var refused [][]byte
		tried := map[words]bool{}
		for _, e := range slices.Concat(s.byOp[:]...) {
			plain, field := plainWords(e), opcodeField(s, e)
			if plain[0] &^= uint32(field.with(-1)); tried[plain] {
				continue
			}
			tried[plain] = true
			for opcode := range field.max() + 1 {
				in := Inst{words: plain, size: e.size}
				in.words[0] |= uint32(field.with(opcode))
				if _, err := s.Decode(in.Append(nil)); errors.Is(err, ErrUnknown) {
					refused = append(refused, in.Append(nil))
				}
			}
		}
		if len(refused) < 1000 {
			t.Fatalf("only %d unknown opcodes", len(refused))
		}
		texts := llvmDisassemble(t, s, refused)
		for i, text := range texts {
			texts[i], _, _ = strings.Cut(text, "\n")
		}
		c := complaints{T: t}
		for i, code := range llvmAssemble(t, s, texts) {
			if bytes.Equal(code, refused[i]) {
				c.add(strings.Fields(texts[i])[0], "%x is %s", code, texts[i])
			}
		}
	})
}

// plainWords gives an entry the first vector register wherever it can have one, and an offset.
func plainWords(e *entry) words {
	w := words{uint32(e.bits), uint32(e.bits >> 32), uint32(e.tail), uint32(e.tail >> 32)}
	for _, p := range e.all {
		if w.setIf(p.other, p.kind == asSource); p.field == Offset || p.kind == asDpp8FI {
			w.or(p.pos, p.width, 1)
		}
	}
	return w
}

// opcodeField says where an entry's encoding has its opcode, or most of it.
func opcodeField(s *Set, e *entry) bitField {
	first := map[Encoding]uint8{SOP1: 8, SOP2: 23, SOPC: 16, SOPK: 23, SOPP: 16, VOP3: 16, VOP3P: 16, VOP3DPP: 16, VOP3DPP8: 16}
	switch pos, ok := first[e.encoding]; {
	case ok:
		return bitField{pos, 8}
	case e.class&VALU != 0 && e.bits>>25&0x7f == 0x3f: // VOP1
		return bitField{9, 8}
	case e.class&VALU != 0 && e.bits>>25&0x7f == 0x3e: // VOPC
		return bitField{17, 8}
	case e.class&VALU != 0:
		return bitField{25, 6}
	case s.processor.SplitCounters && e.encoding != DS:
		return bitField{14, 8}
	default:
		return bitField{18, 8}
	}
}
