// Package hipcc compiles a user's HIP source for one GPU with the user's compiler, and caches the result.
package hipcc

import (
	"bytes"
	"cmp"
	_ "embed" // for the header
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/target"
)

//go:embed bare.h
var bareHeader string

// Job is one compilation.
type Job struct {
	// Path is the source file, or if there is Text only its name in messages.
	Path, Text string
	Processor  *target.Processor
	Lanes      int               // 0 is the processor's default
	Headers    map[string]string // by the name that includes them
	Flags      []string
}

// Error means that the compiler refused the source.
type Error struct {
	Path, Compiler string
	Output         string // its messages
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s does not compile with %s:\n%s", e.Path, e.Compiler, e.Output)
}

// Compile returns a code object that loads under every runtime which knows the processor. It uses
// hipcc if that knows the processor too, and else the newest clang.
func Compile(job Job) (*codeobj.Object, error) {
	source, err := job.source()
	if err != nil {
		return nil, err
	}
	installed, err := compilers()
	if err != nil {
		return nil, err
	}
	files := map[string]string{mainFile: source}
	maps.Copy(files, job.Headers)
	cached := cachePath(stamps(installed), job.flags(), files, bareHeader)
	if image, ok := lookUp(cached); ok {
		return codeobj.Parse(image)
	}
	for _, c := range installed {
		image, rule, err := c.compile(job, files)
		if err == nil {
			store(cached, image, rule)
			return codeobj.Parse(image)
		}
		if _, _, trouble := c.compile(job, map[string]string{mainFile: "#include <hip/hip_runtime.h>\n"}); trouble == nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s: no compiler here builds HIP for %v: install hipcc or a recent clang with its lld, or name one in WAVEGRAFT_HIPCC",
		job.Path, job.Processor)
}

const mainFile = "main.hip"

// source returns what the compiler is given. The user's path stays off its command line, which hipcc passes to a shell.
func (job Job) source() (string, error) {
	if job.Text != "" {
		return fmt.Sprintf("#line 1 %s\n%s", strconv.Quote(job.Path), job.Text), nil
	}
	path, err := filepath.Abs(job.Path)
	if err != nil {
		return "", err
	}
	if _, err := os.ReadFile(path); err != nil {
		return "", err
	}
	if strings.ContainsAny(path, "\"\r\n") {
		return "", fmt.Errorf("%q: the compiler cannot take a path with a quote or a line break", path)
	}
	return "#include \"" + path + "\"\n", nil
}

func stamps(installed []compiler) (all []string) {
	for _, c := range installed {
		if info, err := os.Stat(string(c)); err == nil {
			all = append(all, fmt.Sprint(c, info.Size(), info.ModTime().UnixNano()))
		}
	}
	return all
}

func (job Job) flags() []string {
	version := "4"
	if job.Processor.IsGeneric {
		version = "6"
	}
	flags := []string{"--offload-arch=" + job.Processor.Name, "-mcode-object-version=" + version, "-std=c++17", "-O2", "-gline-tables-only"}
	if job.Lanes > job.Processor.Lanes {
		flags = append(flags, "-mwavefrontsize64")
	}
	for _, flag := range job.Flags {
		if dir, joined := strings.CutPrefix(flag, "-I"); joined && dir != "" {
			flag = "-I" + absolute(dir)
		} else if slices.Contains([]string{"-I", "-isystem", "-iquote"}, flags[len(flags)-1]) {
			flag = absolute(flag)
		}
		flags = append(flags, flag)
	}
	return flags
}

// absolute keeps the meaning of the user's path, since the compiler runs in a folder of its own.
func absolute(path string) string {
	whole, _ := filepath.Abs(path) // without a working folder the compiler will miss the file
	return cmp.Or(whole, path)
}

func (c compiler) compile(job Job, files map[string]string) (image []byte, rule string, err error) {
	dir, err := os.MkdirTemp("", "wavegraft-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	args := []string{"--cuda-device-only", "--no-gpu-bundle-output", "-Wno-unused-command-line-argument", "-I.", "-o", "out",
		"-Xclang", "-dependency-file", "-Xclang", "rule", "-Xclang", "-MT", "-Xclang", "out"} // -MD has no effect on device code
	if !c.isHipcc() {
		files = maps.Clone(files)
		files["hip/hip_runtime.h"] = bareHeader
		args = append(args, "-nogpuinc", "-nogpulib", "-x", "hip")
	}
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return nil, "", err
		}
	}
	command := exec.Command(string(c), slices.Concat(job.flags(), args, []string{"-c", mainFile})...)
	command.Dir, command.Env = dir, append(os.Environ(), "TMPDIR="+dir) // clang 15 leaves folders behind
	if output, err := command.CombinedOutput(); err != nil {
		output = bytes.ReplaceAll(output, []byte("In file included from "+mainFile+":1:\n"), nil)
		return nil, "", &Error{job.Path, string(c), cmp.Or(strings.TrimSpace(string(output)), err.Error())}
	}
	written, ruleErr := os.ReadFile(filepath.Join(dir, "rule"))
	image, err = os.ReadFile(filepath.Join(dir, "out"))
	return image, string(written), errors.Join(ruleErr, err)
}
