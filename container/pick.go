package container

import (
	"slices"

	"github.com/wavegraft/wavegraft/target"
)

// Choice is what a GPU would run from one bundle.
type Choice struct {
	Offered []*Entry // builds of the same code
	Picked  *Entry   // nil if none of them runs on the GPU
}

// Pick says, for each bundle, which code gpu would run. As in HIP, its exact processor goes first,
// then its generic family, then SPIR-V. A code object in no bundle is a choice of its own.
func (f *File) Pick(gpu target.ID) []Choice {
	var choices []Choice
	places := make(map[int]int)
	for _, e := range f.Entries {
		i, known := places[e.Bundle]
		if !known || e.Bundle == 0 {
			i = len(choices)
			places[e.Bundle], choices = i, append(choices, Choice{})
		}
		choices[i].Offered = append(choices[i].Offered, e)
	}
	for i := range choices {
		choices[i].Picked = pick(gpu, choices[i].Offered)
	}
	return choices
}

func pick(gpu target.ID, offered []*Entry) *Entry {
	ids := make([]target.ID, len(offered))
	for i, e := range offered {
		ids[i] = e.ID()
	}
	if i, ok := target.Pick(gpu, ids); ok {
		return offered[i]
	}
	if i := slices.IndexFunc(offered, func(e *Entry) bool { return e.Target == SPIRVTarget }); i >= 0 {
		return offered[i]
	}
	return nil
}
