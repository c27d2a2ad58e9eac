package codeobj

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"slices"
)

// writeLines adds a DWARF 4 compilation unit that covers the graft's code and has only a line table.
func (e *extension) writeLines() error {
	if len(e.graft.Lines) == 0 || e.text == nil {
		return nil
	}
	lines, err := e.appendDebug(".debug_line", lineProgram(e.graft, e.Text))
	if err != nil {
		return err
	}
	abbreviations, err := e.appendDebug(".debug_abbrev", unitAbbreviation)
	if err != nil {
		return err
	}
	_, err = e.appendDebug(".debug_info", lineUnit(abbreviations, lines, e.Text, e.text.Size))
	return err
}

// lineUnit returns a compilation unit that ties a range of code to a line program, given the
// offsets of unitAbbreviation and of the program in their sections.
func lineUnit(abbreviations, lines uint32, addr, size uint64) []byte {
	const addressSize = 8
	unit := le.AppendUint32(le.AppendUint16(nil, dwarfVersion), abbreviations)
	unit = append(unit, addressSize, unitAbbreviation[0])
	unit = le.AppendUint32(append(unit, "wavegraft\x00"...), lines)
	return withLength(le.AppendUint64(le.AppendUint64(unit, addr), size))
}

const (
	dwarfVersion = 4

	formAddr, formData8, formString, formStrp, formSecOffset, formLineStrp = 0x01, 0x07, 0x08, 0x0e, 0x17, 0x1f
)

var unitAbbreviation = []byte{
	1, byte(dwarf.TagCompileUnit), 0, // number 1, without children
	byte(dwarf.AttrName), formString,
	byte(dwarf.AttrStmtList), formSecOffset,
	byte(dwarf.AttrLowpc), formAddr,
	byte(dwarf.AttrHighpc), formData8,
	0, 0, // end of the attributes
	0, // end of the table
}

// appendDebug adds to a debug section and returns the offset of what it added.
func (e *extension) appendDebug(name string, data []byte) (uint32, error) {
	index := e.old.file.indexOfName(name)
	if index < 0 {
		e.add(name, elf.SHT_PROGBITS, 0, 1).data = data
		return 0, nil
	}
	old, err := e.old.file.debugSection(name)
	if err != nil {
		return 0, err
	}
	s := e.sections[index]
	s.Flags, s.Addralign = s.Flags&^uint64(elf.SHF_COMPRESSED), 1
	e.replace(s, slices.Concat(old, data))
	return uint32(len(old)), nil
}

func withLength(data []byte) []byte { return append(le.AppendUint32(nil, uint32(len(data))), data...) }

// The opcodes of a line program, and the parameters of its special opcodes.
const (
	opExtended, opAdvancePC, opAdvanceLine, opSetFile, opSetColumn = 0, 2, 3, 4, 5
	opEndSequence, opSetAddress                                    = 1, 2 // extended

	lineBase, lineRange, opcodeBase = -5, 14, 13
)

func lineProgram(g *Graft, base uint64) []byte {
	byAddress := func(a, b LineRow) int { return cmp.Compare(a.Address, b.Address) }
	rows := g.Lines
	if !slices.IsSortedFunc(rows, byAddress) {
		rows = slices.SortedStableFunc(slices.Values(rows), byAddress)
	}
	// A function starts with no line, unless a row at the same address says otherwise.
	starts := make([]LineRow, len(g.Functions))
	for i, f := range g.Functions {
		starts[i].Address = f.Address
	}
	slices.SortFunc(starts, byAddress)

	w := lineWriter{numbers: make(map[string]int), file: 1, line: 1}
	w.code = le.AppendUint64(append(make([]byte, 0, 8*len(rows)), opExtended, 9, opSetAddress), base)
	size := uint64(len(g.Text))
	for len(rows)+len(starts) > 0 {
		var row LineRow
		if len(rows) == 0 || len(starts) > 0 && starts[0].Address <= rows[0].Address {
			row, starts = starts[0], starts[1:]
		} else {
			row, rows = rows[0], rows[1:]
		}
		if row.Address < size && (len(rows) == 0 || rows[0].Address != row.Address) {
			w.row(row)
		}
	}
	w.code = append(binary.AppendUvarint(append(w.code, opAdvancePC), size-w.address), opExtended, 1, opEndSequence)

	header := []byte{
		1, 1, 1, // bytes and operations per instruction; rows are statements
		lineBase & 0xff, lineRange, opcodeBase,
		0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, // operands of the standard opcodes
		0, // no folders: the files have full paths
	}
	header = append(append(header, w.files...), 0)
	return withLength(slices.Concat(le.AppendUint16(nil, dwarfVersion), withLength(header), w.code))
}

// lineWriter follows the state of the machine that will run its program.
type lineWriter struct {
	code, files []byte
	numbers     map[string]int

	address            uint64
	name               string // of the file
	file, line, column int
}

func (w *lineWriter) row(row LineRow) {
	if row.Line.Line != 0 && row.Line.File != w.name || len(w.numbers) == 0 {
		w.name = row.Line.File
		w.set(opSetFile, &w.file, w.fileNumber(cmp.Or(row.Line.File, "<unknown>")))
	}
	w.set(opSetColumn, &w.column, row.Line.Column)
	lines, bytes := row.Line.Line-w.line, row.Address-w.address
	if lines < lineBase || lines >= lineBase+lineRange {
		w.code, lines = appendSigned(append(w.code, opAdvanceLine), lines), 0
	}
	if bytes > (255-opcodeBase-lineRange)/lineRange {
		w.code, bytes = binary.AppendUvarint(append(w.code, opAdvancePC), bytes), 0
	}
	w.code = append(w.code, byte(opcodeBase+lines-lineBase+lineRange*int(bytes)))
	w.address, w.line = row.Address, row.Line.Line
}

func (w *lineWriter) set(opcode byte, register *int, value int) {
	if *register != value {
		w.code, *register = binary.AppendUvarint(append(w.code, opcode), uint64(value)), value
	}
}

func (w *lineWriter) fileNumber(name string) int {
	if w.numbers[name] == 0 {
		w.numbers[name] = len(w.numbers) + 1
		w.files = append(append(w.files, name...), 0, 0, 0, 0) // then folder, time and size
	}
	return w.numbers[name]
}

// appendSigned appends n as signed LEB128.
func appendSigned(to []byte, n int) []byte {
	for ; n < -64 || n >= 64; n >>= 7 {
		to = append(to, byte(n)|0x80)
	}
	return append(to, byte(n)&0x7f)
}
