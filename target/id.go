package target

import (
	"fmt"
	"strings"
)

// Setting is the state of a feature in a target id.
type Setting uint8

// Code whose id leaves a feature at Any runs with the feature on or off.
const (
	Any Setting = iota
	Off
	On
)

// ID is a target id: a processor and the features that code needs, or that a GPU has.
// IDs can be compared with ==. The zero ID names no processor.
type ID struct {
	Processor      *Processor
	SRAMECC, XNACK Setting
}

// Parse reads an id such as "gfx90a:sramecc+:xnack-". A triple in front of it, as in
// "amdgcn-amd-amdhsa--gfx908", is skipped, and the old spelling "gfx906+xnack+sram-ecc" is understood.
func Parse(id string) (ID, error) {
	text := strings.ToLower(strings.TrimSpace(id))
	if _, triple, ok := strings.Cut(text, "amdgcn-"); ok {
		text = skipTriple(triple)
	}
	fields := strings.Split(text, ":")
	oldFields := strings.Split(fields[0], "+")
	p, err := Lookup(oldFields[0])
	if err != nil {
		return ID{}, err
	}
	features := fields[1:]
	for _, name := range oldFields[1:] {
		features = append(features, strings.ReplaceAll(name, "-", "")+"+")
	}
	parsed := ID{Processor: p}
	for _, feature := range features {
		if err := parsed.set(feature); err != nil {
			return ID{}, fmt.Errorf("target %q: %w", id, err)
		}
	}
	return parsed, nil
}

// skipTriple drops the vendor, the system and, where there is one, the environment.
func skipTriple(text string) string {
	fields := strings.SplitN(text, "-", 3)
	rest := fields[len(fields)-1]
	return strings.TrimPrefix(strings.TrimPrefix(rest, "unknown"), "-")
}

func (id *ID) set(feature string) error {
	name, value := strings.TrimSuffix(feature, "+"), On
	if name == feature {
		name, value = strings.TrimSuffix(feature, "-"), Off
	}
	var setting *Setting
	switch {
	case name == "xnack" && id.Processor.HasXNACK:
		setting = &id.XNACK
	case name == "sramecc" && id.Processor.HasSRAMECC:
		setting = &id.SRAMECC
	default:
		return fmt.Errorf("%s has no feature %q", id.Processor.Name, name)
	}
	if name == feature {
		return fmt.Errorf("%s needs a + or a - after it", name)
	}
	if *setting != Any {
		return fmt.Errorf("%s is given twice", name)
	}
	*setting = value
	return nil
}

// String returns the id in LLVM's canonical form, and "" for the zero ID.
func (id ID) String() string {
	if id.Processor == nil {
		return ""
	}
	return id.Processor.Name + id.SRAMECC.suffix("sramecc") + id.XNACK.suffix("xnack")
}

func (s Setting) suffix(feature string) string {
	switch s {
	case Off:
		return ":" + feature + "-"
	case On:
		return ":" + feature + "+"
	default:
		return ""
	}
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. Empty text gives the zero ID.
func (id *ID) UnmarshalText(text []byte) (err error) {
	if *id = (ID{}); len(text) > 0 {
		*id, err = Parse(string(text))
	}
	return err
}

// RunsOn reports whether code built for id runs on gpu. A feature that gpu leaves at Any is not
// known, and rules nothing out.
func (id ID) RunsOn(gpu ID) bool {
	if id.Processor == nil || gpu.Processor == nil {
		return false
	}
	return (id.Processor == gpu.Processor || id.Processor.Name == gpu.Processor.Generic) && id.featuresAgree(gpu)
}

// Selects reports whether a user who asks for id means code. A bare processor selects all its
// variants; a stated feature selects only code that states the same. The zero ID selects everything.
func (id ID) Selects(code ID) bool {
	return id.Processor == nil || id.Processor == code.Processor &&
		(id.SRAMECC == Any || id.SRAMECC == code.SRAMECC) && (id.XNACK == Any || id.XNACK == code.XNACK)
}

func (id ID) featuresAgree(other ID) bool {
	agree := func(a, b Setting) bool { return a == Any || b == Any || a == b }
	return agree(id.SRAMECC, other.SRAMECC) && agree(id.XNACK, other.XNACK)
}

// Pick returns the index of the code that gpu would run, or false if none runs there. As in HIP,
// the exact processor goes before its generic family. Then code that states more features goes
// first, and then the earlier. Zero IDs are passed over.
func Pick(gpu ID, code []ID) (int, bool) {
	best, bestRank := 0, 0
	for i, id := range code {
		if rank := id.rank(gpu); rank > bestRank {
			best, bestRank = i, rank
		}
	}
	return best, bestRank > 0
}

func (id ID) rank(gpu ID) int {
	if !id.RunsOn(gpu) {
		return 0
	}
	rank := 1
	if id.Processor == gpu.Processor {
		rank += 3
	}
	for _, setting := range []Setting{id.SRAMECC, id.XNACK} {
		if setting != Any {
			rank++
		}
	}
	return rank
}
