package selftest

import "math/rand/v2"

// expected is what a kernel must compute and count, worked out on the CPU.
type expected struct {
	input, output []uint32

	waves        uint64
	executions   [partCount]uint64
	instructions uint64
	rareLanes    uint64 // summed over the times that a wave takes the rare branch
	splits       uint64
}

func (k *kernel) model() *expected {
	e := &expected{input: make([]uint32, k.trips*k.items()), waves: uint64(k.items() / k.lanes)}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range e.input {
		e.input[i] = random.Uint32()
	}
	sums := make([]uint32, k.items())
	for first := 0; first < len(e.input); first += k.lanes { // one wave's trip
		taken := 0
		for i := first; i < first+k.lanes; i++ {
			item := i % k.items()
			if sums[item] = (sums[item] ^ e.input[i]) + uint32(item); e.input[i]&rareBits == 0 {
				sums[item] += rareTerm
				taken++
			}
		}
		e.noteTrip(taken, k.lanes)
	}
	for item := range sums {
		e.output = append(e.output, k.finish(sums[item^(k.group-1)], uint32(item)))
	}
	e.executions[prologue], e.executions[epilogue], e.executions[callee] = e.waves, e.waves, e.waves
	for _, in := range k.code {
		e.instructions += e.executions[in.part]
	}
	return e
}

func (e *expected) noteTrip(taken, lanes int) {
	e.executions[loop]++
	e.executions[loopEnd]++
	e.rareLanes += uint64(taken)
	if taken > 0 {
		e.executions[rare]++
	}
	if taken > 0 && taken < lanes {
		e.splits++
	}
}

// finish does what the kernel does to a sum once it has been swapped.
func (k *kernel) finish(sum, item uint32) uint32 {
	sum += callTerm
	if k.stack {
		sum = (sum ^ 4*item) + inM0
	}
	for i := firstSGPR; i < k.registers.SGPRs; i++ {
		sum = (sum ^ uint32(i*i)) + item
	}
	for i := firstVGPR; i < k.registers.VGPRs; i++ {
		sum = (sum ^ (uint32(i*i) + item)) + item
	}
	return sum
}

// access is one that every lane of every wave makes, at an offset from the start of its memory.
type access struct {
	space, kind string
	offset      func(item int) int
}

// accesses returns those of a wave, in order, but for the scalar load of the arguments.
func (k *kernel) accesses() (all []access) {
	wordsFrom := func(first int) func(int) int { return func(item int) int { return 4 * (first + item) } }
	top := func(int) int { return stackSize - 4 }
	if k.stack {
		all = append(all, access{"scratch", "store", top})
	}
	for trip := range k.trips {
		all = append(all, access{"global", "load", wordsFrom(trip * k.items())})
	}
	if k.overrun {
		all = append(all, access{"global", "load", wordsFrom((k.trips-1)*k.items() + 1)})
	}
	all = append(all,
		access{"shared", "store", func(item int) int { return 4 * (item % k.group) }},
		access{"shared", "load", func(item int) int { return 4 * (item%k.group ^ (k.group - 1)) }})
	if k.stack {
		all = append(all, access{"scratch", "load", top})
	}
	return append(all, access{"global", "store", wordsFrom(0)})
}
