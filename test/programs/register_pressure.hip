// Kernels that keep more values alive than they have registers, so the compiler uses them all and spills the rest.
#include "check.h"

template <u32 Count> BOTH inline __attribute__((always_inline)) u32 churn(u32 x, u32 rounds) {
  u32 live[Count];
#pragma unroll
  for (u32 k = 0; k < Count; k++) live[k] = x = (x << 3) + (x >> 7) + k;
#pragma nounroll
  for (u32 round = 0; round < rounds + x % 3; round++) {
#pragma unroll
    for (u32 k = 0; k < Count; k++) live[k] += live[(k + Count - 1) % Count] ^ round;
  }
#pragma unroll
  for (u32 k = 0; k < Count; k++) x = (x << 5) + (x ^ live[k]);
  return x;
}

extern "C" __global__ __launch_bounds__(64) void pressure256(u32 *values, u32 rounds) {
  values[globalIndex()] = churn<270>(values[globalIndex()], rounds);
}

// On gfx908 a group of this size cannot launch with one VGPR more.
extern "C" __global__ __launch_bounds__(1024) void pressure64(u32 *values, u32 rounds) {
  values[globalIndex()] = churn<140>(values[globalIndex()], rounds);
}

int main() {
  start();
  auto seeds = noise(2048);
  Buffer<u32> values(seeds);
  pressure256<<<3, 64>>>(values, 4);
  expectEqual("256 VGPRs", values.read(), generate(2048, [&](u32 i) { return i < 192 ? churn<270>(seeds[i], 4) : seeds[i]; }));
  values.write(seeds);
  pressure64<<<2, 1024>>>(values, 2);
  expectEqual("1,024 threads", values.read(), generate(2048, [&](u32 i) { return churn<140>(seeds[i], 2); }));
  return finish();
}
