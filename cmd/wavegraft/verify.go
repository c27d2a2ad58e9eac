package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/audit"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/verify"
)

// verifier is one run of verify.
type verifier struct {
	target string
	ignore []string
	asJSON bool
	report audit.Report
}

func verifyCommand() *cobra.Command {
	var v verifier
	command := &cobra.Command{
		Use:   "verify FILE...",
		Short: "Check descriptors, metadata, branches, wait states and waits",
		Long: `Check GPU code, linked or not, against the rules that the hardware does not enforce:
descriptors and metadata against the registers used, branch targets, operands, wait states,
and results used before their wait. The exit status is 1 if anything is found.`,
		Example: `  wavegraft verify kernel.o
  wavegraft verify --target gfx90a --ignore drain ./app`,
		Args: cobra.MinimumNArgs(1),
		RunE: v.run,
	}
	flags := command.Flags()
	flags.StringVar(&v.target, "target", "", "only code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	flags.StringSliceVar(&v.ignore, "ignore", nil, fmt.Sprintf("leave out the findings of `RULE`, one of %v", verify.Rules()))
	flags.BoolVar(&v.asJSON, "json", false, "print JSON")
	return command
}

func (v *verifier) run(command *cobra.Command, files []string) error {
	var ignored []verify.Rule
	for _, name := range v.ignore {
		if !slices.Contains(verify.Rules(), verify.Rule(name)) {
			return cli.UsageErrorf("--ignore: no rule %q; there are %v", name, verify.Rules())
		}
		ignored = append(ignored, verify.Rule(name))
	}
	var errs []error
	for _, name := range files {
		errs = append(errs, v.check(name, ignored))
	}
	write := v.report.WriteText
	if v.asJSON {
		write = v.report.WriteJSON
	}
	err := errors.Join(append(errs, write(command.OutOrStdout()))...)
	if err == nil && v.report.Objects == 0 {
		err = errors.New("there is no machine code to check, only bitcode or SPIR-V")
	}
	if v.report.Objects > 0 {
		fmt.Fprintln(command.ErrOrStderr(), v.report.Summary())
	}
	if err == nil && len(v.report.Findings) > 0 {
		return &cli.ExitError{Status: cli.StatusFailed}
	}
	return reported(command, err)
}

func (v *verifier) check(name string, ignored []verify.Rule) error {
	f, err := container.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	entries, err := inventory.Select(f, v.target)
	if err == nil {
		err = v.report.Add(f, entries, ignored)
	}
	return errors.Join(append(f.Damage, err)...)
}
