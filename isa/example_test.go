package isa_test

import (
	"fmt"
	"log"

	"github.com/wavegraft/wavegraft/isa"
	"github.com/wavegraft/wavegraft/target"
)

func instructionsOf(name string) *isa.Set {
	processor, err := target.Lookup(name)
	if err != nil {
		log.Fatal(err)
	}
	set, err := isa.For(processor, processor.Lanes)
	if err != nil {
		log.Fatal(err)
	}
	return set
}

func ExampleSet_Decode() {
	set := instructionsOf("gfx908")
	code := []byte{0x00, 0x80, 0x50, 0xdc, 0x02, 0x00, 0x7f, 0x01, 0x00, 0x00, 0x81, 0xbf}
	for len(code) > 0 {
		in, err := set.Decode(code)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(in, "| loads:", in.Is(isa.Load))
		code = code[in.Size():]
	}
	// Output:
	// global_load_dword v1, v[2:3], off | loads: true
	// s_endpgm | loads: false
}

// One call serves every generation, however it spells the operation.
func ExampleSet_Build() {
	for _, name := range []string{"gfx908", "gfx1201"} {
		in, err := instructionsOf(name).Build(isa.GlobalLoadDword,
			isa.VDst.Is(isa.V(1, 1).Operand()), isa.VAddr.Is(isa.V(2, 2).Operand()), isa.Offset.Is(-4))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(in.Size(), "bytes:", in)
	}
	// Output:
	// 8 bytes: global_load_dword v1, v[2:3], off offset:-4
	// 12 bytes: global_load_b32 v1, v[2:3], off offset:-4
}

func ExampleInst_Accesses() {
	in, err := instructionsOf("gfx1030").Decode([]byte{0x01, 0x05, 0x00, 0x02})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(in)
	for _, a := range in.Accesses(nil) {
		fmt.Println(a.Role, a.Reg, a.Read, a.Write)
	}
	// Output:
	// v_cndmask_b32_e32 v0, v1, v2, vcc_lo
	// vdst v0 false true
	// src0 v1 true false
	// src1 v2 true false
	// src2 vcc_lo true false
	// implicit exec_lo true false
}

func ExampleSet_Wait() {
	stores := isa.NoWaits
	stores.Store = 0
	for _, name := range []string{"gfx942", "gfx1100", "gfx1201"} {
		fmt.Println(instructionsOf(name).Wait(stores))
	}
	// Output:
	// [s_waitcnt vmcnt(0)]
	// [s_waitcnt_vscnt null, 0x0]
	// [s_wait_storecnt 0x0]
}
