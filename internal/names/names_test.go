package names

import (
	"strings"
	"testing"
)

func TestSafeLeavesNothingForATerminalToObey(t *testing.T) {
	for text, want := range map[string]string{
		"plain <name> \"ü\"": "plain <name> \"ü\"",
		"a\x1b[2Jb\r\n":      `a\x1b[2Jb\r\n`,
		"\u202eevil\x9b":     `\u202eevil\x9b`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestShortDropsParametersBeforeTheName(t *testing.T) {
	const symbol = "_Z5saxpyifPKfPf"
	for width, want := range map[int]string{80: "saxpy(int, float, float const*, float*)", 20: "saxpy"} {
		if got := Short(symbol, width); got != want {
			t.Errorf("at width %d: got %q, want %q", width, got, want)
		}
	}
	if got := Short(strings.Repeat("a", 50)+"z", 12); got != "aaaaaa...aaz" {
		t.Errorf("got %q", got)
	}
}

func TestFilterMatchesEitherSpelling(t *testing.T) {
	for pattern, want := range map[string]bool{"^_Z5": true, `saxpy\(int`: true, "^saxpy$": true, "daxpy": false} {
		var filter Filter
		if err := filter.Set(pattern); err != nil {
			t.Fatal(err)
		}
		if got := filter.Matches("_Z5saxpyifPKfPf"); got != want {
			t.Errorf("%q: got %v, want %v", pattern, got, want)
		}
	}
}
