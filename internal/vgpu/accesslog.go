package vgpu

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/wavegraft/wavegraft/internal/vgpu/memory"
	"github.com/wavegraft/wavegraft/internal/vgpu/shader"
)

// AccessLog writes a line of JSON for each memory access that a wave makes. It is safe for concurrent use.
type AccessLog struct {
	selects func(kernel string) bool
	scalar  bool

	mu         sync.Mutex
	out        *bufio.Writer
	dispatches uint64
	line       []byte
	mappings   []*memory.Region
}

// NewAccessLog returns a log of the selected kernels, with or without their scalar loads.
func NewAccessLog(w io.Writer, selects func(kernel string) bool, scalar bool) *AccessLog {
	return &AccessLog{selects: selects, scalar: scalar, out: bufio.NewWriterSize(w, 1<<16)}
}

// Flush writes what is held back, and returns the first failure to write.
func (l *AccessLog) Flush() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.Flush()
}

// watch numbers a dispatch, and returns what takes down its accesses.
func (l *AccessLog) watch(pid int, kernel string, space *memory.Space) func(*shader.Access) {
	if l == nil || kernel == "" || !l.selects(kernel) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dispatches++
	name, _ := json.Marshal(kernel) // as any string can be
	start := fmt.Appendf(nil, `{"dispatch":%d,"pid":%d,"kernel":%s`, l.dispatches, pid, name)
	return func(a *shader.Access) {
		if a.Space == "constant" && !l.scalar {
			return
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.line = fmt.Appendf(append(l.line[:0], start...), `,"group":[%d,%d,%d],"wave":%d,"offset":%d,"space":%q,"kind":%q,"bytes":%d`,
			a.Group[0], a.Group[1], a.Group[2], a.Wave, a.Offset, a.Space, a.Kind, a.Bytes)
		l.appendAddresses(a, space)
		_, _ = l.out.Write(l.line) // the buffer keeps an error for Flush
	}
}

func (l *AccessLog) appendAddresses(a *shader.Access, space *memory.Space) {
	line, mappings := l.line, l.mappings[:0]
	line = append(line, `,"addresses":[`...)
	for lane, address := range a.Addresses {
		if lane > 0 {
			line = append(line, ',')
		}
		if a.Active>>lane&1 == 0 {
			line = append(line, "null"...)
			continue
		}
		line = strconv.AppendUint(line, address, 10)
		if a.Space != "shared" && a.Space != "scratch" && !slices.ContainsFunc(mappings, func(r *memory.Region) bool { return r.Holds(address, 1) }) {
			if r := space.Find(address); r != nil {
				mappings = append(mappings, r)
			}
		}
	}
	line = append(line, `],"mappings":[`...)
	for i, r := range mappings {
		if i > 0 {
			line = append(line, ',')
		}
		line = fmt.Appendf(line, `{"address":%d,"size":%d}`, r.Address, r.Size)
	}
	line = append(line, "]}\n"...)
	l.line, l.mappings = line, mappings
}
