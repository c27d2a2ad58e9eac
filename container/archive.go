package container

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// A member's header is text: its name first, its size from sizeAt to sizeEnd.
const (
	memberHeaderSize = 60
	memberNameSize   = 16
	memberSizeAt     = 48
	memberSizeEnd    = 58
)

// archive is a static library, in the GNU, BSD or Windows layout.
type archive struct {
	thin    bool
	members []*member
}

type member struct {
	offset   int64 // of its header in the archive
	header   []byte
	name     string
	nameSize int64  // BSD puts a long name before the data
	data     region // the name included
	part     part
}

// isIndex reports whether the member is one of the archive's own tables.
func (m *member) isIndex() bool {
	return m.name == "/" || m.name == "//" || m.name == "/SYM64/" || strings.HasPrefix(m.name, "/<") || strings.HasPrefix(m.name, "__.SYMDEF")
}

func (r *reader) readArchive(whole region, thin bool) part {
	a := &archive{thin: thin}
	var longNames []byte
	for at := int64(len(archiveMagic)); at < whole.size; {
		m, err := a.readMember(whole, at, longNames)
		if err == nil && m.name == "//" {
			longNames, err = m.data.read("the archive's names", 0, uint64(m.data.size))
		}
		if err != nil {
			r.damage(whole.from(at), err)
			r.scan(whole.from(at))
			break
		}
		a.members = append(a.members, m)
		at = alignUp(at+memberHeaderSize+m.data.size, 2)
		if !m.isIndex() {
			r.readMemberCode(a, m)
		}
	}
	return a
}

func (a *archive) readMember(whole region, at int64, longNames []byte) (*member, error) {
	header, err := whole.read("an archive member's header", uint64(at), memberHeaderSize)
	if err != nil {
		return nil, err
	}
	size, err := strconv.ParseUint(strings.TrimSpace(string(header[memberSizeAt:memberSizeEnd])), 10, 63)
	if err != nil || string(header[memberSizeEnd:]) != "`\n" {
		return nil, errors.New("an archive member's header is damaged")
	}
	m := &member{offset: at, header: header, name: strings.TrimRight(string(header[:memberNameSize]), " ")}
	if a.thin && !m.isIndex() {
		size = 0
	}
	if m.data, err = whole.slice("an archive member", uint64(at+memberHeaderSize), size); err != nil {
		return nil, err
	}
	return m, m.resolveName(longNames)
}

func (m *member) resolveName(longNames []byte) error {
	if digits, bsd := strings.CutPrefix(m.name, "#1/"); bsd {
		size, _ := strconv.ParseUint(digits, 10, 16)
		name, err := m.data.read("an archive member's name", 0, size)
		m.name, m.nameSize = nameAt(name, 0), int64(size)
		return err
	}
	if m.isIndex() {
		return nil
	}
	if digits, long := strings.CutPrefix(m.name, "/"); long {
		offset, _ := strconv.ParseUint(digits, 10, 63)
		m.name, _, _ = strings.Cut(nameAt(longNames, offset), "\n")
	}
	if m.name = strings.TrimSuffix(m.name, "/"); m.name == "" {
		m.name = fmt.Sprintf("member at %#x", m.offset)
	}
	return nil
}

func (r *reader) readMemberCode(a *archive, m *member) {
	inner := &reader{file: r.file, name: r.name, path: r.path, member: m.name}
	if !a.thin {
		m.part = inner.read(m.data.from(m.nameSize))
		return
	}
	if r.path == "" {
		r.damage(m.data, fmt.Errorf("member %q of a thin archive is a file of its own", m.name))
		return
	}
	if inner.path = m.name; !filepath.IsAbs(m.name) {
		inner.path = filepath.Join(filepath.Dir(r.path), m.name)
	}
	at := m.data
	if err := visit(inner.path, func(whole region) { m.data, m.part = whole, inner.read(whole) }); err != nil {
		r.damage(at, err)
	}
}
