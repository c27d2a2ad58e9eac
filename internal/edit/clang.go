package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/hipcc"
)

// Source is edited assembly.
type Source struct {
	Path  string // for messages, line tables and .include
	Text  []byte
	Clang string // the assembler; if empty, the newest that is installed
}

// ReadSource reads an assembly file, with or without a byte order mark and carriage returns.
func ReadSource(path, clang string) (Source, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Source{}, err
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return Source{}, fmt.Errorf("%s: this is not assembly text; without --kernel, replace takes a whole code object", path)
	}
	return Source{path, []byte(lineEnds.Replace(string(text))), clang}, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// findClang prefers a new one: the text is in LLVM 22's spelling, which older ones know only in part.
func findClang() (string, error) {
	if path, ok := hipcc.NewestClang(); ok {
		return path, nil
	}
	return "", errors.New("clang is needed to assemble, and none was found: install one, or name it with --clang")
}

// standardInput is what clang calls the text that it is given.
const standardInput = "<stdin>"

// assemble returns the relocatable object that clang makes of the source, and its warnings.
func (s Source) assemble(ctx context.Context, like *codeobj.Object, lanes int) (obj *codeobj.Object, warnings string, err error) {
	if s.Clang == "" {
		if s.Clang, err = findClang(); err != nil {
			return nil, "", err
		}
	}
	args := []string{
		"-x", "assembler", "-", "-c", "-o", "-", "--target=amdgcn-amd-amdhsa", "-mcpu=" + like.Target.String(),
		// Version 3 has the same descriptors as 4, and LLVM no longer writes it.
		fmt.Sprint("-mcode-object-version=", max(like.Version, 4)), "-Wno-unused-command-line-argument",
		"-gdwarf-4", "-I", filepath.Dir(s.Path),
	}
	if lanes != like.Target.Processor.Lanes {
		args = append(args, "-mwavefrontsize64")
	}
	var stderr strings.Builder
	command := exec.CommandContext(ctx, s.Clang, args...)
	command.Stdin, command.Stderr = bytes.NewReader(s.Text), &stderr
	image, err := command.Output()
	said := strings.TrimRight(strings.ReplaceAll(stderr.String(), standardInput, s.Path), "\n")
	if err != nil {
		return nil, "", &AssemblerError{Clang: s.Clang, Output: said, Err: err}
	}
	obj, err = codeobj.Parse(image)
	return obj, said, err
}

// AssemblerError means that clang could not be run, or refused the source.
type AssemblerError struct {
	Clang  string
	Output string // its messages, which name the file and the line
	Err    error
}

func (e *AssemblerError) Error() string {
	return fmt.Sprintf("%s did not assemble it: %v", e.Clang, e.Err)
}
func (e *AssemblerError) Unwrap() error { return e.Err }
