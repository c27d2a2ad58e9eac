package testkit

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ROCm 6.3.3 does not know gfx950. It drives one all the same when told that it is a gfx942, whose
// code, including the runtime's own, a gfx950 can run. The kernels then execute as gfx950 code.

// AsGFX942 returns a command that runs the given one with the runtime told so. It is a script, since
// wavegraft refuses a program that it can see to be linked against a runtime older than the GPU.
func AsGFX942(t testing.TB, command ...string) []string {
	t.Helper()
	script, text := filepath.Join(t.TempDir(), "run.sh"), "HSA_OVERRIDE_GFX_VERSION=9.4.2 exec"
	for _, word := range command {
		text += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	check(t, os.WriteFile(script, []byte(text), 0o600))
	return []string{"sh", script}
}

var gpuELFHeader = regexp.MustCompile("\x7fELF\x02\x01\x01\x40")

// LabelAsGFX942 copies a file, and changes nothing in its gfx950 code objects but what names their processor.
func LabelAsGFX942(t testing.TB, from, to string) string {
	t.Helper()
	const processorOffset, gfx950, gfx942 = 48, 0x4f, 0x4c
	data := bytes.ReplaceAll(Must(os.ReadFile(from)), []byte("gfx950"), []byte("gfx942"))
	for _, header := range gpuELFHeader.FindAllIndex(data, -1) {
		if processor := &data[header[0]+processorOffset]; *processor == gfx950 {
			*processor = gfx942
		}
	}
	check(t, os.WriteFile(to, data, 0o755))
	return to
}
