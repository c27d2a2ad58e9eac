package report

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/results"
)

// sourceFinder gives the text of source files: what the run kept, or else what lies under some
// folders. It is safe for concurrent use.
type sourceFinder struct {
	folders []string
	mu      sync.Mutex
	files   map[string][]string // nil for one that was not found
}

func newSourceFinder(parts []results.Part, folders []string) (*sourceFinder, error) {
	for _, folder := range folders {
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--source %s is not a folder", folder)
		}
	}
	f := &sourceFinder{folders: folders, files: make(map[string][]string)}
	for _, part := range parts {
		err := kept.Sources.Read(part, func(s *kept.Source) error {
			if f.files[s.File] == nil {
				f.files[s.File] = linesOf(s)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

func linesOf(s *kept.Source) []string { return strings.Split(strings.TrimSuffix(s.Text, "\n"), "\n") }

func (f *sourceFinder) lines(file string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.files[file]; !known {
		f.files[file] = f.search(file)
	}
	return f.files[file]
}

// search tries ever shorter ends of the path at which the file lay when it was compiled.
func (f *sourceFinder) search(file string) []string {
	for end := path.Clean("/" + file)[1:]; end != ""; _, end, _ = strings.Cut(end, "/") {
		for _, folder := range f.folders {
			if source, found := kept.ReadSource(filepath.Join(folder, end)); found {
				return linesOf(&source)
			}
		}
	}
	return nil
}
