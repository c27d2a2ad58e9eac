package manual

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wavegraft/wavegraft/internal/testkit"
)

var update = flag.Bool("update", false, "write docs/commands.md")

const commandsIntroduction = `<!-- Generated from the program's help by: make docs -->
# Commands

Results go to standard output, and everything else to standard error. Unless a command says otherwise, the exit status is 0
when it is done, 1 when it failed or found a problem, and 2 for wrong usage.

| In the usage | Stands for |
|---|---|
| ` + "`FILE`" + ` | where it is read, anything that holds GPU code |
| ` + "`TARGET` | `gfx908`, or a full id such as `gfx90a:xnack-`" + `; a bare name selects every variant |
| ` + "`REGEX`" + ` | a regular expression in Go's syntax, found in a kernel's mangled or demangled name |

| Command | Does |
|---|---|
`

var listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+) {2,}([A-Z].*)$`)

func TestCommandsPageIsFresh(t *testing.T) {
	t.Parallel()
	help := func(args ...string) string {
		return string(testkit.Must(exec.Command(testkit.Wavegraft(t), append(args, "--help")...).Output()))
	}
	var table, sections strings.Builder
	for _, row := range listedCommand.FindAllStringSubmatch(help(), -1) {
		name, summary := row[1], row[2]
		if name == "help" || name == "completion" {
			continue
		}
		text := help(name)
		if !strings.Contains(text, "\nExamples:\n") {
			t.Errorf("the help of %s has no example", name)
		}
		fmt.Fprintf(&table, "| [`%s`](#%[1]s) | %s |\n", name, summary)
		fmt.Fprintf(&sections, "\n## %s\n\n```text\n%s```\n", name, text)
	}
	page := commandsIntroduction + table.String() + sections.String()
	path := filepath.Join(testkit.Root(t), "docs", "commands.md")
	if *update {
		if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if string(testkit.Must(os.ReadFile(path))) != page {
		t.Errorf("%s is stale: run `make docs`", path)
	}
}
