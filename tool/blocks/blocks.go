// Package blocks counts how often waves execute each block.
package blocks

import "github.com/wavegraft/wavegraft/tool"

// Tool is the tool "blocks".
type Tool struct{}

// Name implements tool.Tool.
func (Tool) Name() string { return "blocks" }

// Instrument implements tool.Tool.
func (Tool) Instrument(k *tool.Kernel) error {
	k.CountBlocks()
	return nil
}
