// Command wavegraft looks inside AMD GPU programs as they were shipped.
package main

import (
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/cli"
)

// collectLessOften suits commands that make much garbage and keep a small, bounded part of it.
func collectLessOften() { debug.SetGCPercent(300) }

// version returns the tag that the program was built from, or else the release and the commit.
func version() string {
	const release = "0.1.0"
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "(devel)" || info.Main.Version == "" {
		return release
	}
	if commit, untagged := strings.CutPrefix(info.Main.Version, "v0.0.0-"); untagged {
		return release + "+" + strings.NewReplacer("-", ".", "+", ".").Replace(commit)
	}
	return strings.TrimPrefix(info.Main.Version, "v")
}

func main() {
	root := &cobra.Command{
		Use:     "wavegraft",
		Short:   "Look inside any AMD GPU program as it was shipped",
		Example: "  wavegraft run --tool blocks -- ./app",
		Version: version(),
	}
	addCommands(root)

	for _, command := range root.Commands() {
		addCompletions(command)
	}
	os.Exit(cli.Execute(root))
}
