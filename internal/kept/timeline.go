package kept

// Timeline holds the recorded dispatches, those of each queue in the order of their launch.
const Timeline File[Dispatch] = "timeline.jsonl.zst"

// Dispatch is one launch of a kernel.
type Dispatch struct {
	Kernel string `json:"kernel"`
	PID    int    `json:"pid"`
	// GPU and Queue count from 0 in each process, in the order in which queues were made.
	GPU   int       `json:"gpu"`
	Queue int       `json:"queue"`
	Grid  [3]uint32 `json:"grid"` // in work-items
	Group [3]uint16 `json:"group"`
	Waves uint64    `json:"waves"`
	// Instrumented says that the times include inserted code.
	Instrumented bool `json:"instrumented,omitempty"`
	// Start and End are the GPU's timestamps, in nanoseconds since 1970. If they never arrived,
	// Start is when the dispatch was launched, and End is 0.
	Start int64 `json:"start"`
	End   int64 `json:"end,omitempty"`
}
