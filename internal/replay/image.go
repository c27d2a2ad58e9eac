package replay

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/wavegraft/wavegraft/codeobj"
	"github.com/wavegraft/wavegraft/internal/dump"
)

// image is a dump's memory and the code, as they lie on a GPU.
type image struct {
	*replay
	gpu  gpu
	code *code
	base uint64 // of the code

	sections  []*dump.Region // of globals
	pieces    []*piece       // the allocations first, in the manifest's order
	addresses map[*dump.Region]uint64
	kept      bool  // the allocations have their captured addresses
	forth     moves // from the captured addresses; empty if the dump does not tell them
	back      moves // empty unless something has moved
	pristine  []codeobj.Segment
	spare     []byte
}

// piece is all or part of a region, at its place on the GPU.
type piece struct {
	name         string
	region       *dump.Region
	offset, size uint64
	address      uint64
	loaded       bool // else the code brings its value
}

// newImage lays everything out and fills it.
func (r *replay) newImage(g gpu, c *code) (*image, error) {
	m := &image{replay: r, gpu: g, code: c, addresses: make(map[*dump.Region]uint64)}
	if err := m.placeAllocations(); err != nil {
		return nil, err
	}
	externals, err := m.externals()
	if err != nil {
		return nil, err
	}
	var wish uint64
	if m.kept && c.inPlace {
		wish = r.dump.CodeBase
	}
	if m.base, err = g.load(c.Object, wish, externals); err != nil {
		return nil, fmt.Errorf("%s: %w", r.offer.path, err)
	}
	if r.captured != nil {
		m.forth = sorted(append(m.forth, m.codeMoves()...))
		if err := m.placeGlobals(); err != nil {
			return nil, err
		}
	}
	if m.forth.changesAny() {
		m.back = m.forth.reversed()
	}
	if r.Restore {
		if err := m.keepPristine(); err != nil {
			return nil, err
		}
	}
	return m, m.fillAll()
}

func (m *image) placeAllocations() error {
	var regions []*dump.Region
	for _, r := range m.dump.Regions {
		if r.Globals {
			m.sections = append(m.sections, r)
		} else {
			regions = append(regions, r)
			m.pieces = append(m.pieces, &piece{name: r.String(), region: r, size: r.Size, loaded: true})
		}
	}
	// A pointer to the end of one allocation cannot be told from one to the start of the next, so
	// those that touch move together. A tool must see them apart, and numbers them in their order.
	together := m.dump.Captured && len(m.Tools) == 0
	if together {
		slices.SortStableFunc(regions, func(a, b *dump.Region) int { return cmp.Compare(a.Address, b.Address) })
	}
	spans := make([]span, len(regions))
	for i, r := range regions {
		spans[i] = span{size: r.Size, host: r.Host}
		if m.dump.Captured {
			spans[i].address = r.Address
		}
		if before := regions[max(i-1, 0)]; together && i > 0 {
			spans[i].joined = before.Address+before.Size == r.Address && before.Host == r.Host
		}
	}
	var err error
	if m.kept, err = m.gpu.allocate(spans, m.dump.Captured && !m.Relocate); err != nil {
		return err
	}
	for i, r := range regions {
		if m.addresses[r] = spans[i].address; m.dump.Captured {
			m.forth = append(m.forth, move{r.Address, r.Size, spans[i].address})
		}
	}
	m.forth = sorted(m.forth)
	for _, p := range m.pieces {
		p.address = m.addresses[p.region]
	}
	return nil
}

// arguments returns the dump's, with their pointers set.
func (m *image) arguments() []byte {
	args := slices.Clone(m.dump.Args)
	for _, p := range m.dump.Pointers {
		le.PutUint64(args[p.Offset:], m.addresses[p.Region]+p.Delta)
	}
	for _, offset := range m.dump.CodePointers {
		address, found := m.forth.apply(le.Uint64(args[offset:]))
		if le.PutUint64(args[offset:], address); !found {
			m.say("warning: the argument at offset %d points to a variable or function that the new code lacks", offset)
		}
	}
	return args
}

// keepPristine notes the code's variables as the loader left them.
func (m *image) keepPristine() error {
	for _, s := range m.code.Segments() {
		for offset := uint64(0); s.Writable && offset < s.Size; offset += chunkSize {
			address := m.base + s.Address + offset
			data, err := m.gpu.read(address, min(chunkSize, s.Size-offset))
			if err != nil {
				return err
			}
			m.pristine = append(m.pristine, codeobj.Segment{Address: address, Data: slices.Clone(data)})
		}
	}
	return nil
}

func (m *image) store(address uint64, data []byte) error {
	return m.gpu.write(address, uint64(len(data)), func(into []byte) error { copy(into, data); return nil })
}

// fillAll gives all memory the contents that it had before the launch.
func (m *image) fillAll() error {
	for _, s := range m.pristine {
		if err := m.store(s.Address, s.Data); err != nil {
			return err
		}
	}
	for _, p := range m.pieces {
		if p.loaded && p.size > 0 {
			if err := m.fill(p); err != nil {
				return fmt.Errorf("loading %s: %w", p.name, err)
			}
		}
	}
	return nil
}

func (m *image) fill(p *piece) error {
	file, err := os.Open(m.dump.Path(p.region.File()))
	if err != nil {
		return err
	}
	defer file.Close()
	var links []uint64
	if m.back != nil {
		if links, err = m.dump.ReadLinks(p.region); err != nil {
			return err
		}
	}
	adopted := !p.region.Globals && m.gpu.adopt(p.address, file, p.size)
	for done := uint64(0); done < p.size; done += chunkSize {
		err := m.gpu.write(p.address+done, min(chunkSize, p.size-done), func(chunk []byte) error {
			if !adopted {
				if err := readAt(file, chunk, p.offset+done); err != nil {
					return err
				}
			}
			return m.relink(chunk, p.offset+done, links, file)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// relink sets the pointers in a chunk that starts at an offset in file. One may reach over its edge.
func (m *image) relink(chunk []byte, start uint64, links []uint64, file *os.File) error {
	const size = dump.PointerSize
	first, _ := slices.BinarySearch(links, max(start, size-1)-(size-1))
	end, word := start+uint64(len(chunk)), make([]byte, size)
	for _, link := range links[first:] {
		switch {
		case link >= end:
			return nil
		case link >= start && link+size <= end:
			copy(word, chunk[link-start:])
		default:
			if err := readAt(file, word, link); err != nil {
				return err
			}
		}
		address, _ := m.forth.apply(le.Uint64(word))
		le.PutUint64(word, address)
		from := max(link, start)
		copy(chunk[from-start:], word[from-link:])
	}
	return nil
}

func readAt(file *os.File, into []byte, offset uint64) error {
	if _, err := file.ReadAt(into, int64(offset)); err != nil {
		return fmt.Errorf("reading %s: %w", file.Name(), err)
	}
	return nil
}

// each shows a piece's bytes, chunk by chunk. Pointers in them have the captured addresses again,
// so that they can be compared, and replayed in their turn.
func (m *image) each(p *piece, visit func(offset uint64, chunk []byte) error) error {
	const margin = 4 // the part of a pointer that can lie in the next chunk
	for done := uint64(0); done < p.size; done += chunkSize {
		size, before := min(chunkSize, p.size-done), min(done, margin)
		data, err := m.gpu.read(p.address+done-before, before+min(size+margin, p.size-done))
		if err != nil {
			return fmt.Errorf("reading %s back: %w", p.name, err)
		}
		if m.back != nil {
			data = m.back.applyToAll(data, &m.spare)
		}
		if err := visit(done, data[before:][:size]); err != nil {
			return err
		}
	}
	return nil
}
