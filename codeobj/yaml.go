package codeobj

import (
	"bytes"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlKernel is a kernel's metadata in version 2.
type yamlKernel struct {
	Name     string `yaml:"Name"`
	Symbol   string `yaml:"SymbolName"`
	Language string `yaml:"Language"`
	Attrs    struct {
		RequiredGroupSize []uint32 `yaml:"ReqdWorkGroupSize"`
	} `yaml:"Attrs"`
	Args []struct {
		Name         string `yaml:"Name"`
		TypeName     string `yaml:"TypeName"`
		Size         uint32 `yaml:"Size"`
		Align        uint32 `yaml:"Align"`
		Kind         string `yaml:"ValueKind"`
		AddressSpace string `yaml:"AddrSpaceQual"`
		PointeeAlign uint32 `yaml:"PointeeAlign"`
	} `yaml:"Args"`
	Code struct {
		KernargSize  uint32 `yaml:"KernargSegmentSize"`
		KernargAlign uint32 `yaml:"KernargSegmentAlign"`
		LDS          uint32 `yaml:"GroupSegmentFixedSize"`
		Scratch      uint32 `yaml:"PrivateSegmentFixedSize"`
		Lanes        uint32 `yaml:"WavefrontSize"`
		SGPRs        uint32 `yaml:"NumSGPRs"`
		VGPRs        uint32 `yaml:"NumVGPRs"`
		SGPRSpills   uint32 `yaml:"NumSpilledSGPRs"`
		VGPRSpills   uint32 `yaml:"NumSpilledVGPRs"`
		MaxGroupSize uint32 `yaml:"MaxFlatWorkGroupSize"`
		DynamicStack bool   `yaml:"IsDynamicCallStack"`
	} `yaml:"CodeProps"`
}

func appendYAMLKernels(all []Metadata, note []byte) ([]Metadata, error) {
	var document struct {
		Kernels []yamlKernel `yaml:"Kernels"`
	}
	if err := yaml.Unmarshal(bytes.TrimRight(note, "\x00"), &document); err != nil {
		return nil, err
	}
	for i := range document.Kernels {
		all = append(all, document.Kernels[i].metadata())
	}
	return all, nil
}

func (k *yamlKernel) metadata() Metadata {
	c := &k.Code
	m := Metadata{
		Name: k.Name, Symbol: k.Symbol, Language: k.Language,
		KernargSize: int(c.KernargSize), KernargAlign: int(c.KernargAlign), MaxGroupSize: int(c.MaxGroupSize), Lanes: int(c.Lanes),
		VGPRs: int(c.VGPRs), SGPRs: int(c.SGPRs), VGPRSpills: int(c.VGPRSpills), SGPRSpills: int(c.SGPRSpills),
		LDS: int(c.LDS), Scratch: int(c.Scratch), DynamicStack: c.DynamicStack,
	}
	for i, size := range k.Attrs.RequiredGroupSize[:min(len(k.Attrs.RequiredGroupSize), 3)] {
		m.RequiredGroupSize[i] = int(size)
	}
	var offset uint64 // version 2 states only sizes and alignments
	for _, a := range k.Args {
		offset = alignUp(offset, uint64(max(a.Align, 1)))
		m.Args = append(m.Args, Arg{
			Name: a.Name, TypeName: a.TypeName, Offset: int(offset), Size: int(a.Size),
			Kind: snakeCase(a.Kind), AddressSpace: snakeCase(a.AddressSpace), PointeeAlign: int(a.PointeeAlign),
		})
		offset += uint64(a.Size)
	}
	return m
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

// snakeCase gives version 2's "HiddenGlobalOffsetX" its later spelling, "hidden_global_offset_x".
func snakeCase(name string) string {
	name = strings.Replace(name, "MultiGrid", "Multigrid", 1)
	return strings.ToLower(wordStart.ReplaceAllString(name, "_$0"))
}
