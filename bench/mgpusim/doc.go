// Package mgpusim benchmarks the virtual GPU beside MGPUSim's emulator. It is a module of its own
// so that wavegraft does not depend on the simulator.
package mgpusim
