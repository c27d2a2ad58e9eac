package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/renameio/v2/maybe"
	"github.com/spf13/cobra"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/internal/cli"
	"github.com/wavegraft/wavegraft/internal/inventory"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/internal/prefetch"
	"github.com/wavegraft/wavegraft/target"
)

type prefetchOptions struct {
	prefetch.Options
	build                 prefetch.Build
	assembly              []string
	object, show, logFile string
	dump                  bool
}

func prefetchCommand() *cobra.Command {
	var o prefetchOptions
	command := &cobra.Command{
		Use:   "prefetch {--asm FILE.s [--object FILE] | --build-dir DIR --target CMAKE_TARGET | --show FILE}",
		Short: "Aim the instruction prefetches that [ck_prefetch] comments mark in built gfx12 code",
		Example: `  wavegraft prefetch --asm gemm-hip-amdgcn-amd-amdhsa-gfx1201.s --object gemm.o
  wavegraft prefetch --build-dir build --target gemm
  wavegraft prefetch --show build/gemm`,
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	flags := command.Flags()
	flags.StringArrayVar(&o.assembly, "asm", nil, "patch the assembly in `FILE.s`; give it once for each GPU")
	flags.StringVar(&o.object, "object", "", "patch the GPU code in `FILE` too, and take the addresses from it")
	flags.StringVar(&o.build.Dir, "build-dir", "", "build, patch and link again a target of the CMake build in `DIR`")
	flags.StringVar(&o.build.Target, "target", "", "the `CMAKE_TARGET`")
	flags.BoolVar(&o.build.PatchOnly, "skip-build-round1", false, "only patch, as a PRE_LINK step does")
	flags.IntVar(&o.build.Jobs, "jobs", 0, "run `N` build jobs at once (default: one for each core)")
	flags.StringVar(&o.show, "show", "", "list each prefetch in `FILE`; exit 1 if one reaches outside its function")
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the operands; build and write nothing")
	flags.StringVar(&o.Label, "label", "", "patch only the sites named `NAME`")
	flags.StringVar(&o.GPU, "objdump-mcpu", "", "the `GPU` of assembly that has no .amdgcn_target")
	flags.StringVar(&o.Objdump, "objdump-path", "", "use the llvm-mc beside this `llvm-objdump`; needed only without an object")
	flags.StringVar(&o.logFile, "log-file", "", `copy the output to `+"`FILE`"+` (default DIR/prefetch_patch_TARGET.log; "" for none)`)
	flags.BoolVar(&o.dump, "dump-intermediates", false, "write the assembly beside its addresses to prefetch_patch_TARGET_merged.txt")
	for _, ignored := range []string{"source", "bundler-path"} {
		flags.String(ignored, "", "ignored")
	}
	command.MarkFlagsOneRequired("asm", "build-dir", "show")
	command.MarkFlagsMutuallyExclusive("asm", "build-dir", "show")
	command.MarkFlagsMutuallyExclusive("object", "build-dir", "show")
	return command
}

func (o *prefetchOptions) run(command *cobra.Command, _ []string) error {
	if _, err := target.Parse(o.GPU); o.GPU != "" && err != nil {
		return cli.UsageErrorf("--objdump-mcpu: %w", err)
	}
	if !command.Flags().Changed("jobs") {
		o.build.Jobs = runtime.NumCPU()
	}
	switch {
	case command.Flags().Changed("show"):
		return reported(command, o.showPrefetches(command))
	case len(o.assembly) == 0 && (o.build.Dir == "" || o.build.Target == "" || o.build.Jobs < 1):
		return cli.UsageErrorf("--build-dir needs a folder, a --target, and --jobs of at least 1")
	case o.build.Dir != "" && !o.DryRun && !command.Flags().Changed("log-file"):
		if _, err := os.Stat(o.build.Dir); err != nil {
			return err
		}
		o.logFile = o.outputName(".log")
	}
	if o.logFile != "" {
		_ = os.MkdirAll(filepath.Dir(o.logFile), 0o777)
		log, err := os.Create(o.logFile)
		if err != nil {
			return err
		}
		defer log.Close()
		command.SetOut(io.MultiWriter(os.Stdout, log))
		command.SetErr(io.MultiWriter(os.Stderr, log))
	}
	ctx, stop := interruptible(command)
	defer stop()
	return reported(command, o.patch(ctx, command.OutOrStdout(), command.ErrOrStderr()))
}

// outputName names a file in the build folder, or beside the first assembly file.
func (o *prefetchOptions) outputName(suffix string) string {
	dir, name := o.build.Dir, o.build.Target
	if len(o.assembly) > 0 {
		dir, name = filepath.Split(o.assembly[0])
	}
	return filepath.Join(dir, "prefetch_patch_"+filepath.Base(name)+suffix)
}

func (o *prefetchOptions) patch(ctx context.Context, stdout, stderr io.Writer) (err error) {
	var dump bytes.Buffer
	if o.dump {
		o.Dump = &dump
	}
	var report *prefetch.Report
	if o.build.Output = stderr; len(o.assembly) > 0 {
		report, err = prefetch.PatchFiles(ctx, o.assembly, o.object, o.Options)
	} else {
		report, err = prefetch.PatchBuild(ctx, o.build, o.Options)
	}
	if report != nil {
		report.Print(stdout, stderr, o.DryRun)
	}
	if o.dump && err == nil {
		err = maybe.WriteFile(o.outputName("_merged.txt"), dump.Bytes(), 0o666)
	}
	return err
}

func (o *prefetchOptions) showPrefetches(command *cobra.Command) error {
	f, err := container.Open(o.show)
	if err != nil {
		return err
	}
	defer f.Close()
	entries, err := inventory.Select(f, o.build.Target)
	if errors.Is(err, inventory.ErrUnknownTarget) {
		return err
	}
	failures, count, outside := f.Damage, 0, 0
	for _, e := range entries {
		found, err := prefetch.Find(e)
		failures, count = append(failures, err), count+len(found)
		for _, p := range found {
			if fmt.Fprintln(command.OutOrStdout(), names.Safe(e.Target), "", p); p.Outside {
				outside++
			}
		}
	}
	switch {
	case err != nil:
		warn(command.ErrOrStderr(), err)
	case count == 0:
		warn(command.ErrOrStderr(), fmt.Errorf("%s: no instruction prefetches", o.show))
	case outside > 0:
		failures = append(failures, fmt.Errorf("%s: %d of %d prefetches reach outside their function", o.show, outside, count))
	}
	return errors.Join(failures...)
}
