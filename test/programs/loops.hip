// Loops whose lanes leave at different times.
#include "check.h"

BOTH u32 collatzSteps(u32 seed) {
  u32 steps = 0;
  for (u32 x = seed % 1000 + 1; x != 1; steps++) x = x & 1 ? 3 * x + 1 : x / 2; // hottest: collatzSteps
  return steps;
}

BOTH u32 greatestCommonDivisor(u32 seed) {
  u32 a = seed % 30030 + 1, b = mix(seed) % 30030;
  while (b != 0) {
    u32 rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

BOTH u32 breakAndContinue(u32 seed) {
  u32 sum = 0;
  for (u32 i = 0; i < (seed & 7) + 2; i++) {
    if (seed >> i & 16) continue;
    for (u32 j = i; j < 12; j++) {
      u32 x = mix(seed + 16 * i + j);
      if (x % 11 == 0) break;
      if (x % 97 == 0) return sum ^ x;
      sum += x >> j;
    }
  }
  return sum;
}

// The loop has two entries, so it has no header.
BOTH u32 irreducible(u32 x) {
  u32 left = (x >> 8 & 15) + 1;
  if (x & 1) goto second;
first:
  x = x * 5 + 3;
  if (--left == 0) return x;
second:
  x ^= x >> 7;
  if (x & 4 || left > 9) goto first;
  return x + left;
}

// Every lane takes the same path, which the compiler turns into scalar branches.
__global__ void uniformLoop(u32 *values, u32 rounds) {
  u32 x = values[globalIndex()];
  for (u32 round = 0; round < rounds + blockIdx.x; round++) x = round % 3 ? mix(x) : x + round;
  values[globalIndex()] = x;
}

__global__ void gridStride(const float *x, float *y, float a, u32 n) {
  for (u32 i = globalIndex(); i < n; i += gridDim.x * blockDim.x) y[i] = fmaf(a, x[i], y[i]); // hottest: gridStride
}

int main() {
  start();
  auto seeds = noise(1000);
  expectSame<collatzSteps>("collatz", seeds);
  expectSame<greatestCommonDivisor>("gcd", seeds);
  expectSame<breakAndContinue>("break and continue", seeds);
  expectSame<irreducible>("irreducible", seeds);

  for (u32 rounds : {0, 1, 37}) {
    Buffer<u32> values(seeds);
    uniformLoop<<<10, 100>>>(values, rounds);
    expectEqual("uniform", values.read(), generate(seeds.size(), [&](u32 i) {
      u32 x = seeds[i];
      for (u32 round = 0; round < rounds + i / 100; round++) x = round % 3 ? mix(x) : x + round;
      return x;
    }));
  }

  const u32 n = 10007;
  Buffer<float> x(generate(n, unit)), y(vector<float>(n, 0.25f));
  gridStride<<<3, 192>>>(x, y, 1.5f, n);
  expectEqual("grid stride", y.read(), generate(n, [](u32 i) { return fmaf(1.5f, unit(i), 0.25f); }));
  return finish();
}
