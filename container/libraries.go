package container

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Library is a shared library that a program needs.
type Library struct {
	Name string // as the program asks for it
	Path string // "" if it is not found
}

// dependent is a file in the walk over a program's needs.
type dependent struct {
	path           string
	machine        uint16
	needed         []string
	rpath, runpath []string // rpath includes those of the files that led here
}

// Libraries returns the libraries that the GNU dynamic linker would load with a program or a
// library, in its order, without running anything. Libraries that are opened later, with dlopen,
// cannot be known. A file that is not dynamically linked ELF needs none.
func Libraries(program string) []Library {
	if resolved, err := filepath.EvalSymlinks(program); err == nil {
		program = resolved
	}
	start, ok := readDependent(program, nil)
	if !ok {
		return nil
	}
	cache := sync.OnceValue(readLinkerCache)
	var libraries []Library
	seen := make(map[string]bool)
	for queue := []*dependent{start}; len(queue) > 0; queue = queue[1:] {
		for _, name := range queue[0].needed {
			if seen[name] {
				continue
			}
			seen[name] = true
			library := Library{Name: name}
			if found := queue[0].find(name, cache); found != nil {
				library.Path, queue = found.path, append(queue, found)
			}
			libraries = append(libraries, library)
		}
	}
	return libraries
}

func (d *dependent) find(name string, cache func() map[string][]string) *dependent {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		dirs := slices.Concat(expandOrigin(os.Getenv("LD_LIBRARY_PATH"), d.path), d.runpath)
		if d.runpath == nil {
			dirs = slices.Concat(d.rpath, dirs)
		}
		candidates = slices.Concat(inEach(dirs, name), cache()[name], inEach([]string{"/lib64", "/usr/lib64", "/lib", "/usr/lib"}, name))
	}
	for _, path := range candidates {
		if found, ok := readDependent(path, d.rpath); ok && found.machine == d.machine {
			return found
		}
	}
	return nil
}

func inEach(dirs []string, name string) []string {
	paths := make([]string, len(dirs))
	for i, dir := range dirs {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

func readDependent(path string, inherited []string) (d *dependent, ok bool) {
	_ = visit(path, func(whole region) {
		if head, _ := whole.first(headSize).bytes(); !has(head, elfMagic+"\x02\x01") {
			return
		}
		file, err := parseELF(whole)
		if err != nil {
			return
		}
		d, ok = &dependent{path: path, machine: file.header.Machine, rpath: inherited}, true
		tags := file.dynamic()
		names, _ := file.dynamicTable(tags, elf.DT_STRTAB, elf.DT_STRSZ).read("the dynamic strings", 0, first(tags[elf.DT_STRSZ]))
		for _, at := range tags[elf.DT_NEEDED] {
			d.needed = append(d.needed, nameAt(names, at))
		}
		searchPath := func(tag elf.DynTag) []string {
			list, _, _ := strings.Cut(string(names[min(first(tags[tag]), uint64(len(names))):]), "\x00")
			return expandOrigin(list, path)
		}
		if d.runpath = searchPath(elf.DT_RUNPATH); d.runpath == nil {
			d.rpath = append(searchPath(elf.DT_RPATH), inherited...)
		}
	})
	return d, ok
}

func expandOrigin(list, file string) []string {
	if list == "" {
		return nil
	}
	origin := filepath.Dir(file)
	dirs := strings.Split(list, ":")
	for i, dir := range dirs {
		dirs[i] = strings.NewReplacer("${ORIGIN}", origin, "$ORIGIN", origin).Replace(dir)
	}
	return dirs
}

// readLinkerCache returns the paths that ldconfig recorded, by file name. In every version of its
// format they are the strings that start with a slash.
func readLinkerCache() map[string][]string {
	data, _ := os.ReadFile("/etc/ld.so.cache")
	paths := make(map[string][]string)
	for text := range strings.SplitSeq(string(data), "\x00") {
		if strings.HasPrefix(text, "/") {
			paths[filepath.Base(text)] = append(paths[filepath.Base(text)], text)
		}
	}
	return paths
}
