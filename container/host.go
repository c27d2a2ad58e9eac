package container

import (
	"cmp"
	"debug/elf"
	"errors"
	"slices"
	"strings"
	"sync"
)

// role says how a section of a host file holds GPU code.
type role uint8

const (
	roleData     role = iota // perhaps as byte arrays
	roleFatbin               // bundles, each found through a wrapper
	rolePacked               // units that are found by walking the section
	roleRaw                  // one payload, its target in the section's name
	roleKpackRef             // the names of the archives that hold it
	roleWrappers
)

// sectionRoles has the names of ELF and COFF, and those of PE, which are cut to 8 letters.
var sectionRoles = map[string]role{
	".hip_fatbin": roleFatbin, ".hip_fat": roleFatbin,
	".kernel":          rolePacked,
	".llvm.offloading": rolePacked, ".llvm.of": rolePacked,
	".llvm.offloading.relocatable": rolePacked,
	".rocm_kpack_ref":              roleKpackRef, ".kpackrf": roleKpackRef,
	".hipFatBinSegment": roleWrappers, ".hipFatB": roleWrappers,
}

// section is a section of an ELF, COFF or PE file, or a segment of one that has no sections.
type section struct {
	index int // in the file's table; negative for a segment
	name  string
	role  role
	at    region
	units []*unit
}

func newSection(index int, name string, at region) *section {
	s := &section{index: index, name: name, role: sectionRoles[name], at: at}
	if strings.HasPrefix(name, bundleMagic) {
		s.role = roleRaw
	}
	return s
}

// readSections adds the code in a host file's sections. It goes by the order of their table,
// which stays when one of them is moved.
func (r *reader) readSections(sections []*section) {
	r.dropOverlaps(sections)
	var raw []*Entry
	for _, s := range sections {
		if s.at.size == 0 {
			continue
		}
		switch s.role {
		case roleFatbin, rolePacked:
			r.readCodeSection(s)
		case roleRaw:
			raw = append(raw, r.readRawSection(s)...)
		case roleKpackRef:
			r.followKpackRef(s.at)
		case roleData:
			s.units = r.scan(s.at)
		case roleWrappers:
		}
	}
	r.group(raw)
}

// dropOverlaps empties each section that starts inside another, so that no byte is read many times.
func (r *reader) dropOverlaps(sections []*section) {
	var end int64
	for _, s := range slices.SortedFunc(slices.Values(sections), func(a, b *section) int { return cmp.Compare(a.at.start, b.at.start) }) {
		if s.at.size > 0 && s.at.start < end {
			r.damage(s.at, errors.New("two sections overlap"))
			s.at.size = 0
		}
		if s.at.size > 0 {
			end = s.at.end()
		}
	}
}

func (r *reader) readCodeSection(s *section) {
	// Programs that know nothing of HCC also call a section .kernel.
	if head, _ := s.at.first(headSize).bytes(); s.name == ".kernel" && unitParser(head) == nil {
		s.role, s.units = roleData, r.scan(s.at)
		return
	}
	s.units = r.readUnits(s.at)
}

// readRawSection reads what -fgpu-rdc leaves in an object file.
func (r *reader) readRawSection(s *section) []*Entry {
	label, ours := labelOf(strings.TrimPrefix(s.name, bundleMagic))
	if !ours {
		return nil
	}
	e, err := r.newEntry(s.at, label)
	if err != nil {
		r.damage(s.at, err)
		return nil
	}
	s.units = []*unit{r.keep(&unit{at: s.at, entries: []*Entry{e}, part: &bareObject{e}})}
	return s.units[0].entries
}

// hostELF is an executable, a shared library or an object file.
type hostELF struct {
	*elfFile
	holders []*section
}

func (r *reader) readELF(whole region, head []byte) part {
	if len(head) > elf.EI_DATA && (elf.Class(head[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(head[elf.EI_DATA]) != elf.ELFDATA2LSB) {
		return r.scanWhole(whole)
	}
	file, err := parseELF(whole)
	var names []byte
	if err == nil {
		names, err = file.sectionNames()
	}
	if err != nil {
		r.damage(whole, err)
		return r.scanWhole(whole)
	}
	host := &hostELF{elfFile: file}
	for i, header := range file.sections {
		data, err := file.section(i)
		if err != nil {
			r.damage(whole, err)
			data = whole.from(int64(min(header.Off, uint64(whole.size))))
		}
		s := newSection(i, nameAt(names, uint64(header.Name)), data)
		isData := elf.SectionType(header.Type) == elf.SHT_PROGBITS &&
			elf.SectionFlag(header.Flags)&(elf.SHF_ALLOC|elf.SHF_EXECINSTR) == elf.SHF_ALLOC
		if s.role != roleData || isData && !slices.Contains(unwindSections, s.name) {
			host.holders = append(host.holders, s)
		}
	}
	if len(file.sections) == 0 {
		host.holders = r.segmentsAsSections(file)
	}
	found := len(r.file.Entries)
	r.readSections(host.holders)
	stubs := sync.OnceValue(host.findStubs)
	for _, e := range r.file.Entries[found:] {
		e.stubs = stubs
	}
	return host
}

// unwindSections are large, and hold no byte arrays.
var unwindSections = []string{".eh_frame", ".eh_frame_hdr", ".gcc_except_table"}

func (r *reader) segmentsAsSections(file *elfFile) []*section {
	var sections []*section
	var end uint64
	for _, p := range file.segments {
		if elf.ProgType(p.Type) != elf.PT_LOAD {
			continue
		}
		data, err := file.at.slice("a segment", p.Off, p.Filesz)
		if err != nil {
			r.damage(file.at, err)
			data = file.at.from(int64(min(p.Off, uint64(file.at.size))))
		}
		if p.Off < end {
			data = data.from(int64(min(end-p.Off, uint64(data.size))))
		}
		end = max(end, uint64(data.end()-file.at.start))
		sections = append(sections, newSection(-1, "", data))
	}
	return sections
}
