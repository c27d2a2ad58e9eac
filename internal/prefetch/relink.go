package prefetch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/container"
)

// relink gets the code of patched objects into what is linked from them. They kept their times,
// so the build tool would see nothing to do: an output that has other code is removed first.
func (b Build) relink(ctx context.Context, t *tree, objects []string) error {
	outputs, err := b.outputsOf(t, objects)
	if err != nil {
		return err
	}
	patched := make(map[string]digests)
	for _, object := range objects {
		patched[object] = digestsOf(object)
	}
	staleOutputs := func() (stale []string) {
		for output, inputs := range outputs {
			// A file without GPU code is some by-product of the link, or not built yet.
			held := digestsOf(output)
			if len(held) > 0 && slices.ContainsFunc(inputs, func(object string) bool { return !held.includes(patched[object]) }) {
				stale = append(stale, output)
			}
		}
		return stale
	}
	stale := staleOutputs()
	if len(stale) == 0 {
		return nil
	}
	for _, output := range stale {
		if err := os.Remove(output); err != nil {
			return err
		}
	}
	if err := b.run(ctx); err != nil {
		return err
	}
	if stale = staleOutputs(); len(stale) > 0 {
		return fmt.Errorf("%s was linked again, but lacks the patched code: the build compiled its objects again", stale[0])
	}
	return nil
}

// digests stands for the code objects in a file.
type digests map[[sha256.Size]byte]bool

func digestsOf(path string) digests {
	found := make(digests)
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := container.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	for _, e := range f.Entries {
		hash := sha256.New()
		if _, err := e.WriteTo(hash); err == nil {
			found[[sha256.Size]byte(hash.Sum(nil))] = true
		}
	}
	return found
}

func (d digests) includes(other digests) bool {
	for digest := range other {
		if !d[digest] {
			return false
		}
	}
	return true
}

// outputsOf returns the files that the build's rules make from some objects, each with those objects.
func (b Build) outputsOf(t *tree, objects []string) (map[string][]string, error) {
	top, err := filepath.Abs(b.Dir)
	if err != nil {
		return nil, err
	}
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(top, path)
	}
	wanted := make(map[string]string)
	for _, object := range objects {
		relative, _ := filepath.Rel(b.Dir, object)
		wanted[absolute(relative)] = object
	}
	outputs := make(map[string][]string)
	for _, path := range t.rules {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			if !strings.Contains(line, b.Target+".dir") {
				continue
			}
			made, inputs := parseRule(line)
			for _, input := range inputs {
				if object, ok := wanted[absolute(input)]; ok && len(made) > 0 {
					outputs[absolute(made[0])] = append(outputs[absolute(made[0])], object)
				}
			}
		}
	}
	if len(objects) > 0 && len(outputs) == 0 {
		return nil, fmt.Errorf("%s: the objects are patched, but no rule of Make or Ninja links them: link %s again yourself", b.Dir, b.Target)
	}
	return outputs, nil
}

// Escaped spaces and colons are hidden as control characters while a rule is split.
var (
	hideEscapes = strings.NewReplacer("$$", "$", "$ ", "\x01", `\ `, "\x01", "$:", "\x02", `\#`, "#")
	showEscapes = strings.NewReplacer("\x01", " ", "\x02", ":")
)

// parseRule splits Ninja's "build OUTPUTS: RULE INPUTS" or Make's "OUTPUT: INPUT".
func parseRule(line string) (outputs, inputs []string) {
	before, after, _ := strings.Cut(hideEscapes.Replace(line), ":")
	if strings.HasPrefix(line, "\t") || strings.HasPrefix(line, " ") {
		return nil, nil
	}
	words := func(text string) []string {
		list := strings.Fields(text)
		for i := range list {
			list[i] = showEscapes.Replace(list[i])
		}
		return list
	}
	return words(strings.TrimPrefix(before, "build ")), words(after)
}
