package system

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wavegraft/wavegraft/internal/vgpu"
	"github.com/wavegraft/wavegraft/target"
)

// usualGPU is taken when nothing speaks for another. Every runtime from ROCm 5 on knows it.
const usualGPU = "gfx908"

// Request is the user's choice of GPU: "auto", which is the zero Request, "real", or the target of
// a virtual one. A *Request is a command-line flag.
type Request struct {
	Real    bool
	Virtual target.ID
}

// Set parses the choice.
func (r *Request) Set(text string) (err error) {
	*r = Request{Real: strings.EqualFold(text, "real")}
	if r.Real || strings.EqualFold(text, "auto") {
		return nil
	}
	if r.Virtual, err = target.Parse(text); err == nil {
		_, err = vgpu.Resolve(r.Virtual)
	}
	if err != nil {
		return fmt.Errorf("%w; choose auto, real, or one of %s", err, List(vgpu.Targets()))
	}
	return nil
}

// String returns the choice as Set takes it.
func (r *Request) String() string {
	if r.Real {
		return "real"
	}
	return cmp.Or(r.Virtual.String(), "auto")
}

// Type names the flag's value in help.
func (r *Request) Type() string { return "auto|real|TARGET" }

// Choice is the GPU that a program will run on.
type Choice struct {
	Virtual bool
	Target  target.ID // of the first real GPU it may be zero
	// Remarks tell the user what was chosen for them, and what may not work.
	Remarks []string
}

// Choose settles a request. It fails if the program cannot run on that GPU.
func (m Machine) Choose(request Request, program *Program) (Choice, error) {
	if request.Virtual.Processor != nil {
		return m.chooseVirtual(request.Virtual, program)
	}
	gpus, whyNot := m.GPUs()
	switch {
	case whyNot == nil:
		return chooseReal(gpus, program), nil
	case request.Real:
		return Choice{}, fmt.Errorf("--gpu real: %w; without that flag the program runs on a virtual GPU", whyNot)
	}
	choice, err := m.chooseVirtual(target.ID{}, program)
	if err == nil {
		choice.Remarks = slices.Insert(choice.Remarks, 0, fmt.Sprintf("%v; running on a virtual %s", whyNot, choice.Target.Processor))
	}
	return choice, err
}

// Kinds settles a request that is for no program. It returns one of each processor among the real
// GPUs, or else a virtual one.
func (m Machine) Kinds(request Request) (kinds []target.ID, virtual bool, err error) {
	choice, err := m.Choose(request, &Program{Runtime: m.Runtime()})
	if err != nil || choice.Virtual {
		return []target.ID{choice.Target}, true, err
	}
	gpus, err := m.GPUs()
	for _, gpu := range gpus {
		if gpu.Processor != nil && !slices.Contains(kinds, gpu) {
			kinds = append(kinds, gpu)
		}
	}
	if err == nil && len(kinds) == 0 {
		err = errors.New("this wavegraft does not know the machine's GPU; 'rocminfo' names it")
	}
	return kinds, false, err
}

// On real hardware a mismatch is only remarked on: a program may set HSA_OVERRIDE_GFX_VERSION itself.
func chooseReal(gpus []target.ID, program *Program) Choice {
	choice := Choice{Target: gpus[0]}
	if own := program.Own; own != nil && gpus[0].Processor != nil && !slices.ContainsFunc(gpus, own.RunsOn) {
		choice.Remarks = []string{own.Mismatch(gpus[0])}
	}
	return choice
}

func (m Machine) chooseVirtual(id target.ID, program *Program) (Choice, error) {
	known, runtime := vgpu.Targets(), cmp.Or(program.Runtime, m.Runtime())
	if runtime != "" {
		if served, err := vgpu.RuntimeTargets(runtime); err == nil && len(served) > 0 {
			known = served
		}
	}
	if id.Processor == nil {
		id.Processor = bestFor(program, known)
	}
	id, err := vgpu.Resolve(id)
	if err != nil {
		return Choice{}, err
	}
	choice := Choice{Virtual: true, Target: id}
	if !slices.Contains(known, id.Processor) {
		tooOld := fmt.Sprintf("the runtime %s is too old for %s: use a newer ROCm, or one of %s", runtime, id.Processor, List(known))
		if program.Runtime != "" {
			return Choice{}, errors.New(tooOld)
		}
		choice.Remarks = append(choice.Remarks, tooOld) // the program may bring its own
	}
	if own := program.Own; own != nil && !own.RunsOn(id) && len(program.Missing) == 0 {
		return Choice{}, errors.New(own.lacks(id) + otherGPUs(*own, known))
	}
	for _, code := range program.Libraries {
		if !code.RunsOn(id) {
			choice.Remarks = append(choice.Remarks, code.lacks(id)+otherGPUs(code, known))
		}
	}
	return choice, nil
}

// bestFor prefers the GPU that suits the executable, then most named files, then most libraries.
func bestFor(program *Program, candidates []*target.Processor) *target.Processor {
	score := func(p *target.Processor) []int {
		own, usual := 0, 0
		if program.Own != nil {
			own = countSuited(p, *program.Own)
		}
		if p.Name == usualGPU {
			usual = 1
		}
		return []int{own, countSuited(p, program.Named...), countSuited(p, program.Libraries...), usual}
	}
	return slices.MaxFunc(candidates, func(a, b *target.Processor) int { return slices.Compare(score(a), score(b)) })
}

func countSuited(p *target.Processor, files ...Code) (count int) {
	id, err := vgpu.Resolve(target.ID{Processor: p})
	for _, code := range files {
		if err == nil && code.RunsOn(id) {
			count++
		}
	}
	return count
}

// otherGPUs continues Code.lacks with the virtual GPUs that would do, given those that the runtime knows.
func otherGPUs(code Code, known []*target.Processor) string {
	unsuited := func(p *target.Processor) bool { return countSuited(p, code) == 0 }
	if usable := slices.DeleteFunc(slices.Clone(known), unsuited); len(usable) > 0 {
		return ", or run with --gpu " + usable[0].Name
	}
	if newer := slices.DeleteFunc(vgpu.Targets(), unsuited); len(newer) > 0 {
		return ", or use a newer ROCm, whose runtime knows " + newer[0].Name
	}
	return " (the virtual GPU can be " + List(known) + ")"
}

// Mismatch says that code does not suit gpu, and gives every way out.
func (c Code) Mismatch(gpu target.ID) string { return c.lacks(gpu) + otherGPUs(c, vgpu.Targets()) }

// List joins the processors' names.
func List(processors []*target.Processor) string {
	names := make([]string, len(processors))
	for i, p := range processors {
		names[i] = p.Name
	}
	return strings.Join(names, ", ")
}
