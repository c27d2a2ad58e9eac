package main

import (
	"bufio"
	_ "embed"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed oracle/oracle.cpp
var oracleSource []byte

// oracle is a running copy of oracle.cpp, which lists the questions it answers.
type oracle struct {
	in        io.Writer
	out       *bufio.Reader
	described map[opcodeInFamily]*opcode
}

func output(name string, args ...string) []byte {
	command := exec.Command(name, args...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		failf("%s: %v (the generator needs llvm-22-dev and clang-22)", name, err)
	}
	return out
}

func llvmConfig(flag string) string { return strings.TrimSpace(string(output("llvm-config-22", flag))) }

func buildOracle(dir string) string {
	bin, lib := llvmConfig("--bindir"), llvmConfig("--libdir")
	source, tables, program := filepath.Join(dir, "oracle.cpp"), filepath.Join(dir, "tables.o"), filepath.Join(dir, "oracle")
	check(os.WriteFile(source, oracleSource, 0o600))
	// The shared LLVM hides the opcode tables, so they come from the static one, without the
	// constructors that would register LLVM's options a second time.
	object := output(filepath.Join(bin, "llvm-ar"), "p", filepath.Join(lib, "libLLVMAMDGPUUtils.a"), "AMDGPUBaseInfo.cpp.o")
	check(os.WriteFile(tables, object, 0o600))
	output(filepath.Join(bin, "llvm-objcopy"), "--wildcard", "--remove-section=*.init_array*", tables)
	output(filepath.Join(bin, "clang++"), "-O1", "-std=c++17", "-fno-rtti", "-Wall", "-Wextra", "-Werror",
		"-isystem", llvmConfig("--includedir"), source, tables, "-o", program,
		"-Wl,--gc-sections", "-L"+lib, "-Wl,-rpath,"+lib, llvmConfig("--libs"))
	return program
}

// startOracle returns an oracle that ends when this process does.
func startOracle() *oracle {
	dir := must(os.MkdirTemp("", "oracle"))
	defer func() { check(os.RemoveAll(dir)) }()
	command := exec.Command(buildOracle(dir))
	command.Stderr = os.Stderr
	o := &oracle{must(command.StdinPipe()), bufio.NewReader(must(command.StdoutPipe())), map[opcodeInFamily]*opcode{}}
	check(command.Start())
	return o
}

func (o *oracle) answer() []string {
	return strings.Split(strings.TrimSuffix(must(o.out.ReadString('\n')), "\n"), "\t")
}

func (o *oracle) ask(format string, args ...any) []string {
	must(fmt.Fprintf(o.in, format+"\n", args...))
	return o.answer()
}

// reading is what LLVM makes of some bytes. Its size is 0 if they are no instruction.
type reading struct {
	opcode, size int
	values       []string // of its operands
	text         string
}

// decode reads each of a few hundred encodings, as if zeros followed it.
func (o *oracle) decode(encodings ...[]byte) []reading {
	var questions []byte
	for _, encoding := range encodings {
		questions = append(hex.AppendEncode(append(questions, "decode "...), encoding), "000000000000000000000000\n"...)
	}
	must(o.in.Write(questions))
	readings := make([]reading, len(encodings))
	for i := range readings {
		if a := o.answer(); len(a) > 1 {
			readings[i] = reading{number(a[0]), number(a[1]), strings.Fields(a[2]), a[3]}
		}
	}
	return readings
}

func number(text string) int { return must(strconv.Atoi(text)) }
