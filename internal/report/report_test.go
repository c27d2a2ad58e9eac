package report

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/wavegraft/wavegraft/results"
)

func sample() *results.Results {
	r := results.New(results.GPU{Target: "gfx908", Virtual: true})
	r.Kernels = []results.Kernel{{
		Name: "_Z5scalePf", Dispatches: 1, Waves: 4, Instructions: 200,
		Blocks: []results.Block{
			{Address: 0x1000, Instructions: 10, Executions: 4, File: "/src/a.hip", Line: 3, Function: "_Z5scalePf",
				Lanes: 64, ActiveLanes: new(uint64(256)), Splits: new(uint64(3))},
			{Address: 0x1040, Instructions: 2, Executions: 0},
			{Address: 0x2000, Instructions: 4, Executions: 40, File: "/hip/math.h", Line: 70, Function: "_Z4stepv",
				Inlined: []results.Frame{{Function: "sqrtf", File: "/hip/math.h", Line: 70}, {Function: "step", File: "/src/a.hip", Line: 9}},
				Lanes:   64, ActiveLanes: new(uint64(640)), Splits: new(uint64(0))},
		},
		Opcodes: []results.Opcode{{Mnemonic: "v_mul_f32", Unit: "valu", Executions: 150}, {Mnemonic: "s_branch", Unit: "branch", Executions: 50}},
		Cost: &results.Cost{VGPRs: results.Change{Before: 4, After: 8}, SGPRs: results.Change{Before: 16, After: 16},
			Occupancy: results.Change{Before: 10, After: 10}},
	}}
	r.Skipped = []results.Skipped{{Kernel: "other", Reason: "it jumps into data"}}
	return r
}

func text(t *testing.T, r *results.Results) string {
	t.Helper()
	var out strings.Builder
	if err := Text(&out, r, DefaultTop); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTextShowsEverythingThatWasMeasured(t *testing.T) {
	const want = `virtual gfx908: 1 kernel, 1 dispatch, 4 waves, 200 instructions

scale(float*)
  1 dispatch, 4 waves, 200 instructions (100.0% of the run)
  cost: VGPRs 4 -> 8, SGPRs 16, scratch bytes 0, waves per SIMD 10
  share  executions  instructions   block  source
  80.0%          40             4  0x2000  math.h:70, inlined at a.hip:9 in step()
  20.0%           4            10  0x1000  a.hip:3
  divergence: 40.0% of lanes active; branches split a wave 3 times
  active lanes  executions   block  source
    16.0 of 64          40  0x2000  math.h:70, inlined at a.hip:9 in step()
  splits  executions   block  source
       3           4  0x1000  a.hip:3
  mix: valu 75.0%, branch 25.0%
  share  executions  opcode
  75.0%         150  v_mul_f32
  25.0%          50  s_branch

skipped, so run as they were and not counted:
  other: it jumps into data
`
	if got := text(t, sample()); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestMissingSourceLinesAreExplained(t *testing.T) {
	r := sample()
	blocks := r.Kernels[0].Blocks
	blocks[2].File, blocks[2].Function = "", blocks[0].Function
	if got := text(t, r); !strings.Contains(got, "0x2000  after a.hip:3") || strings.Contains(got, "-g") {
		t.Errorf("with a block that has no line:\n%s", got)
	}
	blocks[0].File = ""
	if got := text(t, r); !strings.Contains(got, "-gline-tables-only") {
		t.Errorf("with no lines at all:\n%s", got)
	}
}

func TestSumsOfAnUnfinishedDispatchAreCalledThat(t *testing.T) {
	r := results.New(results.GPU{Target: "gfx908"})
	r.Kernels = []results.Kernel{{Name: "hangs", Accesses: []results.Access{load(4, 7, 40)}}}
	var page strings.Builder
	if err := HTML(&page, &results.Stored{Results: r}, Options{}); err != nil {
		t.Fatal(err)
	}
	for _, got := range []string{text(t, r), page.String()} {
		if strings.Contains(got, "0 dispatches") || !strings.Contains(got, "no dispatch finished") {
			t.Errorf("got:\n%s", got)
		}
	}
}

func TestNamesStayTextInATerminal(t *testing.T) {
	const evil = "\x1b[2J\a\t"
	r := sample()
	k := &r.Kernels[0]
	r.GPU.Target, k.Name, k.CodeObjects = evil, evil, []string{evil, evil}
	k.Blocks[0].File, k.Blocks[0].Function, k.Blocks[0].CodeObject, k.Blocks[2].Inlined[1].File = evil, evil+evil, evil, evil
	k.Opcodes[0] = results.Opcode{Mnemonic: evil, Unit: evil, Executions: 1}
	r.Skipped[0] = results.Skipped{Kernel: evil, Reason: evil}
	r.Errors = []results.Error{{Kind: evil, Kernel: evil, File: evil, Detail: evil}}
	r.MarkIncomplete(evil)
	if got := text(t, r); strings.ContainsAny(got, "\x1b\a\t") {
		t.Errorf("got %q", got)
	}
}

func TestProfileTotalsEqualTheResults(t *testing.T) {
	var out bytes.Buffer
	if err := Profile(&out, &results.Stored{Results: sample()}, Options{}); err != nil {
		t.Fatal(err)
	}
	parsed, err := profile.Parse(&out)
	if err != nil {
		t.Fatal(err)
	}
	stacks := make(map[string]int64)
	for _, s := range parsed.Sample {
		var stack []string
		for _, location := range s.Location {
			for _, line := range location.Line {
				stack = append(stack, line.Function.Name)
			}
		}
		stacks[strings.Join(stack, " < ")] += s.Value[1]
	}
	if len(stacks) != 2 || stacks["scale(float*)"] != 40 || stacks["sqrtf < step() < scale(float*)"] != 160 {
		t.Errorf("got %v", stacks)
	}
}

func counted(instructions map[string]uint64) *results.Results {
	r := results.New(results.GPU{})
	for name, n := range instructions {
		r.Kernels = append(r.Kernels, results.Kernel{Name: name, Instructions: n})
	}
	return r
}

func TestTheGateNamesWhatGrew(t *testing.T) {
	before := counted(map[string]uint64{"big": 1000, "small": 100})
	crashed := counted(map[string]uint64{"big": 10})
	crashed.MarkIncomplete("killed")
	for want, after := range map[string]*results.Results{
		"":                 counted(map[string]uint64{"big": 1050, "small": 90}),
		"small (+6.00%)":   counted(map[string]uint64{"big": 900, "small": 106}),
		"total (+100.00%)": counted(map[string]uint64{"big": 1000, "small": 100, "new": 1100}),
		"incomplete":       crashed,
	} {
		diff, err := Compare(before, after)
		if err != nil {
			t.Fatal(err)
		}
		if err := diff.Gate(5); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Compare(before, counted(map[string]uint64{"big": 0})); err == nil {
		t.Error("a run without a tool was compared")
	}
}

func TestLongNamesThatDifferLittleAreShownInFull(t *testing.T) {
	long := strings.Repeat("a", nameWidth)
	got := text(t, counted(map[string]uint64{long + "1" + long: 0, long + "2" + long: 0}))
	if !strings.Contains(got, "a1a") || !strings.Contains(got, "a2a") {
		t.Errorf("got:\n%s", got)
	}
}
