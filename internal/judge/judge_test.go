package judge

import (
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func TestFaultsAreFoundAndTheirTwinsPass(t *testing.T) {
	for i, c := range Cases {
		targets := strings.Fields(c.Targets)
		if !testkit.Full() {
			targets = targets[i%len(targets):][:1]
		}
		for _, target := range targets {
			t.Run(c.Name+"/"+target, func(t *testing.T) {
				t.Parallel()
				v := Check(t, Kernel(t, target, c.Faulty()))
				if v.Clean() || !regexp.MustCompile("(?m)^"+c.Finding).MatchString(v.Output) {
					t.Errorf("want /%s/, got\n%s", c.Finding, v.Output)
				}
				if got := len(v.Findings()); got != v.Hazards+v.Waits {
					t.Errorf("%d findings parsed from\n%s", got, v.Output)
				}
				WantClean(t, Kernel(t, target, c.Corrected()))
			})
		}
	}
}

func TestFunctionsCanBeLeftOut(t *testing.T) {
	image := Kernel(t, "gfx908", "\noutside:\n.type outside,@function\nv_readlane_b32 s0, v0, 0\nv_readlane_b32 s0, v0, s0\ns_endpgm")
	for suffix, hazards := range map[string]int{"side": 0, "inside": 1, ".outside": 1, "k": 1} {
		if v := CheckWithout(t, image, suffix); v.Hazards != hazards {
			t.Errorf("without %q: %s", suffix, v.Output)
		}
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	if _, err := run(lifter(t), []byte("no ELF"), t.TempDir()); err == nil || !strings.Contains(err.Error(), "judge: ") {
		t.Errorf("got %v", err)
	}
}
