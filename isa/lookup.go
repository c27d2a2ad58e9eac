package isa

// registerTable holds the answers of workOutRegister for a part whose bits are adjacent, as most are.
type registerTable struct {
	mask      uint32
	registers [512]Reg
}

func (t *registerTable) lookUp(w *words, pos uint8) (Reg, uint32) {
	code := w[pos/32] >> (pos % 32) & t.mask
	return t.registers[code%512], code
}

// registerTables lets parts that differ only in their place share a table.
type registerTables map[part]*registerTable

// of returns a part's table, or nil if its register depends on other bits too.
func (tables registerTables) of(l *layout, p *part) *registerTable {
	key, width := part{kind: p.kind, file: p.file, count: p.count, width: p.width, shift: p.shift}, p.width
	switch {
	case p.acc != 0 || p.high != 0 || p.is(resized|lowOnly):
		return nil
	case p.kind == asSource && p.other == bit(p.pos+9):
		key.other, width = 9, 9
	case p.kind != asVector && p.kind != asScalar && p.kind != asFixedVCC:
		return nil
	}
	if tables[key] == nil {
		t, in := &registerTable{mask: 1<<width - 1}, Inst{entry: &entry{layout: l}}
		for in.words[0] = 0; in.words[0] <= t.mask; in.words[0]++ {
			t.registers[in.words[0]], _ = in.workOutRegister(&key)
		}
		tables[key] = t
	}
	return tables[key]
}
