// Package shim holds the half of the virtual driver that lives in the user's program: a C library
// for LD_PRELOAD that renames a few paths, forwards KFD ioctls to package kfd and stands in for libdrm.
package shim

import "embed"

// Source is the library's C source. It needs only the C library's headers.
//
//go:embed c
var Source embed.FS

// DirVariable is the environment variable that tells the library where the driver's folder is.
// Without it the library passes every call on unchanged.
const DirVariable = "WAVEGRAFT_VGPU"
