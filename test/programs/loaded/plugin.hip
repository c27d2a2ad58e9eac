// The shared library that plugin.hip opens.
#include <hip/hip_runtime.h>

// The program has a different kernel of this name.
static __global__ void transform(unsigned *values) {
  unsigned &x = values[threadIdx.x];
  while (x % 7 != 0) x /= 2;
}

extern "C" void launchTransform(unsigned *values, unsigned n) { transform<<<1, n>>>(values); }
