package flow

import (
	"encoding/binary"
	"fmt"

	"github.com/wavegraft/wavegraft/isa"
)

// decoder remembers the latest instructions, since compiled code says the same again and again.
type decoder struct {
	set   *isa.Set
	known [1 << knownBits]known
}

const knownBits = 11

// known is an instruction of one or two words, under its key.
type known struct {
	key  uint64
	inst isa.Inst
}

func (d *decoder) use(set *isa.Set) {
	if d.set != nil && d.set != set {
		clear(d.known[:])
	}
	d.set = set
}

// decode reads the instruction at the start of code into inst.
func (d *decoder) decode(code []byte, inst *isa.Inst) (err error) {
	if len(code) < 8 {
		return d.read(code, inst)
	}
	// On every generation the encodings of two words or more start with two set bits.
	key, size := binary.LittleEndian.Uint64(code), 8
	if uint32(key)>>30 != 3 {
		key, size = uint64(uint32(key)), 4
	}
	slot := &d.known[key*0x9e3779b97f4a7c15>>(64-knownBits)]
	if slot.key == key && slot.inst.Size() == size {
		*inst = slot.inst
		return nil
	}
	if err = d.read(code, inst); err == nil && inst.Size() == size && inst.Op() != isa.VMfmaLdScaleB32 { // which may be a prefix
		slot.key, slot.inst = key, *inst
	}
	return err
}

func (d *decoder) read(code []byte, inst *isa.Inst) (err error) {
	if len(code) == 0 {
		return ErrNoCode
	}
	if *inst, err = d.set.Decode(code); err == nil && unsupported(inst.Op()) {
		err = fmt.Errorf("%s: %w", inst.Mnemonic(), ErrUnsupported)
	}
	return err
}
