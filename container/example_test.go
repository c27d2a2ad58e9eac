package container_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/wavegraft/wavegraft/container"
	"github.com/wavegraft/wavegraft/target"
)

// Debian's rocRAND is a shared library with one bundle.
const rocRAND = "/usr/lib/x86_64-linux-gnu/librocrand.so"

func ExampleOpen() {
	f, err := container.Open(rocRAND)
	if err != nil {
		log.Panic(err)
	}
	defer f.Close()
	for _, e := range f.Select("gfx90a") {
		code, err := e.Bytes()
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%s %s %q\n", e.Target, e.Kind, code[:4])
	}
	// Output:
	// gfx90a:xnack+ elf "\x7fELF"
	// gfx90a:xnack- elf "\x7fELF"
}

func ExampleFile_Pick() {
	f, err := container.Open(rocRAND)
	if err != nil {
		log.Panic(err)
	}
	defer f.Close()
	for _, name := range []string{"gfx90a:sramecc+:xnack-", "gfx1101"} {
		gpu, _ := target.Parse(name)
		for _, choice := range f.Pick(gpu) {
			if choice.Picked == nil {
				fmt.Println(gpu, "can run none of", len(choice.Offered))
			} else {
				fmt.Println(gpu, "runs", choice.Picked.Target)
			}
		}
	}
	// Output:
	// gfx90a:sramecc+:xnack- runs gfx90a:xnack-
	// gfx1101 can run none of 7
}

func ExampleFile_Edit() {
	f, err := container.Open(rocRAND)
	if err != nil {
		log.Panic(err)
	}
	defer f.Close()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "librocrand.so")
	edit, err := f.Edit(path)
	if err != nil {
		log.Panic(err)
	}
	defer edit.Close()

	old := f.Select("gfx908")[0]
	code, _ := old.Bytes()
	if err := edit.Replace(old, append(code, make([]byte, 1<<20)...)); err != nil {
		log.Panic(err)
	}
	if err := edit.Save(context.Background()); err != nil {
		log.Panic(err)
	}

	changed, err := container.Open(path)
	if err != nil {
		log.Panic(err)
	}
	defer changed.Close()
	fmt.Println(changed.Select("gfx908")[0].Size-old.Size, "bytes more")
	// Output: 1048576 bytes more
}
