package isa

// NoWait in a [Wait] leaves a counter unconstrained. It is larger than any count.
const NoWait = 1 << 16

// Wait says how many operations of each kind may still be in flight. Its zero value waits for
// everything; start from [NoWaits] to wait for less.
//
// Where a generation counts several kinds together, [Inst.Waits] gives them all the same number and
// [Set.Wait] takes the smallest. Before gfx12, vmcnt is Load, Sample and BVH (and Store where there is
// no vscnt), and lgkmcnt is LDS and Scalar.
type Wait struct {
	Load, Store, LDS, Scalar, Export, Sample, BVH int
}

// NoWaits constrains nothing.
var NoWaits = Wait{NoWait, NoWait, NoWait, NoWait, NoWait, NoWait, NoWait}
