package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/report"
	"github.com/wavegraft/wavegraft/internal/system"
	"github.com/wavegraft/wavegraft/target"
)

// advice says why a finished run recorded no kernel or may have failed, and what to do about it.
func (s *session) advice(program *system.Program, failed bool) []string {
	launches, matches := s.launches.Load(), s.matches.Load()
	if launches == 0 || failed {
		if mismatches := s.mismatches(); len(mismatches) > 0 {
			return mismatches
		}
	}
	switch {
	case len(s.byPID) == 0:
		return []string{"no kernel was seen: " + s.whyNoRuntime(program)}
	case launches == 0:
		return []string{"no kernel was seen: the program started the GPU runtime but launched nothing; " +
			"if it should have, check its arguments, and what hipGetLastError() returns after a launch"}
	case matches == 0 && s.options.Kernels.String() != "":
		return []string{fmt.Sprintf("no kernel matched --kernel '%s' in %s; a run without that flag lists their names",
			s.options.Kernels.String(), report.Count(launches, "dispatch"))}
	case matches > 0 && matches <= s.options.Skip:
		return []string{fmt.Sprintf("no kernel was recorded: --skip %d passes over all %s; choose a lower number",
			s.options.Skip, report.Count(matches, "dispatch"))}
	}
	return nil
}

func (s *session) whyNoRuntime(program *system.Program) string {
	if missing := program.MissingAdvice(); missing != "" {
		return missing
	}
	if program.Runtime == "" && s.options.Machine.Runtime() == "" {
		return "this machine has no HSA runtime (libhsa-runtime64.so.1); " + system.InstallRuntime
	}
	return "the program never started AMD's GPU runtime; check that it is a HIP or HSA program, and that whatever " +
		"starts it keeps the environment and the user (sudo and 'env -i' do not); 'wavegraft doctor' checks the rest"
}

// mismatches finds the code for other GPUs in what the program had loaded, with dlopen too.
func (s *session) mismatches() (advice []string) {
	gpu := s.options.choice.Target
	if !s.options.choice.Virtual {
		name, _, _ := strings.Cut(s.results.GPU.Target, ",")
		gpu, _ = target.Parse(name)
	}
	for _, code := range system.FindCode(slices.Sorted(maps.Keys(s.libraries))) {
		if gpu.Processor != nil && !code.RunsOn(gpu) {
			advice = append(advice, code.Mismatch(gpu))
		}
	}
	return advice
}
