package codeobj_test

import (
	"fmt"
	"log"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
)

// rocRAND returns the gfx908 code of Debian's rocRAND.
func rocRAND() *codeobj.Object {
	library, err := container.Open("/usr/lib/x86_64-linux-gnu/librocrand.so")
	if err != nil {
		log.Fatal(err)
	}
	image, err := library.Select("gfx908")[0].Bytes()
	library.Close()
	if err != nil {
		log.Fatal(err)
	}
	object, err := codeobj.Parse(image)
	if err != nil {
		log.Fatal(err)
	}
	return object
}

func ExampleParse() {
	object := rocRAND() // codeobj.Parse(image)
	k := object.Kernels[0]
	fmt.Println(object.Target, "version", object.Version, "with", len(object.Kernels), "kernels")
	fmt.Println("wave size", k.Descriptor.Lanes(), "and", k.Descriptor.Inputs(object.Target.Processor)[0].Input, "in the first SGPRs")
	// Output:
	// gfx908:xnack- version 4 with 80 kernels
	// wave size 64 and scratch buffer in the first SGPRs
}

func ExampleObject_Extend() {
	object := rocRAND()
	k := object.Kernels[0]
	image, _, err := object.Extend(&codeobj.Graft{
		Text:    []byte{0x00, 0x00, 0x81, 0xbf}, // s_endpgm
		Kernels: []codeobj.GraftKernel{{Name: k.Name, Descriptor: k.Descriptor, Metadata: k.Metadata}},
		Lines:   []codeobj.LineRow{{Line: codeobj.Line{File: "/src/nothing.s", Line: 1}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	extended, err := codeobj.Parse(image)
	if err != nil {
		log.Fatal(err)
	}
	entry := extended.Kernel(k.Name).Entry
	line, _ := extended.Line(entry)
	fmt.Println(entry == object.ExtensionAddress(), line)
	// Output: true /src/nothing.s:1
}
