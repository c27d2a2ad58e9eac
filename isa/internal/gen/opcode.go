package main

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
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

// list returns the opcodes of the processor in use.
func (o *oracle) list() []*opcode {
	var opcodes []*opcode
	for _, entry := range o.ask("list") {
		id, seed, ok := strings.Cut(entry, ":")
		if !ok {
			continue
		}
		c := o.describe(number(id))
		c.seed = must(hex.DecodeString(seed))
		c.reading = o.decode(c.seed)[0]
		opcodes = append(opcodes, c)
	}
	nameOps(opcodes)
	return opcodes
}

var encodingSuffix = regexp.MustCompile(`(_e32|_e64|_sdwa|_dpp)+$`)

// spelling is the first word of the text, and mnemonic is that without the encoding's suffix.
func (c *opcode) spelling() string { return strings.Fields(c.reading.text)[0] }
func (c *opcode) mnemonic() string { return encodingSuffix.ReplaceAllString(c.spelling(), "") }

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
		if c.op = opName(c); c.pseudo != c.name {
			byMnemonic[c.mnemonic()] = c.op
		}
	}
	for _, c := range opcodes {
		if op, ok := byMnemonic[c.mnemonic()]; ok && c.pseudo == c.name {
			c.op = op
		}
	}
}
