package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/wavegraft/wavegraft/internal/kept"
	"github.com/wavegraft/wavegraft/internal/names"
	"github.com/wavegraft/wavegraft/results"
)

// spot is a source line. The zero spot stands for none.
type spot struct {
	File string
	Line int
}

func (s spot) String() string {
	return fmt.Sprintf("line %d of %s", s.Line, names.Safe(path.Base(s.File)))
}

// listedBlock is a block's counts, if it has any, together with its code.
type listedBlock struct {
	results.Block
	callee  uint64
	listing *kept.Listing // nil where the code was not kept
	code    []instruction // never empty
}

type instruction struct {
	spot
	address uint64
	text    string
	frame   int // in the listing
	count   int // 1, but where the code was not kept one entry stands for the whole block
}

// listings is the code that the folders keep, by kernel.
type listings map[string][]*kept.Listing

func readListings(parts ...results.Part) (listings, error) {
	all := make(listings)
	for _, part := range parts {
		err := kept.Listings.Read(part, func(l *kept.Listing) error {
			if !slices.ContainsFunc(all[l.Kernel], func(known *kept.Listing) bool { return known.CodeObject == l.CodeObject }) {
				all[l.Kernel] = append(all[l.Kernel], l)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// location is an address in one of a kernel's code objects.
type location struct {
	object  string
	address uint64
}

func (b *listedBlock) location() location { return location{b.CodeObject, b.Address} }

func (l location) compare(other location) int {
	return cmp.Or(cmp.Compare(l.object, other.object), cmp.Compare(l.address, other.address))
}

// blocks joins a kernel's counts with its code, in the order of the results. Either may be missing.
func (all listings) blocks(k *results.Kernel) []listedBlock {
	blocks, index := make([]listedBlock, len(k.Blocks)), make(map[location]int)
	for i, b := range k.Blocks {
		whole := instruction{spot{b.File, b.Line}, b.Address, Count(uint64(b.Instructions), "instruction"), 0, b.Instructions}
		blocks[i] = listedBlock{Block: b, code: []instruction{whole}}
		index[blocks[i].location()] = i
	}
	for _, listing := range all[k.Name] {
		for _, listed := range listing.Blocks {
			if len(listed.Instructions) == 0 {
				continue
			}
			start := location{listing.CodeObject, listed.Instructions[0].Address}
			i, counted := index[start]
			if !counted {
				i = len(blocks)
				blocks = append(blocks, listedBlock{Block: results.Block{
					Address: start.address, CodeObject: start.object, Instructions: len(listed.Instructions), Function: listed.Function}})
			}
			if len(listed.Instructions) == blocks[i].Instructions {
				blocks[i].callee, blocks[i].listing, blocks[i].code = listed.Callee, listing, instructionsOf(listing, listed)
			}
		}
	}
	slices.SortStableFunc(blocks, func(a, b listedBlock) int { return a.location().compare(b.location()) })
	return blocks
}

func instructionsOf(listing *kept.Listing, block kept.Block) []instruction {
	code := make([]instruction, len(block.Instructions))
	for i, inst := range block.Instructions {
		file, line := listing.Place(inst)
		code[i] = instruction{spot{file, line}, inst.Address, inst.Text, inst.Frame, 1}
	}
	return code
}
