package replay

import (
	"context"
	"errors"

	"github.com/wavegraft/wavegraft/target"
)

func (r *replay) compile(_ context.Context, path string, gpu target.ID) ([]byte, error) {
	return nil, errors.ErrUnsupported
}
