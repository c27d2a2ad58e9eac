package system

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/target"
)

var (
	// The runtimes carry code for every GPU, or compile it when they start.
	runtimePart = regexp.MustCompile(`^lib(hsa-|hsakmt|amdhip|amd_comgr|hiprtc|LLVM|clang|drm)`)
	rocmPart    = regexp.MustCompile(`^lib(hsa|amd|hip|roc)`)
	// What separates the words of a command line that is given to a shell.
	shellSyntax = regexp.MustCompile(`[\s;&|()<>'"=]+`)
)

// maxNamedFiles bounds the search among a command's arguments, which may be thousands of inputs.
const maxNamedFiles = 32

// Code is a file that holds GPU code.
type Code struct {
	File    string
	Targets []string
}

// RunsOn reports whether some of the code suits gpu.
func (c Code) RunsOn(gpu target.ID) bool {
	return slices.ContainsFunc(c.Targets, func(name string) bool {
		id, err := target.Parse(name)
		return strings.Contains(name, "spirv") || err == nil && id.RunsOn(gpu)
	})
}

// lacks says that the code does not suit gpu, and how to build code that does.
func (c Code) lacks(gpu target.ID) string {
	return fmt.Sprintf("%s has GPU code for %s, but none for %s: rebuild it with --offload-arch=%s",
		c.File, strings.Join(c.Targets, ", "), gpu, gpu.Processor)
}

// Program is what can be told about a command before it runs.
type Program struct {
	// Own is the code in the executable itself; nil if it has none.
	Own *Code
	// Named is the code in the executable and in the files that its arguments name, as when a
	// wrapper starts the real program.
	Named []Code
	// Libraries is the code in the libraries that all those need.
	Libraries []Code
	// Runtime is the HSA runtime among the libraries, or "".
	Runtime string
	// Missing lists the needed libraries that cannot be found.
	Missing []string
}

// Inspect reads the headers of an executable, of the binaries that its arguments name, and of
// their libraries.
func Inspect(executable string, args []string) *Program {
	program := new(Program)
	files := append([]string{executable}, namedBinaries(args)...)
	var libraries []string
	for _, file := range files {
		for _, library := range container.Libraries(file) {
			switch {
			case library.Path == "" && !slices.Contains(program.Missing, library.Name):
				program.Missing = append(program.Missing, library.Name)
			case strings.HasPrefix(library.Name, runtimeLibrary) && program.Runtime == "":
				program.Runtime = library.Path
			case library.Path != "" && !slices.Contains(libraries, library.Path):
				libraries = append(libraries, library.Path)
			}
		}
	}
	program.Named, program.Libraries = FindCode(files), FindCode(libraries)
	if len(program.Named) > 0 && program.Named[0].File == executable {
		program.Own = &program.Named[0]
	}
	return program
}

func namedBinaries(args []string) (files []string) {
	for _, arg := range args {
		for _, word := range append(shellSyntax.Split(arg, -1), arg) {
			if len(files) < maxNamedFiles && !slices.Contains(files, word) && isBinary(word) {
				files = append(files, word)
			}
		}
	}
	return files
}

// isBinary keeps the search away from data, which may be huge, and from pipes, which reading would drain.
func isBinary(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var magic [4]byte
	_, _ = file.ReadAt(magic[:], 0)
	return slices.Contains([]string{"\x7fELF", "__CL", "CCOB"}, string(magic[:]))
}

// FindCode returns those of files that hold GPU code, but for the runtimes' own libraries.
func FindCode(files []string) []Code {
	found := make([]Code, len(files))
	var group sync.WaitGroup
	for i, file := range files {
		if !runtimePart.MatchString(filepath.Base(file)) {
			group.Go(func() {
				targets, _ := container.Targets(file) // the runtime will judge a damaged file
				found[i] = Code{file, targets}
			})
		}
	}
	group.Wait()
	return slices.DeleteFunc(found, func(code Code) bool { return len(code.Targets) == 0 })
}

// MissingAdvice says which libraries the program lacks and what to do, or returns "".
func (p *Program) MissingAdvice() string {
	if len(p.Missing) == 0 {
		return ""
	}
	lacks := "the program needs " + strings.Join(p.Missing, ", ") + ", which cannot be found: "
	if slices.ContainsFunc(p.Missing, rocmPart.MatchString) {
		return lacks + InstallRuntime + "; 'wavegraft doctor' checks them"
	}
	return lacks + "install what is missing, or add its folder to LD_LIBRARY_PATH"
}
