package direct

import (
	"fmt"
	"strings"

	"github.com/wavegraft/wavegraft/codeobj"
)

const (
	maxKernarg = 1 << 20
	// ArgumentSlack is the room to leave after a kernel's arguments, which a wide scalar load may read.
	ArgumentSlack = 64
)

// Services are what a runtime gives a kernel through hidden arguments, beside the launch's shape.
type Services struct {
	Queue                   uint64 // the address of the queue's structure
	SharedBase, PrivateBase uint32 // the high halves of the apertures
	Hostcall                uint64 // the buffer that printf writes to
	GlobalOffset            [3]uint64
}

func checkArguments(m codeobj.Metadata) error {
	if m.KernargSize > maxKernarg {
		return fmt.Errorf("%d bytes of arguments are more than a kernel can have", m.KernargSize)
	}
	for _, arg := range m.Args {
		if arg.Offset < 0 || arg.Size < 0 || arg.Size > m.KernargSize-arg.Offset {
			return fmt.Errorf("kernel %q has an argument outside its %d bytes", m.Name, m.KernargSize)
		}
	}
	return nil
}

// Arguments returns a kernel's whole argument segment: the program's bytes, with the hidden
// arguments filled in as HIP does. One for which there is no service is 0.
func Arguments(m codeobj.Metadata, explicit []byte, shape Shape, services Services) ([]byte, error) {
	if err := checkArguments(m); err != nil {
		return nil, err
	}
	segment := make([]byte, max(m.KernargSize, len(explicit)))
	copy(segment, explicit)
	for _, arg := range m.Args {
		if arg.Hidden() {
			copy(segment[arg.Offset:][:arg.Size], le.AppendUint64(nil, hiddenArgument(arg.Kind, shape.filled(), &services)))
		}
	}
	return segment, nil
}

func hiddenArgument(kind string, shape Shape, services *Services) uint64 {
	kind = strings.TrimPrefix(kind, "hidden_")
	for i, axis := range []string{"_x", "_y", "_z"} {
		switch group := uint32(shape.Group[i]); kind {
		case "block_count" + axis:
			return uint64(shape.Grid[i] / group)
		case "group_size" + axis:
			return uint64(group)
		case "remainder" + axis:
			return uint64(shape.Grid[i] % group)
		case "global_offset" + axis:
			return services.GlobalOffset[i]
		}
	}
	switch kind {
	case "grid_dims":
		return uint64(shape.Dimensions)
	case "dynamic_lds_size":
		return uint64(shape.DynamicLDS)
	case "shared_base":
		return uint64(services.SharedBase)
	case "private_base":
		return uint64(services.PrivateBase)
	case "queue_ptr":
		return services.Queue
	case "hostcall_buffer":
		return services.Hostcall
	}
	return 0
}
