// Functions that are as hard on their caller as compiled code can be.
#include <wavegraft.h>

WAVEGRAFT_PER_WAVE(unsigned, calls) = {100};

// It changes every register that a function may, within the 64 VGPRs of a large workgroup.
WAVEGRAFT_FUNCTION(void, scramble) {
  *calls += 1;
#define V(n) asm volatile("v_mov_b32 v" #n ", -1" ::: "v" #n);
#define S(n) asm volatile("s_mov_b32 s" #n ", -1" ::: "s" #n);
  V(0) V(1) V(2) V(3) V(4) V(5) V(6) V(7) V(15) V(16) V(31) V(39) V(40) V(48)
  S(4) S(5) S(6) S(7) S(8) S(9) S(12) S(15) S(16) S(29) S(36) S(40) S(41) S(95)
  asm volatile("s_mov_b64 vcc, -1\ns_mov_b32 m0, -1\ns_cmp_eq_u32 0, 0" ::: "vcc", "scc");
}

__device__ __attribute__((noinline)) unsigned sum(volatile unsigned *values, unsigned n) {
  return n ? values[n - 1] + sum(values, n - 1) * values[0] : 0;
}

// It has a stack, hands a pointer to it on, and recurses.
WAVEGRAFT_FUNCTION(void, climb, unsigned n) {
  volatile unsigned values[5];
  for (unsigned i = 0; i < 5; i++) values[(i + n) % 5] = 1;
  *calls += sum(values, 3) - 2;
}

WAVEGRAFT_PROBE(kernel_exit, total) { wavegraft::send(0, *calls - 100); }
