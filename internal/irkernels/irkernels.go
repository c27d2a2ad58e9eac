// Package irkernels names the kernels in code that is not compiled yet: LLVM bitcode and SPIR-V.
package irkernels

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// SPIRV returns the names of a module's entry points.
func SPIRV(module []byte) ([]string, error) {
	const headerSize, opEntryPoint, opFunction, nameAt = 20, 15, 54, 12
	var names []string
	for rest := module[min(headerSize, len(module)):]; len(rest) >= 4; {
		op, size := binary.LittleEndian.Uint16(rest), 4*int(binary.LittleEndian.Uint16(rest[2:]))
		switch {
		case size == 0 || size > len(rest) || op == opEntryPoint && size < nameAt:
			return nil, errors.New("a SPIR-V instruction has a wrong length")
		case op == opFunction:
			return names, nil
		case op == opEntryPoint:
			name, _, _ := bytes.Cut(rest[nameAt:size], []byte{0})
			names = append(names, string(name))
		}
		rest = rest[size:]
	}
	return names, nil
}
