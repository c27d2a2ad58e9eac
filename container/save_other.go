//go:build !linux

package container

import "os"

func bypassCache(*os.File) {}
