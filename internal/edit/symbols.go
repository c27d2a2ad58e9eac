package edit

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
)

// symbols names the addresses of a code object for assembly, and reads such names back.
type symbols struct {
	// base stands for address 0 and serves where nothing has a name. It holds a hash of the
	// object's first code, so that such an address is never used in another build.
	base      string
	byName    map[string]uint64
	ambiguous map[string]bool
	byAddress []codeobj.Symbol  // those that assembly can name
	slots     map[string]uint64 // of the global offset table, by the symbol that each points to
	slotNames map[uint64]string
}

const basePrefix = "object_"

var (
	baseName   = regexp.MustCompile(`^` + basePrefix + `[0-9a-f]{8}$`)
	identifier = regexp.MustCompile(`^[A-Za-z_][\w.$]*$`)
	// reserved matches what the assembler takes for a register, a modifier or a function.
	reserved = regexp.MustCompile(`^((v|s|a|acc|ttmp)\d*(\.[lh])?|(vcc|exec|flat_scratch|xnack_mask|tba|tma)(_lo|_hi)?|m0|null|off|scc|vccz|execz|` +
		`src_\w+|(shared|private)_(base|limit)|lds_direct|pops_exiting_wave_id|pc|abs|neg|sext|lit(64)?|max|or|alignto|occupancy)$`)
)

func newSymbols(obj *codeobj.Object) *symbols {
	s := &symbols{byName: map[string]uint64{}, ambiguous: map[string]bool{}, slots: map[string]uint64{}, slotNames: map[uint64]string{}}
	sections := obj.Sections()
	var code []byte
	if i := slices.IndexFunc(sections, func(s codeobj.Section) bool { return s.Executable }); i >= 0 {
		code = sections[i].Data
	}
	s.base = fmt.Sprintf("%s%.4x", basePrefix, sha256.Sum256(code))
	for _, symbol := range obj.Symbols() {
		if addr, seen := s.byName[symbol.Name]; symbol.Defined && !symbol.Absolute {
			s.ambiguous[symbol.Name] = s.ambiguous[symbol.Name] || seen && addr != symbol.Value
			s.byName[symbol.Name] = symbol.Value
			s.byAddress = append(s.byAddress, symbol)
		}
	}
	s.byAddress = slices.DeleteFunc(s.byAddress, func(symbol codeobj.Symbol) bool {
		// A kernel's name will stand for its edited code, in which the same offset means another thing.
		return s.ambiguous[symbol.Name] || !isPlain(symbol.Name) || obj.Kernel(symbol.Name) != nil
	})
	slices.SortStableFunc(s.byAddress, func(a, b codeobj.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	if i := slices.IndexFunc(sections, func(s codeobj.Section) bool { return s.Name == ".got" }); i >= 0 {
		s.readSlots(obj, sections[i])
	}
	return s
}

func isPlain(name string) bool { return identifier.MatchString(name) && !reserved.MatchString(name) }

func (s *symbols) readSlots(obj *codeobj.Object, got codeobj.Section) {
	for _, r := range obj.Relocations() {
		name, offset := r.Symbol.Name, uint64(r.Addend)
		if r.Type == codeobj.Relative64 {
			name, offset = s.nameOf(offset)
		}
		if r.Address-got.Address < got.Size && offset == 0 && isPlain(name) {
			s.slots[name], s.slotNames[r.Address] = r.Address, name
		}
	}
}

// nameOf returns addr as a symbol and an offset from it.
func (s *symbols) nameOf(addr uint64) (string, uint64) {
	i := sort.Search(len(s.byAddress), func(i int) bool { return s.byAddress[i].Value > addr }) - 1
	if i >= 0 && addr-s.byAddress[i].Value < max(s.byAddress[i].Size, 1) {
		return s.byAddress[i].Name, addr - s.byAddress[i].Value
	}
	return s.base, addr
}

// reference returns the relocated expression for one half of the distance to addr.
func (s *symbols) reference(addr uint64, high bool) string {
	half := "lo"
	if high {
		half = "hi"
	}
	if name, ok := s.slotNames[addr]; ok {
		return name + "@gotpcrel32@" + half
	}
	name, offset := s.nameOf(addr)
	return name + "@rel32@" + half + strings.TrimSuffix(fmt.Sprintf("%+#x", int64(offset)), "+0x0")
}

func (s *symbols) address(name string) (uint64, error) {
	addr, ok := s.byName[name]
	switch {
	case name == s.base:
		return 0, nil
	case s.ambiguous[name]:
		return 0, fmt.Errorf("the code object has several symbols named %q", name)
	case !ok && baseName.MatchString(name):
		return 0, fmt.Errorf("%s stands for another build than this one (%s): print the kernel again from this file", name, s.base)
	case !ok:
		return 0, fmt.Errorf("symbol %q is defined neither here nor in the code object", name)
	}
	return addr, nil
}

func (s *symbols) slot(name string) (uint64, error) {
	if addr, ok := s.slots[name]; ok {
		return addr, nil
	}
	return 0, fmt.Errorf("the code object's global offset table has no entry for %q: use @rel32 for what the object defines", name)
}
