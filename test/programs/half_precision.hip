// 16-bit floating-point and integer operations, single and packed.
#include "check.h"

#pragma clang fp contract(off)

using Half2 = _Float16 __attribute__((ext_vector_type(2)));
using Short2 = u16 __attribute__((ext_vector_type(2)));

// The CPU works in doubles, which hold a sum or product of halves exactly, and rounds with this.
double toHalf(double x) {
  int exponent;
  frexp(x, &exponent);
  int last = (exponent < -13 ? -13 : exponent) - 11;
  double rounded = ldexp(nearbyint(ldexp(x, -last)), last);
  return fabs(rounded) > 65504 ? copysign(INFINITY, x) : rounded;
}

const u32 results = 12;

__global__ void halves(const float *in, float *out) {
  u32 i = globalIndex();
  _Float16 a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
  Half2 sum = Half2{a, b} + Half2{c, a}, product = Half2{a, b} * Half2{c, -c};
  _Float16 fused = __builtin_fmaf16(a, b, c), larger = __builtin_fmaxf16(a, b), whole = __builtin_floorf16(a);
  _Float16 converted = static_cast<short>(i * 37);
  _Float16 row[results] = {a, a - b, a * b, fused, larger, whole, sum.x, sum.y, product.x, product.y, converted, a < b ? c : -c};
  for (u32 k = 0; k < results; k++) out[i * results + k] = row[k];
}

// Halves stay packed in memory, and are widened inside the multiplication.
__global__ void mixedDot(const Half2 *a, const Half2 *b, float *out, u32 length) {
  float sum = 0;
  for (u32 k = 0; k < length; k++) {
    Half2 x = a[globalIndex() * length + k], y = b[k];
    sum = fmaf(x.y, y.y, fmaf(x.x, y.x, sum));
  }
  out[globalIndex()] = sum;
}

__global__ void narrow(const float *in, _Float16 *out) { out[globalIndex()] = in[globalIndex()]; }

BOTH u32 packedShorts(u32 x) {
  Short2 a = __builtin_bit_cast(Short2, x), b = __builtin_bit_cast(Short2, mix(x));
  Short2 c = (a * b + a.yx) >> (b & 7);
  return __builtin_bit_cast(u32, __builtin_elementwise_max(c - b, a << 3));
}

int main() {
  start();
  const u32 n = 256;
  auto inputs = generate(3 * n, [](u32 i) { return ldexpf(unit(i + 1) - 0.5f, static_cast<int>(mix(~i) % 32) - 16); });
  Buffer<float> in(inputs), out(n * results);
  halves<<<2, 128>>>(in, out);
  vector<double> want;
  for (u32 i = 0; i < n; i++) {
    double a = toHalf(inputs[3 * i]), b = toHalf(inputs[3 * i + 1]), c = toHalf(inputs[3 * i + 2]);
    for (double exact : {a, a - b, a * b, fma(a, b, c), fmax(a, b), floor(a), a + c, b + a, a * c, b * -c, i * 37.0,
                         a < b ? c : -c})
      want.push_back(toHalf(exact));
  }
  expectClose("f16", out.read(), want, 0);

  // The sums are exact, because a compiler may use a dot-product instruction, which rounds less often.
  inputs = generate(3 * n, [](u32 i) { return mix(i) % 1000 / 8.0f - 50; });
  in.write(inputs);
  Buffer<u16> packed(3 * n);
  Buffer<float> dots(64);
  narrow<<<3, 256>>>(in, reinterpret_cast<_Float16 *>(packed.data()));
  auto *pairs = reinterpret_cast<Half2 *>(packed.data());
  mixedDot<<<1, 64>>>(pairs, pairs + 64 * 5, dots, 5);
  expectEqual("mixed precision", dots.read(), generate(64, [&](u32 i) {
    float sum = 0;
    for (u32 k = 0; k < 10; k++) sum = fmaf(inputs[10 * i + k], inputs[640 + k], sum);
    return sum;
  }));

  expectSame<packedShorts>("packed u16", noise(n));
  return finish();
}
