package target_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
	"github.com/wavegraft/wavegraft/target"
)

// llvm returns what one of LLVM's tools makes of an input, from the cache if it was asked before.
func llvm(t *testing.T, tool, input string, flags ...string) (stdout, stderr string) {
	t.Helper()
	path := testkit.LLVM(t, tool)
	dir := testkit.Cached(t, tool, append([]string{testkit.Stamp(t, path), input}, flags...), func(dir string) error {
		var out, diagnostics bytes.Buffer
		command := exec.Command(path, flags...)
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &out, &diagnostics
		if err := command.Run(); err != nil {
			return fmt.Errorf("%v: %w\n%s", command, err, &diagnostics)
		}
		return errors.Join(os.WriteFile(dir+"/stdout", out.Bytes(), 0o644), os.WriteFile(dir+"/stderr", diagnostics.Bytes(), 0o644))
	})
	out, outErr := os.ReadFile(dir + "/stdout")
	diagnostics, err := os.ReadFile(dir + "/stderr")
	if err := errors.Join(outErr, err); err != nil {
		t.Fatal(err)
	}
	return string(out), string(diagnostics)
}

func llc(t *testing.T, module string, flags ...string) (stdout, stderr string) {
	t.Helper()
	return llvm(t, "llc", module, append(flags, "-mtriple=amdgcn-amd-amdhsa")...)
}

func TestKnowsEveryProcessorOfLLVM(t *testing.T) {
	_, help := llc(t, "", "-mcpu=help")
	names := regexp.MustCompile(`(?m)^  (\S+) +- Select the`).FindAllStringSubmatch(help, -1)
	if len(names) < 70 {
		t.Fatalf("llc lists only %d processors", len(names))
	}
	for _, match := range names {
		name := match[1]
		if strings.HasPrefix(name, "generic") {
			continue
		}
		p, err := target.Lookup(name)
		if err != nil {
			t.Error(err)
			continue
		}
		object, _ := llvm(t, "llvm-mc", "", "-triple=amdgcn-amd-amdhsa", "-mcpu="+name, "-filetype=obj")
		flags := binary.LittleEndian.Uint32([]byte(object[48:52]))
		if id, err := target.FromELF(6, flags); err != nil || id.Processor != p {
			t.Errorf("%s: e_flags %#x read as %v, %v", name, flags, id, err)
		}
		// Where xnack is always on, LLVM sets the bits and clang refuses the feature in an id.
		if xnack, sramecc := flags&0x300 == 0x100, flags&0xc00 == 0x400; p.Family != target.GFX125 && (xnack != p.HasXNACK || sramecc != p.HasSRAMECC) {
			t.Errorf("%s: xnack %v and sramecc %v, but e_flags are %#x", name, p.HasXNACK, p.HasSRAMECC, flags)
		}
	}
}

// mode is one way to compile for a processor.
type mode struct {
	*target.Processor
	lanes int
	wgp   bool
}

func (m mode) flags() []string {
	features := fmt.Sprint("-mattr=+wavefrontsize", m.lanes)
	if m.HasWGP && !m.wgp {
		features += ",+cumode"
	}
	return []string{"-mcpu=" + m.Name, features}
}

// forEachMode covers the first processor of each kind of register file, and all in a full run.
func forEachMode(t *testing.T, test func(*testing.T, mode)) {
	seen := map[string]bool{}
	for _, p := range target.Processors() {
		kind := fmt.Sprint(p.Family, p.VGPRsForOccupancy(64, 8))
		if p.Name == "gfx940" || p.Name == "gfx941" || seen[kind] && !testkit.Full() {
			continue
		}
		seen[kind] = true
		modes := []mode{{p, p.Lanes, p.HasWGP}}
		if p.HasWGP {
			modes = append(modes, mode{p, 64, true}, mode{p, 32, false})
		}
		for _, m := range modes {
			t.Run(fmt.Sprintf("%s/wave%d/wgp=%v", p.Name, m.lanes, m.wgp), func(t *testing.T) { test(t, m) })
		}
	}
}

func kernel(n int, clobbers string, lds, minGroup, maxGroup int, attributes string) string {
	var variable, use string
	if lds > 0 {
		variable = fmt.Sprintf("@lds%d = addrspace(3) global [%d x i8] poison\n", n, lds)
		use = fmt.Sprintf("store volatile i8 0, ptr addrspace(3) @lds%d\n", n)
	}
	return fmt.Sprintf(`%sdefine amdgpu_kernel void @k%d() "amdgpu-flat-work-group-size"="%d,%d" %s {
%scall void asm sideeffect "; clobber", "%s"()
ret void
}
`, variable, n, minGroup, maxGroup, attributes, use, clobbers)
}

func TestOccupancyEqualsLLVMs(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		random := rand.New(rand.NewPCG(1, uint64(m.ELFMachine)))
		var module strings.Builder
		usages := make([]target.Usage, 60)
		for i := range usages {
			u := target.Usage{Lanes: m.lanes, WGPMode: m.wgp, GroupSize: 32 * (1 + random.IntN(32)), ExactGroup: i%3 == 0}
			if i%2 == 0 {
				u.LDS = 1 + random.IntN(m.LDS>>random.IntN(6))
			}
			limit := min(m.MaxVGPRs(m.lanes, u.GroupSize, m.wgp), 256) >> random.IntN(3)
			clobbers := fmt.Sprintf("~{v%d},~{s%d}", random.IntN(limit), random.IntN(96))
			if m.HasAGPRs && i%4 == 1 {
				clobbers = fmt.Sprintf("~{v%d},~{a%d}", random.IntN(limit/2), random.IntN(limit/2))
			}
			minGroup := map[bool]int{true: u.GroupSize, false: 1}[u.ExactGroup]
			module.WriteString(kernel(i, clobbers, u.LDS, minGroup, u.GroupSize, ""))
			usages[i] = u
		}
		assembly, _ := llc(t, module.String(), m.flags()...)
		for i, info := range strings.SplitN(assembly, "; Kernel info:", len(usages)+1)[1:] {
			u := usages[i]
			u.VGPRs, u.AGPRs, u.SGPRs = remark(info, "NumVgprs"), remark(info, "NumAgprs"), remark(info, "TotalNumSgprs")
			if got, want := m.Occupancy(u), remark(info, "Occupancy"); got != want {
				t.Errorf("%+v: occupancy %d, LLVM has %d", u, got, want)
			}
			blocks := (max(m.VectorRegisters(u.VGPRs, u.AGPRs), remark(info, "NumVGPRsForWavesPerEU")) - 1) / m.VGPRGranule(m.lanes)
			if want := remark(info, "VGPRBlocks"); blocks != want {
				t.Errorf("%+v: %d VGPR blocks, LLVM has %d", u, blocks, want)
			}
		}
		if n := strings.Count(assembly, "; Occupancy:"); n != len(usages) {
			t.Errorf("llc reported on %d of %d kernels", n, len(usages))
		}
	})
}

func remark(info, name string) int {
	_, rest, _ := strings.Cut(info, "; "+name+": ")
	value, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.Atoi(value)
	return n
}

// LLVM reserves the registers that a workgroup's size rules out, and warns of assembly that uses one.
func TestMaxVGPRsEqualsLLVMs(t *testing.T) {
	forEachMode(t, func(t *testing.T, m mode) {
		var module strings.Builder
		var want []string
		for size := 64; size <= target.MaxGroupSize; size += 64 {
			limit := min(m.MaxVGPRs(m.lanes, size, m.wgp), 256)
			clobbers := fmt.Sprintf("~{v%d}", limit-2) // on gfx908 LLVM keeps the last for itself
			if limit < 256 {
				clobbers += fmt.Sprintf(",~{v%d}", limit)
				want = append(want, fmt.Sprint("VGPR", limit))
			}
			module.WriteString(kernel(size, clobbers, 0, 1, size, `"amdgpu-agpr-alloc"="0"`))
		}
		_, warnings := llc(t, module.String(), m.flags()...)
		var got []string
		for _, match := range regexp.MustCompile(`reserved registers: (.*)`).FindAllStringSubmatch(warnings, -1) {
			got = append(got, strings.Replace(match[1], "v", "VGPR", 1))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("LLVM reserves %v, and the limits are %v", got, want)
		}
	})
}
