package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/internal/ahead"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/names"
)

func instrumentCommand() *cobra.Command {
	var options ahead.Options
	var tools []string
	var out string
	command := &cobra.Command{
		Use:   "instrument FILE --tool TOOL -o OUT",
		Short: "Rewrite the kernels in a copy of a file ahead of time",
		Long: "Rewrite the kernels in a copy of a file ahead of time. Under run, the copy records with no\n" +
			"further --tool. Started alone, it computes the same and records nothing.",
		Example: "  wavegraft instrument ./app --tool blocks -o app-counted && wavegraft run -- ./app-counted\n" +
			"  wavegraft instrument librocrand.so.1 --tool opcodes --target gfx90a --kernel philox -o new/librocrand.so.1",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if options.Tools, err = cli.ToolsNamed(tools); err != nil {
				return err
			}
			cli.Tracer.Scalar = true // the run decides
			return reported(command, instrument(command, args[0], out, options))
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&tools, "tool", nil, "insert `TOOL`, which may be repeated: "+cli.ToolNames()+", or a file of probes")
	flags.StringVarP(&out, "output", "o", "", "write the copy to `OUT`, which may be FILE itself")
	flags.StringVar(&options.Target, "target", "", "only code for `TARGET`, such as gfx908 or gfx90a:xnack-")
	flags.Var(&options.Filter, "kernel", "only kernels whose mangled or demangled name matches `REGEX`")
	flags.BoolVar(&options.KeepGoing, "keep-going", false, "write the copy even if some kernels have to stay as they are")
	_ = errors.Join(command.MarkFlagRequired("tool"), command.MarkFlagRequired("output"))
	return command
}

func instrument(command *cobra.Command, name, out string, options ahead.Options) error {
	ctx, stop := interruptible(command)
	defer stop()
	var erase func()
	options.Progress, erase = progressLine("instrumenting: %d of %d code objects")
	collectLessOften()
	summary, err := ahead.Instrument(ctx, name, out, options)
	erase()
	for _, line := range summary.LeftOut {
		warn(command.ErrOrStderr(), fmt.Errorf("left out: %s", line))
	}
	if err == nil {
		command.PrintErrf("%s: kernels instrumented: %d, in code objects: %d\n", names.Safe(out), summary.Kernels, summary.Objects)
	}
	return err
}
