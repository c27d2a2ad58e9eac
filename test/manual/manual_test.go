// Package manual checks the README and the pages in docs: their commands run, and their links lead somewhere.
package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

func eachPage(t *testing.T, test func(t *testing.T, path, text string)) {
	t.Parallel()
	root := testkit.Root(t)
	for _, path := range append(testkit.Must(filepath.Glob(root+"/docs/*.md")), root+"/README.md") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			test(t, path, string(testkit.Must(os.ReadFile(path))))
		})
	}
}

func runScript(t *testing.T, dir, script string) ([]byte, error) {
	path := filepath.Dir(testkit.Wavegraft(t)) + ":" + os.Getenv("PATH") + ":" + filepath.Dir(testkit.DuckDB(t))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-exo", "pipefail", "-c", script)
	bash.Dir, bash.WaitDelay = dir, time.Second
	bash.Env = append(os.Environ(), "PATH="+path, "ROCM6="+testkit.ROCm6(t), "CHECKOUT="+testkit.Root(t))
	return bash.CombinedOutput()
}

func TestCommandsRun(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		commands := script(blocksOf(text))
		if commands == "" {
			return
		}
		dir := t.TempDir()
		if err := os.WriteFile(dir+"/app", testkit.Must(os.ReadFile(testkit.Example(t, "saxpy"))), 0o755); err != nil {
			t.Fatal(err)
		}
		output, err := runScript(t, dir, `cp -r "$CHECKOUT/examples" .`+"\n"+commands)
		if t.Logf("%s", output); err != nil {
			t.Error(err)
		}
	})
}

var (
	code    = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	dropped = regexp.MustCompile(`[^\w -]`) // from a heading, to make its anchor
)

func TestLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			destination := filepath.Join(filepath.Dir(path), file)
			if file == "" {
				destination = path
			}
			if _, err := os.Stat(destination); err != nil {
				t.Error(err)
			} else if anchor != "" && !hasAnchor(destination, anchor) {
				t.Errorf("%s: no such heading", match[1])
			}
		}
	})
}

func hasAnchor(path, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(string(testkit.Must(os.ReadFile(path))), -1), func(match []string) bool {
		return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

func TestReadmeListsEveryPage(t *testing.T) {
	root := testkit.Root(t)
	readme := string(testkit.Must(os.ReadFile(root + "/README.md")))
	for _, path := range testkit.Must(filepath.Glob(root + "/docs/*.md")) {
		if page := "(docs/" + filepath.Base(path) + ")"; !strings.Contains(readme, page) {
			t.Errorf("the README has no link to %s", page)
		}
	}
}
