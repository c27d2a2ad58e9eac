package testkit

import (
	"bytes"
	"os"
	"regexp"
	"testing"
)

// ROCm 6.3.3 does not know gfx950. It drives one all the same when told that it is a gfx942, whose
// code, including the runtime's own, a gfx950 can run. The kernels then execute as gfx950 code.

// AsGFX942 returns a command that runs the given one with the runtime told so.
func AsGFX942(command ...string) []string {
	return append([]string{"env", "HSA_OVERRIDE_GFX_VERSION=9.4.2"}, command...)
}

var gpuELFHeader = regexp.MustCompile("\x7fELF\x02\x01\x01\x40")

// LabelAsGFX942 copies a file, and changes nothing in its gfx950 code objects but what names their processor.
func LabelAsGFX942(t testing.TB, from, to string) string {
	t.Helper()
	const processorOffset, gfx950, gfx942 = 48, 0x4f, 0x4c
	data, found := bytes.ReplaceAll(Must(os.ReadFile(from)), []byte("gfx950"), []byte("gfx942")), false
	for _, header := range gpuELFHeader.FindAllIndex(data, -1) {
		if processor := &data[header[0]+processorOffset]; *processor == gfx950 {
			*processor, found = gfx942, true
		}
	}
	if !found {
		t.Fatalf("%s holds no code for gfx950", from)
	}
	check(t, os.WriteFile(to, data, 0o755))
	return to
}
