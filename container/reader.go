package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// The first bytes of the formats.
const (
	elfMagic        = "\x7fELF"
	bitcodeMagic    = "BC\xc0\xde"
	spirvMagic      = "\x03\x02\x23\x07"
	bundleMagic     = "__CLANG_OFFLOAD_BUNDLE__"
	compressedMagic = "CCOB"
	offloadMagic    = "\x10\xff\x10\xad"
	kpackMagic      = "KPAK"
	archiveMagic    = "!<arch>\n"
	thinMagic       = "!<thin>\n"
	peMagic         = "MZ"
)

// headSize is how many bytes it takes to tell a format.
const headSize = 64

// maxDamage is how many damaged parts of one file are read past.
const maxDamage = 100

// part is a file, an archive member or a unit, as much of it as is needed to write it again.
type part interface {
	// rebuild returns the part with the edit's changes. The result is read later, by Save.
	rebuild(ctx context.Context, ed *Edit) (region, error)
}

// reader finds the code in one file or archive member.
type reader struct {
	file    *File
	name    string // the file as users know it
	path    string // where it can be opened; "" for one in memory
	member  string
	damaged int
}

func newReader(f *File, name, path string) *reader {
	return &reader{file: f, name: name, path: path}
}

// unit is a code object, a bundle or an offload binary: something that tells its own length.
type unit struct {
	at      region
	entries []*Entry
	damage  []error // bad entries beside the good ones
	part    part
}

// read adds the code in whole, whatever its format. It returns nil if there is none.
func (r *reader) read(whole region) part {
	head, err := whole.first(headSize).bytes()
	switch {
	case err != nil:
		r.damage(whole, err)
		return nil
	case unitParser(head) != nil:
		return &sequence{at: whole, units: r.readUnits(whole)}
	case has(head, elfMagic):
		return r.readELF(whole, head)
	case r.member == "" && (has(head, archiveMagic) || has(head, thinMagic)):
		return r.readArchive(whole, has(head, thinMagic))
	case has(head, kpackMagic):
		return r.readKpack(whole)
	case has(head, peMagic) || isCOFF(head):
		return r.readCOFF(whole, head)
	}
	return r.scanWhole(whole)
}

func has(head []byte, magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }

// unitParser returns the parser for the unit that starts with head, or nil. A parser is given all
// the room that the unit may take.
func unitParser(head []byte) func(*reader, region) (*unit, error) {
	switch {
	case has(head, bundleMagic):
		return (*reader).parseBundle
	case has(head, compressedMagic):
		return (*reader).parseCompressed
	case has(head, offloadMagic):
		return (*reader).parseOffload
	case isCodeObject(head):
		return (*reader).parseCodeObject
	}
	return nil
}

func (r *reader) parseUnit(room region) (*unit, error) {
	head, err := room.first(headSize).bytes()
	if err != nil {
		return nil, err
	}
	parse := unitParser(head)
	if parse == nil {
		return nil, fmt.Errorf("expected a bundle or a code object, found the bytes % x", head[:min(len(head), 8)])
	}
	return parse(r, room)
}

// sequence is units that follow each other, with nothing but zeros between.
type sequence struct {
	at    region
	units []*unit
}

// readUnits walks a sequence from each unit's end to the next, so that no magic inside a payload
// is mistaken for a header. Only after damage does it search.
func (r *reader) readUnits(room region) []*unit {
	var units []*unit
	for r.damaged < maxDamage {
		var err error
		if room, err = room.skipZeros(); err != nil {
			r.damage(room, err)
			break
		}
		if room.size == 0 {
			break
		}
		u, err := r.parseUnit(room)
		if err == nil {
			units = append(units, r.keep(u))
			room = room.from(u.at.size)
		} else {
			r.damage(room, err)
			room = room.from(1)
		}
		if err != nil || len(u.damage) > 0 {
			room = r.nextBundle(room)
		}
	}
	return units
}

// keep makes a parsed unit part of the file.
func (r *reader) keep(u *unit) *unit {
	if _, alone := u.part.(*bareObject); !alone {
		r.group(u.entries)
	}
	r.add(u.entries...)
	for _, err := range u.damage {
		r.damage(u.at, err)
	}
	return u
}

// group marks entries as builds of the same code.
func (r *reader) group(entries []*Entry) {
	if len(entries) > 0 {
		r.file.groups++
	}
	for _, e := range entries {
		e.Bundle = r.file.groups
	}
}

func (r *reader) add(entries ...*Entry) {
	r.file.Entries = append(r.file.Entries, entries...)
}

func (r *reader) damage(at region, err error) {
	if r.damaged++; r.damaged == maxDamage {
		err = errors.Join(err, fmt.Errorf("gave up after %d damaged parts", maxDamage))
	}
	if r.damaged <= maxDamage {
		r.file.noteDamage(r.place(), at.fileOffset(), err)
	}
}

// place names the file as linkers do, with the archive member in brackets.
func (r *reader) place() string {
	if r.member == "" {
		return r.name
	}
	return r.name + "(" + r.member + ")"
}
