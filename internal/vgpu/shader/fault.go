package shader

import (
	"fmt"
	"strings"
)

// FaultKind is the rule that a wave broke.
type FaultKind uint8

// The kinds of fault.
const (
	MemoryFault FaultKind = iota + 1
	Trap
	IllegalInstruction
	UnsupportedInstruction
	RegisterPastGrant
	MissingWait
	MissingWaitState
	Deadlock
	HostAtomic
)

func (k FaultKind) String() string {
	return [...]string{
		"fault", "memory fault", "trap", "illegal instruction", "unsupported instruction",
		"register past the kernel's grant", "missing wait", "missing wait state", "deadlock", "host atomic",
	}[k]
}

// NoLane is the Lane of a fault that concerns the whole wave.
const NoLane = -1

// Fault is what stopped a dispatch.
type Fault struct {
	Kind        FaultKind
	PC          uint64
	Instruction string // empty if there is none at PC
	Group       [3]uint32
	Wave, Lane  int
	Address     uint64 // of a MemoryFault or a HostAtomic
	Write       bool   // likewise
	Detail      string
}

func (f *Fault) Error() string {
	where := Position{f.PC, f.Instruction, f.Group, f.Wave}.String()
	if f.Lane != NoLane {
		where += fmt.Sprintf(", lane %d", f.Lane)
	}
	return fmt.Sprintf("%v at %s: %s", f.Kind, where, f.Detail)
}

// Position is where a wave stands.
type Position struct {
	PC          uint64
	Instruction string
	Group       [3]uint32
	Wave        int
}

func (p Position) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%#x", p.PC)
	if p.Instruction != "" {
		fmt.Fprintf(&text, " (%s)", p.Instruction)
	}
	fmt.Fprintf(&text, " in group (%d,%d,%d), wave %d", p.Group[0], p.Group[1], p.Group[2], p.Wave)
	return text.String()
}

// Stopped is the error of a dispatch whose context ended. It wraps the context's error.
type Stopped struct {
	Cause error
	Waves []Position // the last instruction of each unfinished wave that had begun, by group and wave
}

func (s *Stopped) Error() string {
	return fmt.Sprintf("dispatch stopped with %d waves running: %v", len(s.Waves), s.Cause)
}

func (s *Stopped) Unwrap() error { return s.Cause }

// fail abandons the wave's current instruction. Its worker recovers the fault and says where it happened.
func fail(kind FaultKind, format string, args ...any) {
	panic(&Fault{Kind: kind, Lane: NoLane, Detail: fmt.Sprintf(format, args...)})
}

func failAccess(lane int, address uint64, write bool, detail string) {
	panic(&Fault{Kind: MemoryFault, Lane: lane, Address: address, Write: write, Detail: detail})
}

// failing returns a step that fails if it is ever reached.
func failing(kind FaultKind, format string, args ...any) step {
	return func(*wave) { fail(kind, format, args...) }
}
