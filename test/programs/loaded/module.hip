// The code object that module.hip loads.
#include <hip/hip_runtime.h>

__device__ unsigned factor = 3;

extern "C" __global__ void power(unsigned *values) {
  unsigned i = blockIdx.x * 64 + threadIdx.x;
  for (unsigned k = 0; k < i % 5; k++) values[i] *= factor;
}

extern "C" __global__ void offset(unsigned *values, unsigned amount) { values[blockIdx.x * 64 + threadIdx.x] += amount; }
