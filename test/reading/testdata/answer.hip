#include <hip/hip_runtime.h>

#include <cstdio>

extern "C" __global__ void answer(int *out) { *out = -*out; }

int main() {
  int *value;
  if (hipHostMalloc(&value, sizeof *value) != hipSuccess) return 1;
  *value = 2;
  answer<<<1, 1>>>(value);
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  printf("%d\n", *value);
}
