package prefetch

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

// layout writes random functions, and works their sites out line by line from sizes that it knows.
type layout struct {
	*rand.Rand
	text    strings.Builder
	address int64
	want    []string

	sites []*modelSite
	block *int64 // the first instruction after the latest local label
}

type modelSite struct {
	name                    string
	backward                bool
	address, offset, length int64
	target                  *int64
}

var fillers = []struct {
	text string
	size int64
}{
	{"s_nop 0", 4}, {"s_mov_b32 s1, s2", 4}, {"s_mov_b32 s3, 0x1234567", 8}, {"v_fma_f32 v1, v2, v3, v4", 8},
	{"v_fma_f32 v1, v2, 0x40490fdb, v4", 12}, {"global_load_b32 v5, v2, s[0:1] offset:16", 12},
	{"v_dual_mov_b32 v2, 0 :: v_dual_lshlrev_b32 v1, 2, v0", 8}, {"s_prefetch_inst_pc_rel 0x40, null, 2", 8},
}

func (l *layout) function(number, length int) {
	fmt.Fprintf(&l.text, "\t.p2align %d\n\t.type f%d,@function\nf%[2]d:\n", l.align(2+6*l.IntN(2)), number)
	l.sites, l.block = nil, nil
	// Labels take the address of the next instruction, which padding may still move.
	next := new(int64)
	emit := func(text string, size int64) {
		fmt.Fprintf(&l.text, "\t%s\n", text)
		*next, l.address, next = l.address, l.address+size, new(int64)
	}
	for i := range length {
		name := string(rune('a' + l.IntN(3)))
		switch l.IntN(60) {
		case 0, 1:
			s := &modelSite{name: name, backward: l.IntN(2) == 0, address: l.address, offset: l.Int64N(7) - 3, length: l.Int64N(1 << l.IntN(6))}
			fmt.Fprintf(&l.text, "\t; [ck_prefetch] name=%s dir=%s offset=%d\n", name, map[bool]string{true: "backward", false: "forward"}[s.backward], s.offset)
			emit(fmt.Sprintf("s_prefetch_inst_pc_rel 0, null, %d", s.length), 8)
			l.sites = append(l.sites, s)
		case 2:
			mode, target := l.IntN(2), next
			if fmt.Fprintf(&l.text, "\t; [ck_label] name=%s mode=%d\n", name, mode); mode == 1 && l.block != nil {
				target = l.block
			}
			for _, s := range l.sites {
				if s.name == name && s.target == nil {
					s.target = target
				}
			}
		case 3:
			fmt.Fprintf(&l.text, ".LBB%d_%d:\n", number, i)
			l.block = next
		case 4:
			fmt.Fprintf(&l.text, "\t.p2align %d\n", l.align(2+l.IntN(6)))
		default:
			filler := fillers[l.IntN(len(fillers))]
			emit(filler.text, filler.size)
		}
	}
	emit("s_endpgm", 4)
	fmt.Fprintf(&l.text, ".Lend%d:\n\t.size f%[1]d, .Lend%[1]d-f%[1]d\n", number)
	for _, s := range l.sites {
		l.want = append(l.want, s.expected(l.address))
	}
}

func (l *layout) align(power int) int {
	for l.address%(1<<power) != 0 {
		l.address += 4
	}
	return power
}

func (s *modelSite) expected(end int64) string {
	next := s.address + 8
	base := next / 128
	if s.target != nil {
		base = *s.target/128 + s.offset
	}
	var lines []int64
	for i := range s.length + 1 {
		if backward := s.backward && s.target != nil; backward && base-i > next/128 {
			lines = append(lines, base-i)
		} else if !backward && (base+i)*128 < end {
			lines = append(lines, base+i)
		}
	}
	switch {
	case s.target == nil:
		return fmt.Sprint(s.address, Patched, 0, len(lines)-1)
	case !s.backward && base*128 < next:
		return fmt.Sprint(s.address, Unchanged, 0, s.length)
	case len(lines) == 0:
		return fmt.Sprint(s.address, Nop, 0, 0)
	}
	return fmt.Sprint(s.address, Patched, slices.Min(lines)*128-next, len(lines)-1)
}

func newLayout(seed uint64) *layout {
	l := &layout{Rand: rand.New(rand.NewPCG(seed, 0))}
	l.text.WriteString("\t.amdgcn_target \"amdgcn-amd-amdhsa--gfx1201\"\n")
	return l
}

func TestRandomLayoutsFollowTheRules(t *testing.T) {
	results := make(map[Result]int)
	for seed := range uint64(10) {
		l := newLayout(seed)
		for i := range 40 {
			l.function(i, l.IntN(600))
		}
		p := newPair(t, l.text.String())
		sites := testkit.Must(p.patch(t, Options{})).Sites
		if len(sites) != len(l.want) {
			t.Fatalf("seed %d: %d sites, want %d", seed, len(sites), len(l.want))
		}
		for i, s := range sites {
			if results[s.Result]++; fmt.Sprint(s.Address, s.Result, s.Offset, s.Length) != l.want[i] {
				t.Errorf("seed %d: got %+v, want %s", seed, s, l.want[i])
			}
		}
		p.wantAgreement(t)
		p.wantUntouched(t, func() { testkit.Must(p.patch(t, Options{})) })
	}
	if min(results[Patched], results[Nop], results[Unchanged]) < 50 {
		t.Errorf("the layouts are one-sided: %v", results)
	}
}

// BenchmarkPatch50MB times the whole command, and one run each of the two tools with which
// Composable Kernel's script finds addresses. It runs llvm-objdump twice more.
func BenchmarkPatch50MB(b *testing.B) {
	l := newLayout(1)
	for i := 0; l.text.Len() < 50<<20; i++ {
		l.function(i, 5000)
	}
	p := newPair(b, l.text.String())
	object := read(p.object)
	for _, c := range [][]string{
		{"wavegraft", testkit.Wavegraft(b), "prefetch", "--asm", p.assembly, "--object", p.object},
		{"llvm-mc", testkit.LLVM(b, "llvm-mc"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-filetype=obj", "-o", p.dir + "/other.o", p.assembly},
		{"llvm-objdump", testkit.LLVM(b, "llvm-objdump"), "-d", "--mcpu=gfx1201", p.object},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				write(b, p.assembly, l.text.String())
				write(b, p.object, object)
				b.StartTimer()
				command := exec.Command(c[1], c[2:]...)
				if err := command.Run(); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), "cpu-s")
			}
		})
	}
}
