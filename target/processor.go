// Package target names AMD GPUs, says which code runs on which, and holds each generation's limits.
package target

import (
	"fmt"
	"slices"
	"strings"
)

// Family groups the processors that share an instruction encoding and its rules.
// It is the key of other packages' per-generation tables.
type Family uint8

// The families, oldest first.
const (
	GFX6 Family = iota + 1
	GFX7
	GFX8
	GFX9 // gfx900 to gfx90c, without gfx908 and gfx90a
	GFX908
	GFX90A
	GFX942
	GFX950
	GFX101
	GFX103
	GFX11
	GFX115
	GFX12
	GFX125
)

var familyNames = [...]string{
	GFX6: "gfx6", GFX7: "gfx7", GFX8: "gfx8", GFX9: "gfx9", GFX908: "gfx908", GFX90A: "gfx90a",
	GFX942: "gfx942", GFX950: "gfx950", GFX101: "gfx10.1", GFX103: "gfx10.3", GFX11: "gfx11",
	GFX115: "gfx11.5", GFX12: "gfx12", GFX125: "gfx12.5",
}

func (f Family) String() string {
	if f == 0 || int(f) >= len(familyNames) {
		return fmt.Sprintf("Family(%d)", uint8(f))
	}
	return familyNames[f]
}

// Processor describes one GPU, or one generic family of GPUs. Each exists once, so pointers
// can be compared. Callers must not change it.
type Processor struct {
	Name                   string
	Major, Minor, Stepping int    // for a generic processor, those of its oldest member
	ELFMachine             uint8  // the low byte of a code object's e_flags
	Generic                string // the generic processor whose code runs here too, if any
	Family                 Family

	Lanes      int // default wave size
	SGPRs      int // how many s-registers an instruction can name
	MaxWaves   int // wave slots of one SIMD
	LDS        int // most bytes that one workgroup can have
	LDSGranule int // LDS is allocated in blocks of this many bytes

	IsGeneric          bool // stands for the processors that name it as their Generic
	HasWave32          bool
	HasWGP             bool // compute units come in pairs, over which a workgroup may spread
	HasXNACK           bool // xnack can be part of a target id
	HasSRAMECC         bool // sramecc can be part of a target id
	HasIEEEMode        bool // descriptors choose the IEEE and DX10 clamp modes
	HasAGPRs           bool
	UnifiedVGPRs       bool // AGPRs follow the VGPRs in one file, from accum_offset on
	EvenVGPRTuples     bool // a tuple of vector registers starts at an even one
	FixedSGPRs         bool // every wave gets all SGPRs, whatever its descriptor says
	ArchitectedScratch bool // the hardware sets up each wave's scratch base
	PackedWorkItemIDs  bool // v0 holds x, y and z, ten bits each
	GroupIDsInTTMP     bool // workgroup ids arrive in ttmp9 and ttmp7
	KernargPreload     bool
	StoreCounter       bool // stores count on vscnt or storecnt, not with loads
	SplitCounters      bool // loadcnt, dscnt, kmcnt and so on replace vmcnt and lgkmcnt
	PadsWithCodeEnd    bool // code is followed by s_code_end, which instruction fetch may read
	FreesVGPRsEarly    bool // a message can give a wave's VGPRs back before its end
	PrefetchBits       int  // width of the descriptor's inst_pref_size; 0 where there is none

	vectorFile    int // VGPRs of one SIMD, counted in wave64 registers
	vectorBlock   int // they are allocated this many at a time
	vectorGranule int // and the descriptor counts them this many at a time
	vectorLimit   int // most that one wave can have
	sgprLimits    []int
}

func (p *Processor) String() string { return p.Name }

// Lookup returns the processor with the given name, such as "gfx908" or "gfx11-generic".
// Letter case is ignored, and LLVM's old names, such as "fiji", are understood.
func Lookup(name string) (*Processor, error) {
	if p := byName[strings.ToLower(name)]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("unknown GPU %q: expected a name such as gfx90a or gfx1100", name)
}

// ByELFMachine returns the processor that the low byte of a code object's e_flags stands for.
func ByELFMachine(machine uint8) (*Processor, error) {
	for _, p := range processors {
		if p.ELFMachine == machine {
			return p, nil
		}
	}
	return nil, fmt.Errorf("unknown GPU with ELF machine number %#x", machine)
}

// ByVersion returns the processor, never a generic one, with the given instruction set version.
func ByVersion(major, minor, stepping int) (*Processor, error) {
	return Lookup(fmt.Sprintf("gfx%d%d%x", major, minor, stepping))
}

// Processors returns every known processor, generic ones included, by family.
func Processors() []*Processor { return slices.Clone(processors) }
