package isa

// registerTable holds the answers of workOutRegister for a part whose bits are adjacent, as most are.
type registerTable struct {
	mask      uint32
	registers [512]Reg
	names     [512]shortText // each behind ", "
}

// shortText is appended with one move and no branch. Its last byte is the length; 0 stands for no text.
type shortText [16]byte

func newShortText(text []byte) (t shortText) {
	if len(text) < len(t) {
		t[len(t)-1] = byte(copy(t[:], text))
	}
	return t
}

func (t *shortText) size() int { return int(t[len(t)-1]) }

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
		var buf [32]byte
		for in.words[0] = 0; in.words[0] <= t.mask; in.words[0]++ {
			r, _ := in.workOutRegister(&key)
			if t.registers[in.words[0]] = r; r.File != 0 {
				t.names[in.words[0]] = newShortText(r.appendText(append(buf[:0], ", "...)))
			}
		}
		tables[key] = t
	}
	return tables[key]
}
