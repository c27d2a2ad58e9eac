package target

// FromELF returns the id that the e_flags of a code object of the given version stand for.
// Before version 4, code was built for a feature either on or off, never for any.
func FromELF(version int, flags uint32) (ID, error) {
	p, err := ByELFMachine(uint8(flags))
	if err != nil {
		return ID{}, err
	}
	if version < 4 {
		return p.id(onOrOff(flags&0x200 != 0), onOrOff(flags&0x100 != 0)), nil
	}
	settings := [4]Setting{Any, Any, Off, On}
	return p.id(settings[flags>>10&3], settings[flags>>8&3]), nil
}

// FromISANote returns the id that the HSA runtime reads from the instruction set version in a
// version 2 code object's note. There the odd steppings of gfx900 to gfx906 stand for xnack.
func FromISANote(major, minor, stepping int) (ID, error) {
	xnack := major == 8
	switch {
	case major == 9 && minor == 0 && stepping < 8:
		xnack, stepping = stepping&1 != 0, stepping&^1
	case major == 8 && minor == 0 && stepping == 0:
		stepping = 2
	case major == 8 && minor == 0 && stepping == 4:
		stepping = 3
	}
	p, err := ByVersion(major, minor, stepping)
	if err != nil {
		return ID{}, err
	}
	return p.id(Off, onOrOff(xnack)), nil
}

// id drops the features that p does not have.
func (p *Processor) id(sramecc, xnack Setting) ID {
	id := ID{Processor: p}
	if p.HasSRAMECC {
		id.SRAMECC = sramecc
	}
	if p.HasXNACK {
		id.XNACK = xnack
	}
	return id
}

func onOrOff(on bool) Setting {
	if on {
		return On
	}
	return Off
}
