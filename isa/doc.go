// Package isa decodes, prints and encodes AMD GPU instructions, and says what each one reads and writes.
//
// A [Set] holds the instructions of one processor at one wave size. An [Op] names an operation in
// every generation that has it, and operands are reached by [Role], so code that uses this package
// need not know how a generation spells or encodes an instruction.
//
// The tables are generated from LLVM 22. Using the package needs no LLVM.
package isa

//go:generate go run ./internal/gen
