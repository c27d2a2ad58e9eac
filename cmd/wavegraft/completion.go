package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/target"
	"github.com/wavegraft/wavegraft/verify"
)

// addCompletions teaches the shells the values of a command's flags.
func addCompletions(command *cobra.Command) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		// A flag that has a completion of its own keeps it.
		_ = command.RegisterFlagCompletionFunc(flag.Name, completionOf(flag))
	})
}

// completionOf goes by the name that help gives to a flag's value.
func completionOf(flag *pflag.Flag) cobra.CompletionFunc {
	switch value, _ := pflag.UnquoteUsage(flag); {
	case value == "TOOL":
		return completeTool
	case value == "TARGET":
		return completeTarget
	case flag.Name == "kernel":
		return completeKernel
	case flag.Name == "gpu":
		return oneOf(gpuChoices)
	case value == "GPU":
		return oneOf(processorNames)
	case value == "FORMAT":
		return oneOf(func() []string { return reportFormats })
	case value == "RULE":
		return oneOf(ruleNames)
	case value == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case flag.Value.Type() == "string" || flag.Value.Type() == "stringArray":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return cobra.NoFileCompletions
}

func oneOf(choices func() []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return startingWith(typed, choices()), cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(typed string, choices []string) []string {
	return slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.HasPrefix(choice, typed) })
}

// completeTool leaves the shell to offer files, for a probe's source, where no built-in tool fits.
func completeTool(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return startingWith(typed, strings.Split(cli.ToolNames(), ", ")), cobra.ShellCompDirectiveDefault
}

// completeTarget offers what the file on the command line holds, or every processor if there is none.
func completeTarget(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var choices []string
	if file, ok := namedFile(args); ok {
		choices, _ = container.Targets(file)
	}
	if len(choices) == 0 {
		choices = processorNames()
	}
	return startingWith(typed, slices.DeleteFunc(choices, needsQuoting)), cobra.ShellCompDirectiveNoFileComp
}

// completeKernel offers the kernels of the file on the command line, without their template arguments
// and parameters.
func completeKernel(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	file, ok := namedFile(args)
	if !ok {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	f, err := container.Open(file)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer f.Close()
	// The code for one target has the same kernels as that for the others.
	selector, _ := command.Flags().GetString("target")
	if selector == "" && len(f.Entries) > 0 {
		selector = f.Entries[0].Target
	}
	var choices []string
	for object := range inventory.Describe(f.Select(selector), new(names.Filter)) {
		for _, k := range object.Kernels {
			choices = append(choices, names.Base(k.Name))
		}
	}
	slices.Sort(choices)
	return startingWith(typed, slices.DeleteFunc(slices.Compact(choices), needsQuoting)), cobra.ShellCompDirectiveNoFileComp
}

// A name from a file is offered only if the shell will take it as text.
var needsQuoting = regexp.MustCompile(`^\W|[^\w:+.-]|^$`).MatchString

func namedFile(args []string) (string, bool) {
	if len(args) == 0 {
		return "", false
	}
	info, err := os.Stat(args[0])
	return args[0], err == nil && info.Mode().IsRegular()
}

func processorNames() []string { return printed(target.Processors()) }
func ruleNames() []string      { return printed(verify.Rules()) }

func printed[T any](values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return texts
}
