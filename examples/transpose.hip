// Three ways to transpose a matrix, each mending the flaw of the one before.
//
//   hipcc --offload-arch=gfx908 -g examples/transpose.hip -o transpose
//   wavegraft run --tool blocks --tool memtrace -o out -- ./transpose
//   wavegraft report out --format html -o report.html
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

constexpr int size = 256, side = 64, rows = 4;

// Reads along a row and writes down a column.
__global__ void naive(const float *in, float *out) {
  int x = blockIdx.x * side + threadIdx.x;
#pragma nounroll
  for (int row = threadIdx.y; row < side; row += rows) {
    int y = blockIdx.y * side + row;
    float value = in[y * size + x];
    out[x * size + y] = value;
  }
}

// Turns a tile round in LDS. Without padding, a column of the tile lies in one bank.
template <int padding> __global__ void tiled(const float *in, float *out) {
  __shared__ float tile[side][side + padding];
  int left = blockIdx.x * side, top = blockIdx.y * side, column = threadIdx.x;
#pragma nounroll
  for (int row = threadIdx.y; row < side; row += rows)
    tile[row][column] = in[(top + row) * size + left + column];
  __syncthreads();
#pragma nounroll
  for (int row = threadIdx.y; row < side; row += rows) {
    float value = tile[column][row];
    out[(left + row) * size + top + column] = value;
  }
}

void check(hipError_t status) {
  if (status == hipSuccess) return;
  fprintf(stderr, "transpose: %s\n", hipGetErrorString(status));
  exit(1);
}

int main() {
  const int count = size * size, bytes = count * sizeof(float);
  std::vector<float> values(count), result(count);
  float *in, *out;
  check(hipMalloc(&in, bytes));
  check(hipMalloc(&out, bytes));

  int wrong = 0, next = 0;
  for (auto kernel : {naive, tiled<0>, tiled<1>}) {
    for (float &value : values) value = next++;
    check(hipMemcpy(in, values.data(), bytes, hipMemcpyHostToDevice));
    kernel<<<dim3(size / side, size / side), dim3(side, rows)>>>(in, out);
    check(hipGetLastError());
    check(hipMemcpy(result.data(), out, bytes, hipMemcpyDeviceToHost));
    for (int i = 0; i < count; i++) wrong += result[i] != values[i % size * size + i / size];
  }
  printf("%d values are wrong\n", wrong);
  return wrong != 0;
}
