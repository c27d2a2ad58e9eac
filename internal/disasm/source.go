package disasm

import (
	"fmt"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/names"
)

// sourceFiles reads each source file once. It is safe for concurrent use.
type sourceFiles struct {
	readers sync.Map // path to func() []string
}

func readLines(path string) []string {
	if source, found := kept.ReadSource(path); found {
		return strings.Split(source.Text, "\n")
	}
	return nil
}

// appendLine appends a comment with the place and, if the file is here, what stands there.
func (s *sourceFiles) appendLine(b []byte, place codeobj.Line) []byte {
	reader, ok := s.readers.Load(place.File)
	if !ok {
		reader, _ = s.readers.LoadOrStore(place.File, sync.OnceValue(func() []string { return readLines(place.File) }))
	}
	b = fmt.Appendf(b, "; %s:%d\n", names.Safe(place.File), place.Line)
	if lines := reader.(func() []string)(); place.Line > 0 && place.Line <= len(lines) {
		b = fmt.Appendf(b, ";     %s\n", names.Safe(strings.ReplaceAll(strings.TrimSpace(lines[place.Line-1]), "\t", " ")))
	}
	return b
}
