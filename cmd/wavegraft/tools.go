package main

import (
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
	"github.com/wavegraft/wavegraft/tool/divergence"
	"github.com/wavegraft/wavegraft/tool/memcheck"
	"github.com/wavegraft/wavegraft/tool/memtrace"
	"github.com/wavegraft/wavegraft/tool/opcodes"
)

var (
	tracer      = new(memtrace.Tool)
	publicTools = []tool.Tool{blocks.Tool{}, opcodes.Tool{}, divergence.Tool{}, tracer, &memcheck.Tool{}}
	// The stress tools test the rewriter, so help leaves them out.
	allTools = slices.Concat(publicTools, []tool.Tool{stress.Tool{}, stress.Tool{Spill: true}})
)

// toolNames lists the values of --tool.
func toolNames() string {
	names := make([]string, len(publicTools))
	for i, t := range publicTools {
		names[i] = t.Name()
	}
	return strings.Join(names, ", ")
}

// toolsNamed returns the tools that --tool asks for, each once. Its error is a usage error.
func toolsNamed(names []string) (tools []tool.Tool, err error) {
	for _, name := range names {
		named := func(t tool.Tool) bool { return strings.EqualFold(t.Name(), name) }
		i := slices.IndexFunc(allTools, named)
		if i < 0 {
			return nil, usageErrorf("there is no tool %q: choose from %s", name, toolNames())
		}
		if !slices.ContainsFunc(tools, named) {
			tools = append(tools, allTools[i])
		}
	}
	return tools, nil
}
