package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// mapping is a line of /proc/PID/maps.
type mapping struct {
	start, end, offset uint64
	executable         bool
	path               string
}

const deletedSuffix = " (deleted)"

// OpenProcess finds the GPU code of a running program: that of its executable first, then that of
// each library that it has loaded by now. It needs Linux, and the right to inspect the process.
func OpenProcess(pid int) (*File, error) {
	f := &File{Name: fmt.Sprintf("process %d", pid)}
	dir := fmt.Sprintf("/proc/%d/", pid)
	maps, err := os.ReadFile(dir + "maps")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no process %d", pid)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	mappings := parseMaps(string(maps))
	seen := make(map[string]bool)
	if program, err := os.Readlink(dir + "exe"); err == nil {
		seen[program] = true
		f.include(program, reachable(program, dir+"exe"))
	}
	for _, m := range mappings {
		// A library of nothing but GPU code has no executable part, so data files are asked too.
		if seen[m.path] || !m.executable && !startsWithCode(dir+"root"+m.path) {
			continue
		}
		seen[m.path] = true
		if strings.HasSuffix(m.path, deletedSuffix) {
			f.includeMemory(dir, m.path, mappings)
		} else {
			f.include(m.path, reachable(m.path, dir+"root"+m.path))
		}
	}
	return f.finish(nil)
}

// reachable prefers a file's plain path, unless the process has another file there than we have.
func reachable(plain, throughProcess string) string {
	ours, err := os.Stat(plain)
	if theirs, theirErr := os.Stat(throughProcess); err == nil && (theirErr != nil || os.SameFile(ours, theirs)) {
		return plain
	}
	return throughProcess
}

func startsWithCode(path string) (found bool) {
	_ = visit(path, func(whole region) {
		head, _ := whole.first(headSize).bytes()
		found = has(head, elfMagic) || unitParser(head) != nil
	})
	return found
}

// parseMaps returns the mappings of files.
func parseMaps(text string) []mapping {
	var mappings []mapping
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
		if len(fields) < 6 {
			continue
		}
		m := mapping{executable: strings.Contains(fields[1], "x"), path: strings.TrimLeft(fields[5], " ")}
		start, end, _ := strings.Cut(fields[0], "-")
		m.start, _ = strconv.ParseUint(start, 16, 63)
		m.end, _ = strconv.ParseUint(end, 16, 63)
		m.offset, _ = strconv.ParseUint(fields[2], 16, 63)
		// Reading a device's memory can have effects. /dev/shm holds ordinary files.
		isDevice := strings.HasPrefix(m.path, "/dev/") && !strings.HasPrefix(m.path, "/dev/shm/")
		if strings.HasPrefix(m.path, "/") && !isDevice && fields[1] != "---p" && m.start < m.end {
			mappings = append(mappings, m)
		}
	}
	return mappings
}

// includeMemory scans what is left of a library that was deleted or upgraded after it was loaded.
func (f *File) includeMemory(dir, name string, mappings []mapping) {
	mappings = slices.DeleteFunc(slices.Clone(mappings), func(m mapping) bool { return m.path != name })
	err := visit(dir+"mem", func(memory region) {
		r := &reader{file: f, name: name}
		var end uint64
		for _, m := range mappings {
			// Neighbouring segments map their common page twice.
			if skip := max(end, m.offset) - m.offset; skip < m.end-m.start {
				r.scan(region{memory.source, int64(m.start + skip), int64(m.end - m.start - skip)})
				end = m.offset + m.end - m.start
			}
		}
	})
	if err != nil {
		f.noteDamage(name, -1, err)
	}
}
