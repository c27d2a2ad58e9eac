//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// func Enter(entry Entry, scalars *Scalars, frame *Frame) int
TEXT ·Enter(SB), NOSPLIT, $8-32
	MOVQ  entry+0(FP), AX
	MOVQ  scalars+8(FP), DI
	MOVQ  frame+16(FP), R8
	MOVQ  Frame_Vectors(R8), SI
	ADDQ  $const_vectorsBias, SI
	KMOVW (4*const_execIndex+0)(DI), K1
	KMOVW (4*const_execIndex+2)(DI), K2
	KMOVW (4*const_execIndex+4)(DI), K3
	KMOVW (4*const_execIndex+6)(DI), K4
	CALL  AX
	VZEROUPPER
	MOVQ  AX, ret+24(FP)
	RET
