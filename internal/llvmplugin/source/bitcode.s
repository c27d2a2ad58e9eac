	.section .rodata
	.hidden TraceBitcode, TraceBitcodeEnd
	.globl TraceBitcode, TraceBitcodeEnd
	.balign 4
TraceBitcode:
	.incbin "trace.bc"
TraceBitcodeEnd:
	.section .note.GNU-stack, "", %progbits
