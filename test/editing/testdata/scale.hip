// Prints what a kernel makes of a constant table and of a variable that the host sets.
#include <hip/hip_runtime.h>

#include <cstdio>

__constant__ int table[4] = {10, 20, 30, 40};
__device__ int factor;

__device__ __noinline__ int scaled(int x) { return x * factor; }
__global__ void scale(int *out) { out[threadIdx.x] = scaled(table[threadIdx.x]); }
__global__ void scale_twice(int *out) { out[threadIdx.x] = scaled(scaled(table[threadIdx.x])); }

int main() {
  int *out, three = 3;
  if (hipHostMalloc(&out, 4 * sizeof(int)) || hipMemcpyToSymbol(factor, &three, sizeof three)) return 1;
  scale<<<1, 4>>>(out);
  if (hipDeviceSynchronize()) return 1;
  std::printf("%d %d %d %d\n", out[0], out[1], out[2], out[3]);
}
