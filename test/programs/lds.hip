// Static and dynamic LDS, and the barriers that go with them.
#include "check.h"

#include <algorithm>

const u32 tile = 16;

__global__ void multiply(const float *a, const float *b, float *c, u32 n) {
  __shared__ float left[tile][tile], right[tile][tile];
  u32 x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
  float sum = 0;
  for (u32 first = 0; first < n; first += tile) {
    left[y][x] = a[row * n + first + x];
    right[y][x] = b[(first + y) * n + column];
    __syncthreads();
    for (u32 k = 0; k < tile; k++) sum = fmaf(left[y][k], right[k][x], sum);
    __syncthreads();
  }
  c[row * n + column] = sum;
}

extern __shared__ u32 dynamic[];

__global__ void bitonicSort(u32 *values) {
  u32 i = threadIdx.x;
  dynamic[i] = values[globalIndex()];
  for (u32 run = 2; run <= blockDim.x; run *= 2)
    for (u32 distance = run / 2; distance > 0; distance /= 2) {
      __syncthreads();
      u32 j = i ^ distance;
      if (j < i) continue;
      u32 mine = dynamic[i], other = dynamic[j];
      if ((mine > other) == ((i & run) == 0)) dynamic[i] = other, dynamic[j] = mine;
    }
  __syncthreads();
  values[globalIndex()] = dynamic[i];
}

// The dynamic part lies after the static one.
__global__ void reverse(u32 *values, u32 n) {
  __shared__ u8 offsets[256];
  offsets[threadIdx.x] = threadIdx.x * 7;
  for (u32 i = threadIdx.x; i < n; i += blockDim.x) dynamic[i] = values[i];
  __syncthreads();
  for (u32 i = threadIdx.x; i < n; i += blockDim.x) values[i] = dynamic[n - 1 - i] + offsets[255 - i % 256];
}

__global__ void wideAndNarrow(u32 *values) {
  __shared__ uint4 quads[128];
  __shared__ double doubles[128];
  __shared__ short shorts[128];
  u32 i = threadIdx.x, x = values[i];
  quads[i] = make_uint4(x, x + 1, x * 2, ~x);
  doubles[i] = x;
  shorts[i] = x;
  __syncthreads();
  uint4 q = quads[i ^ 77];
  values[i] = (q.x ^ q.y) + (q.z ^ q.w) + static_cast<u32>(doubles[127 - i] / 2) + shorts[(i + 64) % 128];
}

int main() {
  start();
  const u32 n = 64;
  auto a = generate(n * n, unit), b = generate(n * n, [](u32 i) { return unit(~i) - 0.5f; });
  Buffer<float> left(a), right(b), product(n * n);
  multiply<<<dim3(n / tile, n / tile), dim3(tile, tile)>>>(left, right, product, n);
  expectEqual("tiled product", product.read(), generate(n * n, [&](u32 i) {
    float sum = 0;
    for (u32 k = 0; k < n; k++) sum = fmaf(a[i / n * n + k], b[k * n + i % n], sum);
    return sum;
  }));

  for (u32 size : {32, 256, 1024}) {
    auto want = noise(2 * size);
    Buffer<u32> values(want);
    bitonicSort<<<2, size, size * sizeof(u32)>>>(values);
    std::sort(want.begin(), want.begin() + size);
    std::sort(want.begin() + size, want.end());
    expectEqual("bitonic sort", values.read(), want);
  }

  // The second size leaves no byte of the 64 KiB free.
  for (u32 size : {1000, (65536 - 256) / 4}) {
    auto seeds = noise(size);
    Buffer<u32> values(seeds);
    reverse<<<1, 256, size * sizeof(u32)>>>(values, size);
    expectEqual("reverse", values.read(),
                generate(size, [&](u32 i) { return seeds[size - 1 - i] + static_cast<u8>((255 - i % 256) * 7); }));
  }

  auto seeds = noise(128);
  Buffer<u32> values(seeds);
  wideAndNarrow<<<1, 128>>>(values);
  expectEqual("widths", values.read(), generate(128, [&](u32 i) {
    u32 x = seeds[i ^ 77];
    return (x ^ (x + 1)) + (x * 2 ^ ~x) + seeds[127 - i] / 2 + static_cast<short>(seeds[(i + 64) % 128]);
  }));
  return finish();
}
