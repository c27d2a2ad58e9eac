package codeobj

import (
	"cmp"
	"debug/dwarf"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Line is a place in the source. Column is 0 where it is not known.
type Line struct {
	File         string // a full path, where the compiler recorded its folder
	Line, Column int
}

func (l Line) String() string {
	if l.Column == 0 {
		return fmt.Sprintf("%s:%d", l.File, l.Line)
	}
	return fmt.Sprintf("%s:%d:%d", l.File, l.Line, l.Column)
}

// LineRow gives the source of the code from Address up to the next row. A row with the zero Line
// marks code that comes from no line.
type LineRow struct {
	Address uint64
	Line    Line
}

// Line returns the source of the instruction at addr; in inlined code, the innermost. It reports
// false where there is no debug information, and for code that the compiler ascribed to no line.
// Only the compilation unit that holds addr is parsed, and only once.
func (o *Object) Line(addr uint64) (Line, bool) {
	line := o.place(addr)
	if line.Line == 0 {
		return Line{}, false
	}
	return line, true
}

// place is like Line, but keeps the file of code that has no line.
func (o *Object) place(addr uint64) Line {
	u := o.unitAt(addr)
	if u == nil {
		return Line{}
	}
	table := u.lines()
	if i := table.rowAt(addr); i >= 0 {
		return table.line(table.rows[i])
	}
	return Line{}
}

// Lines returns the rows for the code of one function, or of a part of it, from start up to end.
// The first row is at start. It returns nil where there is no debug information.
func (o *Object) Lines(start, end uint64) []LineRow {
	u := o.unitAt(start)
	if u == nil {
		return nil
	}
	table := u.lines()
	first := max(table.rowAt(start), 0)
	rows := make([]LineRow, 0, max(table.rowAt(end)+1-first, 0))
	for i := first; i < len(table.rows) && table.rows[i].address < end; i++ {
		row := LineRow{Address: max(table.rows[i].address, start)}
		if table.rows[i].line != 0 {
			row.Line = table.line(table.rows[i])
		}
		if len(rows) == 0 || rows[len(rows)-1].Line != row.Line {
			rows = append(rows, row)
		}
	}
	return rows
}

type lineTable struct {
	files []string
	rows  []lineRow // by address, one for each
}

type lineRow struct {
	address      uint64
	file         int32 // noFile just past the end of a sequence
	line, column uint32
}

const noFile = -1

func (t *lineTable) rowAt(addr uint64) int {
	return lastAtOrBefore(t.rows, addr, func(r lineRow) uint64 { return r.address })
}

func (t *lineTable) line(r lineRow) Line {
	return Line{t.file(int64(r.file)), int(r.line), int(r.column)}
}

func (t *lineTable) file(index int64) string {
	if index < 0 || index >= int64(len(t.files)) {
		return ""
	}
	return t.files[index]
}

func (o *Object) readLines(info *debugInfo, entry *dwarf.Entry) (table *lineTable) {
	table = &lineTable{}
	defer survive()
	offset, ok := entry.Val(dwarf.AttrStmtList).(int64)
	if !ok || !lineHeaderIsBounded(info.lines[offset:]) {
		return table
	}
	size := min(int(le.Uint32(info.lines[offset:])), len(info.lines[offset:]))
	r, err := info.data.LineReader(entry)
	if r == nil || err != nil {
		return table
	}
	folder, _ := entry.Val(dwarf.AttrCompDir).(string)
	source, _ := entry.Val(dwarf.AttrName).(string)
	indexes := make(map[*dwarf.LineFile]int32)
	for i, file := range r.Files() {
		indexes[file] = int32(i)
		table.files = append(table.files, fullPath(folder, source, file))
	}
	table.rows = o.readRows(r, indexes, size)
	return table
}

// readRows runs a line program of size bytes, and keeps the sequences that start in code.
func (o *Object) readRows(r *dwarf.LineReader, files map[*dwarf.LineFile]int32, size int) []lineRow {
	const bytesPerRow = 5 // a little less than LLVM needs
	rows := make([]lineRow, 0, size/bytesPerRow)
	var sequences [][]lineRow
	var e dwarf.LineEntry
	lastFile, file := e.File, files[e.File]
	for start := 0; r.Next(&e) == nil; {
		if e.File != lastFile {
			lastFile, file = e.File, files[e.File]
		}
		if !e.EndSequence {
			rows = append(rows, lineRow{e.Address, file, uint32(e.Line), uint32(e.Column)})
			continue
		}
		if rows = append(rows, lineRow{address: e.Address, file: noFile}); o.Code(rows[start].address) != nil {
			sequences = append(sequences, rows[start:])
		}
		start = len(rows)
	}
	// Sequences that are in order, as nearly all are, are joined where they lie.
	byAddress := func(a, b []lineRow) int { return cmp.Compare(a[0].address, b[0].address) }
	joined := rows[:0]
	if !slices.IsSortedFunc(sequences, byAddress) {
		slices.SortStableFunc(sequences, byAddress)
		joined = make([]lineRow, 0, len(rows))
	}
	for _, sequence := range sequences {
		for _, row := range sequence {
			joined = appendRow(joined, row)
		}
	}
	return joined
}

// appendRow keeps rows sorted. Of several at one address the last counts, as in LLVM.
func appendRow(rows []lineRow, row lineRow) []lineRow {
	for len(rows) > 0 && rows[len(rows)-1].address >= row.address {
		rows = rows[:len(rows)-1]
	}
	return append(rows, row)
}

// fullPath takes the folder and the main source file of a unit.
func fullPath(folder, source string, file *dwarf.LineFile) string {
	if file == nil {
		return ""
	}
	name := file.Name
	// In version 5, debug/dwarf puts the folder even before a whole path, which LLVM writes for the main file.
	if path.IsAbs(source) && name == path.Join(folder, source) {
		return path.Clean(source)
	}
	onWindows := len(name) > 1 && (name[1] == ':' || name[0] == '\\')
	// debug/dwarf has joined the unit's folder already, but in version 5 only to the files directly in it.
	if path.IsAbs(name) || onWindows || folder == "" || strings.HasPrefix(name, path.Clean(folder)+"/") {
		return name
	}
	return path.Join(folder, name)
}

// lineHeaderIsBounded checks the counts of folders and files in a version 5 header, for which
// debug/dwarf allocates unchecked. It panics on a header that is cut off.
func lineHeaderIsBounded(header []byte) bool {
	offsetSize := 4
	if le.Uint32(header) == 0xffffffff {
		header, offsetSize = header[8:], 8
	}
	if le.Uint16(header[4:]) < 5 {
		return true
	}
	header = header[8+offsetSize+5:]
	header = header[header[0]:] // the count of standard opcodes and their lengths
	number := func() uint64 {
		value, size := binary.Uvarint(header)
		header = header[size:]
		return value
	}
	formats, _, form := number(), number(), number()
	if formats != 1 || form != formString && form != formStrp && form != formLineStrp {
		return false
	}
	folders := number()
	if folders > uint64(len(header)) {
		return false
	}
	for range folders {
		if form == formString {
			header = header[slices.Index(header, 0)+1:]
		} else {
			header = header[offsetSize:]
		}
	}
	fileFormats := int(header[0])
	header = header[1:]
	for range 2 * fileFormats {
		number()
	}
	return number() <= uint64(len(header))
}
