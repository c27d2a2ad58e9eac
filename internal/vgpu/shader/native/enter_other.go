//go:build !amd64 || purego

package native

// Available reports whether this host can run the code.
var Available = false

// Enter must not be called, as no code is Available.
func Enter(Entry, *Scalars, *Frame) int { panic("native: this host runs no translated code") }
