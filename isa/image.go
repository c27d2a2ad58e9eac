package isa

import "math/bits"

// image helps to find the widths of an image instruction's operands, which follow from its fields.
type image struct {
	addresses [2][8]uint8 // dwords, by a16 and dim
	slots     uint8       // registers that the encoding can name for them; the last takes the rest
	unstated  uint8       // further dwords that the descriptor may call for, where there is no dim
	gathers   bool        // the data has four channels whatever dmask says
}

func (in *Inst) imageAddresses() int {
	return int(in.entry.image.addresses[in.field(A16)][in.field(Dim)])
}

// imageCount returns an operand's dwords, or 0 for an address that is not used.
func (in *Inst) imageCount(p *part) uint16 {
	image := in.entry.image
	if p.kind == asImageAddress {
		slot := 0
		if p.role != VAddr {
			slot = int(p.role-VAddr1) + 1
		}
		rest := max(in.imageAddresses()-slot, 0)
		if slot < int(image.slots)-1 {
			rest = min(rest, 1)
		}
		return uint16(rest)
	}
	channels := max(bits.OnesCount(uint(in.field(DMask))), 1)
	if image.gathers {
		channels = 4
	}
	if in.field(D16) != 0 && !in.entry.set.variant.unpackedD16 {
		channels = (channels + 1) / 2
	}
	return uint16(channels + int(in.field(TFE)))
}

// appendUnstated adds the address registers that may be read besides those in the text.
func (in *Inst) appendUnstated(buf []Access) []Access {
	address := in.Operand(VAddr).Reg
	first := int(address.Index + address.Count)
	if count := min(int(in.entry.image.unstated), numVGPRs-first); count > 0 {
		return append(buf, Access{Reg: V(first, count), Read: true})
	}
	return buf
}
