package host

import (
	"errors"
	"fmt"
	"os"

	"github.com/wavegraft/wavegraft/internal/vgpu"
)

// accessFile holds the emulator's record of memory accesses. The GPU starts before it is opened.
type accessFile struct {
	*os.File
	log *vgpu.AccessLog // nil if none is wanted
}

func (f *accessFile) prepare(options *Options) *vgpu.AccessLog {
	if options.AccessLog != "" {
		f.log = vgpu.NewAccessLog(f, options.Kernels.Matches, options.LogScalarLoads)
	}
	return f.log
}

func (f *accessFile) open(path string) (err error) {
	if f.File, err = os.Create(path); err != nil {
		return fmt.Errorf("--access-log: %w", err)
	}
	return nil
}

func (f *accessFile) close() error {
	if f.File == nil {
		return nil
	}
	if err := errors.Join(f.log.Flush(), f.Close()); err != nil {
		return fmt.Errorf("--access-log: %w", err)
	}
	return nil
}
