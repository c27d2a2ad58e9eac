package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/stress"
	"github.com/wavegraft/wavegraft/tool"
	"github.com/wavegraft/wavegraft/tool/blocks"
	"github.com/wavegraft/wavegraft/tool/divergence"
	"github.com/wavegraft/wavegraft/tool/hip"
	"github.com/wavegraft/wavegraft/tool/memcheck"
	"github.com/wavegraft/wavegraft/tool/memtrace"
	"github.com/wavegraft/wavegraft/tool/opcodes"
)

var (
	// Tracer is the tool memtrace, for its flag.
	Tracer      = new(memtrace.Tool)
	publicTools = []tool.Tool{blocks.Tool{}, opcodes.Tool{}, divergence.Tool{}, Tracer, &memcheck.Tool{}}
	// The stress tools test the rewriter, so help leaves them out.
	allTools = slices.Concat(publicTools, []tool.Tool{stress.Tool{}, stress.Tool{Spill: true}})
)

// ToolNames lists the values of --tool.
func ToolNames() string {
	names := make([]string, len(publicTools))
	for i, t := range publicTools {
		names[i] = t.Name()
	}
	return strings.Join(names, ", ")
}

// KnownTools returns the tools that a file may have been instrumented with.
func KnownTools() []tool.Tool { return append(slices.Clip(allTools), &hip.Tool{}) }

// ToolsNamed returns the tools that --tool asks for, each once. Its error is a usage error.
func ToolsNamed(values []string) (tools []tool.Tool, err error) {
	asked := map[string]string{} // what each tool was asked for by
	for _, value := range values {
		names := []string{value}
		if !isFile(value) {
			names = strings.Split(value, ",")
		}
		for _, name := range names {
			t, err := toolNamed(name)
			if err != nil {
				return nil, err
			}
			switch earlier, again := asked[t.Name()]; {
			case !again:
				tools, asked[t.Name()] = append(tools, t), name
			case !strings.EqualFold(filepath.Clean(earlier), filepath.Clean(name)):
				return nil, UsageErrorf("%s and %s would be tools of one name: rename one", earlier, name)
			}
		}
	}
	return tools, nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func toolNamed(name string) (tool.Tool, error) {
	if i := slices.IndexFunc(allTools, func(t tool.Tool) bool { return strings.EqualFold(t.Name(), name) }); i >= 0 {
		return allTools[i], nil
	}
	if !isFile(name) {
		return nil, UsageErrorf("there is no tool or file %q: choose from %s, or name a file of probes", name, ToolNames())
	}
	return hip.NewTool(name), nil
}
