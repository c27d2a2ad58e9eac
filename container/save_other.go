//go:build !linux

package container

import "os"

func bypassCache(*os.File) {}

func writeMapped(*os.File, int64, region) bool { return false }
