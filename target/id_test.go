package target_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/target"
)

func parse(t *testing.T, text string) target.ID {
	t.Helper()
	id, err := target.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestParseGivesTheCanonicalID(t *testing.T) {
	for text, want := range map[string]string{
		"gfx908":                                   "gfx908",
		"GFX90A:XNACK-":                            "gfx90a:xnack-",
		"gfx90a:xnack-:sramecc+":                   "gfx90a:sramecc+:xnack-",
		"gfx9-4-generic:xnack+":                    "gfx9-4-generic:xnack+",
		"amdgcn-amd-amdhsa--gfx11-generic":         "gfx11-generic",
		"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-":   "gfx90a:xnack-",
		"hip-amdgcn-amd-amdhsa-unknown-gfx1030":    "gfx1030",
		"hip-amdgcn-amd-amdhsa-gfx906":             "gfx906",
		"amdgcn-amd-amdhsa--gfx906+xnack+sram-ecc": "gfx906:sramecc+:xnack+",
		"fiji": "gfx803",
	} {
		if got := parse(t, text).String(); got != want {
			t.Errorf("%q is read as %s, want %s", text, got, want)
		}
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                     "unknown GPU",
		"sm_90":                `unknown GPU "sm_90"`,
		"gfx1030:xnack+":       `gfx1030 has no feature "xnack"`,
		"gfx908:xnack":         "needs a + or a -",
		"gfx908:xnack+:xnack-": "twice",
		"gfx908:":              "no feature",
	} {
		if _, err := target.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", text, err, want)
		}
	}
}

func TestRunsOnAndSelects(t *testing.T) {
	for _, c := range []struct {
		code, other      string
		runs, isSelected bool
	}{
		{"gfx90a", "gfx90a:sramecc+:xnack-", true, false},
		{"gfx90a:xnack-", "gfx90a:sramecc+:xnack-", true, false},
		{"gfx90a:xnack-", "gfx90a:xnack-", true, true},
		{"gfx90a:xnack+", "gfx90a:xnack-", false, false},
		{"gfx90a:xnack+", "gfx90a", true, true},
		{"gfx1100", "gfx1101", false, false},
		{"gfx11-generic", "gfx1151", true, false},
		{"gfx1100", "gfx11-generic", false, false},
		{"gfx9-generic", "gfx90c", true, false},
		{"gfx9-generic", "gfx908", false, false},
		{"gfx9-generic", "gfx90a", false, false},
		{"gfx9-4-generic:xnack+", "gfx950:xnack-", false, false},
		{"gfx9-4-generic", "gfx950:xnack-", true, false},
		{"gfx12-generic", "gfx1250", false, false},
	} {
		code, other := parse(t, c.code), parse(t, c.other)
		if code.RunsOn(other) != c.runs || other.Selects(code) != c.isSelected {
			t.Errorf("%v and %v: runs %v, selected %v", code, other, code.RunsOn(other), other.Selects(code))
		}
	}
}

func TestPickPrefersTheExactProcessor(t *testing.T) {
	code := []target.ID{{}, parse(t, "gfx9-4-generic:sramecc+:xnack-"), parse(t, "gfx942:xnack+"), parse(t, "gfx942"), parse(t, "gfx942")}
	for gpu, want := range map[string]int{"gfx942:sramecc+:xnack-": 3, "gfx942:sramecc+:xnack+": 2, "gfx950:sramecc+:xnack-": 1, "gfx950:xnack+": -1} {
		if got, ok := target.Pick(parse(t, gpu), code); ok != (want >= 0) || ok && got != want {
			t.Errorf("%s picks %d, %v; want %d", gpu, got, ok, want)
		}
	}
}

func TestIDIsAStringInJSON(t *testing.T) {
	ids := [2]target.ID{parse(t, "gfx908:xnack-")}
	text, _ := json.Marshal(ids)
	var back [2]target.ID
	if err := json.Unmarshal(text, &back); err != nil || string(text) != `["gfx908:xnack-",""]` || back != ids {
		t.Errorf("%s came back as %v, %v", text, back, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("amdgcn-amd-amdhsa--gfx906+xnack:sramecc-")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := target.Parse(text); err == nil && parse(t, id.String()) != id {
			t.Errorf("%q does not survive printing", text)
		}
	})
}

func ExamplePick() {
	var code []target.ID
	for _, name := range []string{"gfx90a:xnack+", "gfx11-generic", "gfx1100"} {
		id, _ := target.Parse(name)
		code = append(code, id)
	}
	for _, name := range []string{"gfx1100", "gfx1102", "gfx90a:xnack-"} {
		gpu, _ := target.Parse(name)
		if i, ok := target.Pick(gpu, code); ok {
			fmt.Println(gpu, "runs", code[i])
		} else {
			fmt.Println(gpu, "runs nothing")
		}
	}
	// Output:
	// gfx1100 runs gfx1100
	// gfx1102 runs gfx11-generic
	// gfx90a:xnack- runs nothing
}

func ExampleProcessor_Occupancy() {
	p, _ := target.Lookup("gfx908")
	fmt.Println(p.Occupancy(target.Usage{VGPRs: 64, SGPRs: 40, GroupSize: 256}))
	fmt.Println(p.Occupancy(target.Usage{VGPRs: 65, SGPRs: 40, GroupSize: 256}))
	// Output:
	// 4
	// 3
}
