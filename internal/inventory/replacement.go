package inventory

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/wavegraft/wavegraft/container"
)

// Replacement reads the code that is to take an entry's place: a file of bare code, byte for byte,
// or the one object for the entry's target in a bundle, such as hipcc --genco writes.
func Replacement(name string, old *container.Entry) ([]byte, error) {
	if isBareCode(name) {
		return os.ReadFile(name)
	}
	f, err := container.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := errors.Join(f.Damage...); err != nil {
		return nil, err
	}
	if len(f.Entries) == 1 {
		return f.Entries[0].Bytes()
	}
	entries, err := Select(f, old.Target)
	if err != nil {
		return nil, err
	}
	if len(entries) > 1 {
		return nil, fmt.Errorf("%s: it holds %d code objects for %s: extract the one that you mean", name, len(entries), old.Target)
	}
	return entries[0].Bytes()
}

func isBareCode(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64))
	return container.KindOf(head) != ""
}
