// Flips one bit in one result, to see whether the program notices. A probe that returns a register writes it.
//
//   wavegraft run --tool examples/probes/inject_fault.hip -- ./app
#include <wavegraft.h>

__device__ unsigned injected; // one for all waves and kernels

WAVEGRAFT_PROBE_RETURNING(wavegraft::result<>, after("v_(add|mul|mac|fmac|fma)_f32"), flip,
                          wavegraft::result<> bits, wavegraft::location where) {
  if (wavegraft::wave_id() != 3 || wavegraft::lane_id() != 5 || atomicExch(&injected, 1)) return bits;
  wavegraft::printf("%s: flipping the sign of %g\n", where, __uint_as_float(bits));
  return {bits ^ 0x80000000};
}
