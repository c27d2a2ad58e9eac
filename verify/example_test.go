package verify_test

import (
	"fmt"
	"log"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/verify"
)

func ExampleObject() {
	file, err := container.Open("/usr/lib/x86_64-linux-gnu/librocrand.so")
	if err != nil {
		log.Fatal(err)
	}
	image, err := file.Select("gfx908")[0].Bytes()
	file.Close()
	if err != nil {
		log.Fatal(err)
	}
	obj, err := codeobj.Parse(image)
	if err != nil {
		log.Fatal(err)
	}
	findings, err := verify.Object(obj)
	if err != nil {
		log.Fatal(err)
	}
	for _, finding := range findings {
		fmt.Println(finding)
	}
	fmt.Println(len(findings), "findings in", len(obj.Kernels), "kernels")
	// Output: 0 findings in 80 kernels
}
