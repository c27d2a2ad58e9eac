// The smallest useful kernel. It is the ./app of the manual's examples.
//
//   hipcc --offload-arch=gfx908 -g examples/saxpy.hip -o app
//   wavegraft run --tool blocks -- ./app
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    y[i] = a * x[i] + y[i];
}

void check(hipError_t status) {
  if (status == hipSuccess) return;
  fprintf(stderr, "saxpy: %s\n", hipGetErrorString(status));
  exit(1);
}

int main() {
  const int n = 1000, group = 256, bytes = n * sizeof(float);
  std::vector<float> values(n);
  for (int i = 0; i < n; i++) values[i] = i;

  float *x, *y;
  check(hipMalloc(&x, bytes));
  check(hipMalloc(&y, bytes));
  check(hipMemcpy(x, values.data(), bytes, hipMemcpyHostToDevice));
  check(hipMemcpy(y, values.data(), bytes, hipMemcpyHostToDevice));
  saxpy<<<(n + group - 1) / group, group>>>(n, 2, x, y);
  check(hipGetLastError());
  check(hipMemcpy(values.data(), y, bytes, hipMemcpyDeviceToHost));

  int right = 0;
  for (int i = 0; i < n; i++) right += values[i] == 3 * i;
  printf("%d of %d values are right\n", right, n);
  return right != n;
}
