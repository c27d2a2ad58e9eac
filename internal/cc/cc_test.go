package cc

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func source(text string) fstest.MapFS {
	return fstest.MapFS{"c/a.c": {Data: []byte(`#include "a.h"`)}, "c/a.h": {Data: []byte(text)}}
}

func TestALibraryIsBuiltOncePerContent(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	built, err := Library("test", source("int answer = 1;"))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("WAVEGRAFT_CC", "no-such-compiler")
	if again, err := Library("test", source("int answer = 1;")); err != nil || again != built {
		t.Errorf("got %q, %v; want %q", again, err, built)
	}
	if _, err := Library("test", source("int answer = 2;")); !errors.Is(err, ErrNoCompiler) {
		t.Errorf("a changed header gave %v", err)
	}
}

func TestAFailedBuildShowsWhyAndLeavesNothing(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	if _, err := Library("test", source("#error the reason")); err == nil || !strings.Contains(err.Error(), "the reason") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(filepath.Join(cache, "wavegraft")); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestThePathSuitsTheDynamicLoader(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", filepath.Join(t.TempDir(), "my home"))
	t.Setenv("TMPDIR", t.TempDir())
	if built, err := Library("test", source("int answer;")); err != nil || strings.Contains(built, " ") {
		t.Errorf("got %q, %v", built, err)
	}
}
