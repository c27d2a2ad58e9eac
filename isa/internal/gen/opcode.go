package main

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/target"
)

// opcode is one of LLVM's real opcodes, as one processor sees it.
type opcode struct {
	id                int
	seed              []byte // its plainest encoding
	reading           reading
	name, pseudo      string
	flags             uint64
	mayLoad, mayStore bool
	uses, defs        []string
	operands          []operand
	op                string // our name for the operation
	processor         *target.Processor
}

type opcodeInFamily struct {
	id     int
	family target.Family
}

// operand is an entry of LLVM's operand list.
type operand struct {
	name, kind int // LLVM's OpName and OperandType
	isDef      bool
	tiedTo     int
	class      string
	members    []string // which of VGPR0, AGPR0, SGPR0, M0 and EXEC are in the class
}

func (o *oracle) describe(id int) *opcode {
	a := o.ask("describe %d", id)
	c := &opcode{
		id: id, name: a[0], pseudo: a[1], flags: must(strconv.ParseUint(a[2], 10, 64)),
		mayLoad: a[3] == "1", mayStore: a[4] == "1", uses: strings.Fields(a[5]), defs: strings.Fields(a[6]),
	}
	for _, text := range a[7 : len(a)-1] {
		w := strings.Fields(text)
		operand := operand{name: number(w[0]), kind: number(w[1]), isDef: w[2] == "1", tiedTo: number(w[3])}
		if len(w) > 4 {
			operand.class, operand.members = w[4], w[5:]
		}
		c.operands = append(c.operands, operand)
	}
	return c
}

// use chooses a processor, with any further features as ",+NAME", and returns its opcodes.
func (o *oracle) use(p *target.Processor, lanes int, features string) []*opcode {
	name := p.Name
	if p.Family == target.GFX942 && !p.IsGeneric {
		name = "gfx942" // LLVM has dropped gfx940 and gfx941
	}
	o.ask("use %s %d%s", name, lanes, features)
	var opcodes []*opcode
	for _, entry := range o.ask("list") {
		id, seed, ok := strings.Cut(entry, ":")
		if !ok {
			continue
		}
		key := opcodeInFamily{number(id), p.Family}
		if o.described[key] == nil {
			c := o.describe(key.id)
			c.processor, c.seed = p, must(hex.DecodeString(seed))
			c.reading = o.decode(c.seed)[0]
			c.op = opName(c)
			o.described[key] = c
		}
		opcodes = append(opcodes, o.described[key])
	}
	nameOps(opcodes)
	return opcodes
}

// spelling is the first word of the text, and mnemonic is that without the encoding's suffix.
func (c *opcode) spelling() string {
	return c.reading.text[:strings.IndexByte(c.reading.text+" ", ' ')]
}
func (c *opcode) mnemonic() string {
	name := c.spelling()
	for _, suffix := range []string{"_dpp", "_sdwa", "_e64", "_e32"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return name
}

// variantWords end the names of opcodes that differ only in how they are addressed or encoded.
var variantWords = strings.Fields("SADDR OFFEN IDXEN BOTHEN OFFSET IMM SGPR OPT SVS ST VBUFFER TFE DONE ROW M0")

var (
	lowerCaseTail = regexp.MustCompile(`_[A-Z]*[a-z].*`)
	imageSizes    = regexp.MustCompile(`(_V\d+)+$`)
)

func opName(c *opcode) string {
	switch mnemonic := c.mnemonic(); {
	case strings.HasPrefix(mnemonic, "v_dual_"):
		return "v_dual"
	case mnemonic == "s_ttracedata_imm", strings.Contains(mnemonic, "_legacy_") && strings.HasSuffix(mnemonic, "16"):
		return mnemonic // these would lose what sets them apart
	}
	words := strings.Split(imageSizes.ReplaceAllString(lowerCaseTail.ReplaceAllString(c.pseudo, ""), ""), "_")
	for {
		last := words[len(words)-1]
		if !slices.Contains(variantWords, last) && (last != "RTN" || words[0] == "DS") && (last != "LDS" || words[0] != "BUFFER") {
			return strings.ToLower(strings.Join(words, "_"))
		}
		words = words[:len(words)-1]
	}
}

// nameOps names each operation after its pseudo opcode. Opcodes that have none, such as the DPP8
// ones, follow another that is spelt the same.
func nameOps(opcodes []*opcode) {
	byMnemonic := map[string]string{}
	for _, c := range opcodes {
		if c.pseudo != c.name {
			byMnemonic[c.mnemonic()] = c.op
		}
	}
	for _, c := range opcodes {
		if op, ok := byMnemonic[c.mnemonic()]; ok && c.pseudo == c.name {
			c.op = op
		}
	}
}

// LLVM's TSFlags, from SIDefines.h.
const (
	flagSALU    = 1 << 0
	flagVALU    = 1 << 1
	flagSOP1    = 1 << 2
	flagSOP2    = 1 << 3
	flagSOPC    = 1 << 4
	flagSOPK    = 1 << 5
	flagSOPP    = 1 << 6
	flagVOP1    = 1 << 7
	flagVOP2    = 1 << 8
	flagVOPC    = 1 << 9
	flagVOP3    = 1 << 10
	flagVOP3P   = 1 << 12
	flagVINTRP  = 1 << 13
	flagSDWA    = 1 << 14
	flagDPP     = 1 << 15
	flagTrans   = 1 << 16
	flagMUBUF   = 1 << 17
	flagMTBUF   = 1 << 18
	flagSMEM    = 1 << 19
	flagImage   = 7 << 20
	flagVImage  = 1 << 21
	flagVSample = 1 << 22
	flagGather  = 1 << 37
	flagEXP     = 1 << 23
	flagFLAT    = 1 << 24
	flagDS      = 1 << 25
	flagLDSDIR  = 1 << 28
	flagVINTERP = 1 << 29
	flagOpSel   = 1 << 42
	flagGlobal  = 1 << 51
	flagDot     = 1 << 55
	flagScratch = 1 << 56
	flagGWS     = 1 << 62

	flagVectorMemory = flagMUBUF | flagMTBUF | flagImage | flagFLAT
)

func (c *opcode) has(flags uint64) bool { return c.flags&flags != 0 }

// encodingFlags is in order of precedence.
var encodingFlags = []struct {
	flags uint64
	name  string
}{
	{flagSOP1, "SOP1"}, {flagSOP2, "SOP2"}, {flagSOPC, "SOPC"}, {flagSOPK, "SOPK"}, {flagSOPP, "SOPP"}, {flagSMEM, "SMEM"},
	{flagSDWA, "SDWA"}, {flagVINTERP, "VINTERP"}, {flagLDSDIR, "LDSDIR"}, {flagVOP3P, "VOP3P"}, {flagVOP3, "VOP3"},
	{flagVINTRP, "VINTRP"}, {flagVOP1, "VOP1"}, {flagVOP2, "VOP2"}, {flagVOPC, "VOPC"}, {flagDS, "DS"},
	{flagGlobal, "GLOBAL"}, {flagScratch, "SCRATCH"}, {flagFLAT, "FLAT"}, {flagMUBUF, "MUBUF"}, {flagMTBUF, "MTBUF"},
	{flagImage, "MIMG"}, {flagEXP, "EXP"},
}

func (c *opcode) encoding() string {
	switch {
	case c.op == "v_illegal":
		return "VOP2"
	case c.has(flagDPP):
		name := "DPP"
		if len(c.seed) > 8 {
			name = "VOP3DPP"
		}
		if strings.Contains(c.name, "dpp8") {
			name += "8"
		}
		return name
	case c.op == "v_readlane_b32" || c.op == "v_writelane_b32":
		return "VOP3" // their pseudo opcodes still say VOP2, as on gfx6
	}
	for _, e := range encodingFlags {
		if c.has(e.flags) {
			return e.name
		}
	}
	failf("%s has no known encoding", c.name)
	return ""
}

var patterns = map[string]*regexp.Regexp{}

// is reports whether the operation's name matches a regular expression.
func (c *opcode) is(pattern string) bool {
	if patterns[pattern] == nil {
		patterns[pattern] = regexp.MustCompile(pattern)
	}
	return patterns[pattern].MatchString(c.op)
}

// redundant opcodes are covered by another's row, or are LLVM's mistake.
func (c *opcode) redundant() bool {
	return strings.HasSuffix(c.name, "_gfx12_format") || // differs in a bit that means nothing
		strings.Contains(c.name, "_M0_") || // the barrier's number may be any operand
		c.has(flagVectorMemory|flagDS) && strings.Contains(c.reading.text, " a") && strings.Contains(c.name, "_agpr") && !c.processor.UnifiedVGPRs
}
