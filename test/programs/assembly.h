// For programs that hold inline assembly.
#pragma once

// gfx12 needs waits around scalar registers that a vector instruction has read, until enough of these have passed.
#ifdef __GFX12__
#define FORGET_SCALAR_READS ".rept 8\n ds_nop\n .endr\n"
#else
#define FORGET_SCALAR_READS ""
#endif
