package prefetch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// layoutDirectives return the address after a directive, given the one before it.
var layoutDirectives = map[string]func(address int64, arguments []string) (int64, error){
	".p2align": align(true), ".p2alignw": align(true), ".p2alignl": align(true),
	".balign": align(false), ".balignw": align(false), ".balignl": align(false), ".align": align(false),
	".byte": data(1), ".short": data(2), ".2byte": data(2), ".long": data(4), ".int": data(4), ".4byte": data(4),
	".quad": data(8), ".8byte": data(8),
	".zero": space, ".skip": space, ".space": space, ".fill": fill,
}

// number reads argument i of a directive, or gives its default if it is left out.
func number(arguments []string, i int, otherwise int64) (int64, error) {
	if i >= len(arguments) || strings.TrimSpace(arguments[i]) == "" {
		return otherwise, nil
	}
	value, err := strconv.ParseUint(strings.TrimSpace(arguments[i]), 0, 31)
	if err != nil {
		return 0, fmt.Errorf("%q must be a plain number", strings.TrimSpace(arguments[i]))
	}
	return int64(value), nil
}

func align(isPower bool) func(int64, []string) (int64, error) {
	return func(address int64, arguments []string) (int64, error) {
		alignment, err := number(arguments, 0, 0)
		if isPower {
			alignment = 1 << min(alignment, 31)
		}
		alignment = max(alignment, 1)
		most, mostErr := number(arguments, 2, alignment)
		if padding := (alignment - address%alignment) % alignment; padding <= most {
			address += padding
		}
		return address, errors.Join(err, mostErr)
	}
}

func data(size int64) func(int64, []string) (int64, error) {
	return func(address int64, arguments []string) (int64, error) {
		return address + size*int64(len(arguments)), nil
	}
}

func space(address int64, arguments []string) (int64, error) {
	size, err := number(arguments, 0, 0)
	return address + size, err
}

func fill(address int64, arguments []string) (int64, error) {
	count, err := number(arguments, 0, 0)
	size, sizeErr := number(arguments, 1, 1)
	return address + count*min(size, 8), errors.Join(err, sizeErr)
}
