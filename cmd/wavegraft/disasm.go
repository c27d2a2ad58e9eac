package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/disasm"
	"github.com/wavegraft/wavegraft/internal/inventory"
)

func disasmCommand() *cobra.Command {
	var selector string
	var options disasm.Options
	var editable bool
	var index int
	command := &cobra.Command{
		Use:   "disasm FILE",
		Short: "Print the machine code of a file in LLVM's syntax",
		Example: "  wavegraft disasm ./app --target gfx90a --kernel saxpy --source\n" +
			"  wavegraft disasm librocrand.so --target gfx908 --plain | grep -c v_mul_hi_u32\n" +
			"  wavegraft disasm ./app --target gfx90a --kernel saxpy --editable > edited.s",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if options.Plain && options.Source {
				return cli.UsageErrorf("--plain prints no comments, so it cannot go with --source")
			}
			switch index, err := chosenIndex(command, index); {
			case err != nil:
				return err
			case editable && (options.Plain || options.Source):
				return cli.UsageErrorf("--editable cannot go with --plain or --source")
			case editable:
				return reported(command, printEditable(command.OutOrStdout(), args[0], selector, index, options.Filter.String()))
			case index >= 0:
				return cli.UsageErrorf("--index goes with --editable")
			}
			return reported(command, disassemble(command, args[0], selector, options))
		},
	}
	flags := command.Flags()
	flags.StringVar(&selector, "target", "", "only code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	flags.Var(&options.Filter, "kernel", "only kernels and functions whose mangled or demangled name matches `REGEX`")
	flags.BoolVar(&options.Source, "source", false, "put source lines among the instructions")
	flags.BoolVar(&options.Plain, "plain", false, "print only the instructions, as llvm-objdump spells them")
	flags.BoolVar(&editable, "editable", false, "print kernels as assembly that replace --kernel takes back")
	flags.IntVar(&index, "index", 0, "with --editable, print from code object `N`, as ls numbers them for the same --target")
	return command
}

func disassemble(command *cobra.Command, name, selector string, options disasm.Options) error {
	f, err := container.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	entries, err := inventory.Select(f, selector)
	if err != nil {
		return errors.Join(append(f.Damage, err)...)
	}
	collectLessOften()
	summary, err := disasm.Write(command.OutOrStdout(), entries, options)
	switch left := len(entries) - summary.Objects; {
	case err != nil:
	case summary.Objects == 0:
		err = fmt.Errorf("%s: no machine code, only bitcode or SPIR-V, which extract writes out", name)
	case summary.Functions == 0 && options.Filter.String() != "":
		err = fmt.Errorf("%s: no kernel or function matches %q", name, options.Filter.String())
	case summary.Functions == 0:
		command.PrintErrf("%s: the GPU code has no functions\n", name)
	case options.Source && !summary.HasSource:
		command.PrintErrf("%s: no source lines: compile with -g or -gline-tables-only\n", name)
	case left > 0:
		command.PrintErrf("%s: left out %d entries of bitcode or SPIR-V\n", name, left)
	}
	return errors.Join(append(f.Damage, err)...)
}
