package isa

// image says how wide the operands of an image instruction are, which its fields decide.
type image struct {
	data      [2][2][16]uint8 // dwords by d16, tfe and dmask
	addresses [2][8]uint8     // dwords by a16 and dim
}

func (in *Inst) imageCount(p *part) uint16 {
	image := in.entry.image
	if p.kind == asImageData {
		return uint16(image.data[in.field(D16)][in.field(TFE)][in.field(DMask)])
	}
	return uint16(image.addresses[in.field(A16)][in.field(Dim)])
}
