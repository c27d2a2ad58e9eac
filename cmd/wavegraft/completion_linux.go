package main

import "github.com/wavegraft/wavegraft/internal/vgpu"

func gpuChoices() []string { return append([]string{"auto", "real"}, printed(vgpu.Targets())...) }
