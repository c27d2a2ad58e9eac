// Matrix and dot-product instructions, with each lane's share of the matrices as AMD documents it.
#include "check.h"

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

const u32 side = 16, depth = 64;

// One wave multiplies a, of 16 rows, by b, of 16 columns. Both keep their long side together.
__global__ __launch_bounds__(64) void multiply(const float *a, const float *b, float *c, u32 length) {
  u32 lane = threadIdx.x, line = lane % side, part = lane / side;
  a += line * length;
  b += line * length;
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
  Vector<float, 4> sum = 0;
  for (u32 k = 0; k < length / 2; k += 4) sum = __builtin_amdgcn_mfma_f32_16x16x4f32(a[k + part], b[k + part], sum, 0, 0, 0);
  for (u32 k = length / 2; k < length; k += 16) {
    Vector<_Float16, 4> x, y;
    for (u32 i = 0; i < 4; i++) x[i] = a[k + 4 * part + i], y[i] = b[k + 4 * part + i];
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, sum, 0, 0, 0);
  }
  for (u32 i = 0; i < 4; i++) c[(4 * part + i) * side + line] = sum[i];
#elif defined(__GFX11__)
  Vector<float, 8> sum = 0;
  for (u32 k = 0; k < length; k += 16) {
    Vector<_Float16, 16> x, y;
    for (u32 i = 0; i < 16; i++) x[i] = a[k + i], y[i] = b[k + i];
    sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, sum);
  }
  for (u32 i = 0; i < 8; i++) c[(2 * i + part) * side + line] = sum[i];
#elif defined(__GFX12__)
  Vector<float, 8> sum = 0;
  for (u32 k = 0; k < length; k += 16) {
    Vector<_Float16, 8> x, y;
    for (u32 i = 0; i < 8; i++) x[i] = a[k + 8 * part + i], y[i] = b[k + 8 * part + i];
    sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, sum);
  }
  for (u32 i = 0; i < 8; i++) c[(8 * part + i) * side + line] = sum[i];
#else
  for (u32 row = part; row < side; row += 2) {
    const float *left = a - line * length + row * length;
    float sum = 0;
    for (u32 k = 0; k < length; k += 2) {
      Vector<_Float16, 2> x, y;
      for (u32 i = 0; i < 2; i++) x[i] = left[k + i], y[i] = b[k + i];
      sum = __builtin_amdgcn_fdot2(x, y, sum, false);
    }
    c[row * side + line] = sum;
  }
#endif
}

__global__ void dots(u32 *values) {
  u32 x = values[globalIndex()];
  values[globalIndex()] = __builtin_amdgcn_udot8(x, ~x, __builtin_amdgcn_udot4(x, mix(x), 5, false), false);
}

int main() {
  start();
  int lanes;
  OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  auto a = generate(side * depth, [](u32 i) { return mix(i) % 16 - 7.5f; });
  auto b = generate(side * depth, [](u32 i) { return mix(~i) % 8 + 1.0f; });
  Buffer<float> left(a), right(b), product(side * side);
  multiply<<<1, lanes>>>(left, right, product, depth);
  expectClose("product", product.read(), generate(side * side, [&](u32 i) {
    float sum = 0;
    for (u32 k = 0; k < depth; k++) sum += a[i / side * depth + k] * b[i % side * depth + k];
    return sum;
  }), 0);

  auto seeds = noise(128);
  Buffer<u32> values(seeds);
  dots<<<1, 128>>>(values);
  expectEqual("dot products", values.read(), generate(128, [&](u32 i) {
    u32 x = seeds[i], sum = 5;
    for (u32 bit = 0; bit < 32; bit += 8) sum += (x >> bit & 255) * (mix(x) >> bit & 255);
    for (u32 bit = 0; bit < 32; bit += 4) sum += (x >> bit & 15) * (~x >> bit & 15);
    return sum;
  }));
  return finish();
}
