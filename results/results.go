// Package results holds what a run measured, and reads and writes the folder that stores it.
package results

// Version is the version of the stored format and of the JSON report.
const Version = 1

// Results is what one run, or several merged runs, measured. Its JSON form is the stored format.
type Results struct {
	Version int `json:"version"`
	GPU     GPU `json:"gpu"`
	// Complete is false when a dispatch was launched and its counts never arrived.
	Complete bool `json:"complete"`
	// Notes say, in plain words, why the results are incomplete.
	Notes   []string  `json:"notes,omitempty"`
	Command []string  `json:"command,omitempty"`
	Tools   []string  `json:"tools,omitempty"`
	Kernels []Kernel  `json:"kernels"`
	Errors  []Error   `json:"errors"`
	Skipped []Skipped `json:"skipped"`
	// Job is stored by each rank of a parallel job. Reading turns it into an entry of Ranks.
	Job   *Job   `json:"job,omitempty"`
	Ranks []Rank `json:"ranks,omitempty"`
}

// GPU names the device that ran the kernels.
type GPU struct {
	Target  string `json:"target"`
	Virtual bool   `json:"virtual"`
}

// Kernel sums every finished dispatch of the kernels that have one name.
type Kernel struct {
	Name       string `json:"name"`
	Dispatches uint64 `json:"dispatches"`
	Waves      uint64 `json:"waves"`
	// Instructions counts the original instructions that waves executed, callees included.
	// It is 0 when no tool counted them.
	Instructions uint64 `json:"instructions"`
	// CodeObjects identifies, by content, each code object that supplied a kernel of this name.
	CodeObjects []string `json:"code_objects,omitempty"`
	Blocks      []Block  `json:"blocks"`
	Opcodes     []Opcode `json:"opcodes,omitempty"`
	Cost        *Cost    `json:"cost,omitempty"`
	// Accesses has an entry for each traced site, in the order of the code.
	Accesses []Access  `json:"accesses,omitempty"`
	Traffic  []Traffic `json:"traffic,omitempty"`
	// UncountedCalls counts calls that left for code in another code object.
	UncountedCalls uint64 `json:"uncounted_calls,omitempty"`
}

// Block is a run of instructions that waves enter only at the top and leave only at the bottom.
type Block struct {
	// Address is that of the first instruction, in the original code object.
	Address      uint64 `json:"address"`
	Instructions int    `json:"instructions"`
	// Executions counts one for each time a wave entered the block, whatever its lanes.
	Executions uint64 `json:"executions"`
	File       string `json:"file"`
	Line       int    `json:"line"`
	// Function is the symbol that holds the block: the kernel, or one that it calls.
	Function string `json:"function,omitempty"`
	// Inlined lists the functions that the first instruction was inlined through, innermost first,
	// down to Function. It is empty where nothing was inlined.
	Inlined []Frame `json:"inlined,omitempty"`
	// CodeObject is the entry of Kernel.CodeObjects that holds the block.
	CodeObject string `json:"code_object,omitempty"`
	// Lanes is the wave size, given along with ActiveLanes.
	Lanes int `json:"lanes,omitempty"`
	// ActiveLanes sums the lanes that were on at the block's first vector instruction, over all
	// executions. It is nil when not measured.
	ActiveLanes *uint64 `json:"active_lanes,omitempty"`
	// Splits counts the times that an instruction of the block switched some lanes off and left others on.
	// It is nil when not measured.
	Splits *uint64 `json:"splits,omitempty"`
	// Edges lists the blocks that can follow this one. After a call, that is the block to which it returns.
	Edges []Edge `json:"edges,omitempty"`
}

// Edge counts the times that a wave went on to the block at an address.
type Edge struct {
	To    uint64 `json:"to"`
	Count uint64 `json:"count"`
}

// Frame is a place in a function's source: a block's own, or that of the call to the frame before it.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// Executed returns how many instructions waves executed in the block.
func (b *Block) Executed() uint64 { return b.Executions * uint64(b.Instructions) }

// Opcode counts the executions of one mnemonic.
type Opcode struct {
	Mnemonic   string `json:"mnemonic"`
	Unit       string `json:"unit"`
	Executions uint64 `json:"executions"`
}

// Cost is what instrumenting did to a kernel's resources.
type Cost struct {
	VGPRs Change `json:"vgprs"`
	SGPRs Change `json:"sgprs"`
	// Scratch is in bytes per lane.
	Scratch Change `json:"scratch"`
	// Occupancy is in waves per SIMD.
	Occupancy Change `json:"occupancy"`
}

// Change is a figure before and after instrumenting.
type Change struct {
	Before int `json:"before"`
	After  int `json:"after"`
}

// Error is something that a kernel did wrong at one place, Count times.
type Error struct {
	Kind   string `json:"kind"`
	Kernel string `json:"kernel"`
	Access string `json:"access,omitempty"`
	Bytes  int    `json:"bytes,omitempty"`
	File   string `json:"file"`
	Line   int    `json:"line"`
	Count  uint64 `json:"count"`
	// Address is that of the instruction, in the original code object.
	Address uint64 `json:"address,omitempty"`
	// Detail describes the first occurrence.
	Detail string `json:"detail,omitempty"`
	// First gives the same in numbers, for a bad memory access.
	First *BadAccess `json:"first,omitempty"`
}

// BadAccess is what one lane did wrong.
type BadAccess struct {
	Space  string    `json:"space"` // "global", "shared" or "scratch"
	Group  [3]uint32 `json:"workgroup"`
	Thread [3]uint32 `json:"thread"`
	Lane   int       `json:"lane"`
	// Function is the callee that holds the instruction, or "" for the kernel itself.
	Function string `json:"function,omitempty"`
	Address  uint64 `json:"address"`
	// Allocation is the number of the nearest one, or 0. Size is its size, or that of LDS or
	// scratch, and Offset counts from its start.
	Allocation uint64 `json:"allocation,omitempty"`
	Size       uint64 `json:"size"`
	Offset     int64  `json:"offset"`
}

// Skipped is a kernel that was selected but ran uninstrumented.
type Skipped struct {
	Kernel string `json:"kernel"`
	Reason string `json:"reason"`
}

// New returns complete results that hold nothing yet.
func New(gpu GPU) *Results {
	return &Results{Version: Version, GPU: gpu, Complete: true}
}

// MarkIncomplete records that counts are missing, and why.
func (r *Results) MarkIncomplete(why string) {
	r.Complete = false
	r.Notes = union(r.Notes, why)
}
