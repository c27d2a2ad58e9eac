// Arrays that each lane indexes for itself, in registers or in scratch, and pointers that may lead anywhere.
#include "check.h"

BOTH u32 insertionSort(u32 x) {
  u32 a[24];
  for (int i = 0; i < 24; i++) {
    u32 next = mix(x + i);
    int j = i;
    for (; j > 0 && a[j - 1] > next; j--) a[j] = a[j - 1];
    a[j] = next;
  }
  return a[x % 24] - a[0];
}

// Small enough to stay in registers, which are then indexed.
BOTH u32 smallArray(u32 x) {
  u32 a[12] = {};
  for (u32 i = 0; i < (x & 15) + 1; i++) a[mix(x + i) % 12] += x >> i;
  return a[x % 12] + a[3];
}

BOTH u32 narrowElements(u32 x) {
  signed char bytes[101];
  short halves[67];
  for (u32 i = 0; i < 101; i++) bytes[i] = mix(x + i);
  for (u32 i = 0; i < 67; i++) halves[i] = bytes[(i + x) % 101] * 201;
  return bytes[x % 101] + halves[x % 67] + static_cast<u16>(halves[(x >> 9) % 67]);
}

// Offsets past 4 KiB do not fit in an instruction.
BOTH u64 largeArray(u32 x) {
  volatile u64 a[1100];
  for (u32 i = x % 50; i < 1100; i += 50) a[i] = static_cast<u64>(x) * i;
  a[1099] = 5;
  return a[x % 50 + 50 * (x % 21)] + a[1099];
}

__device__ NOINLINE void bump(u32 *anywhere, u32 x) { *anywhere = *anywhere * 3 + x; }

__global__ void genericPointers(u32 *values) {
  __shared__ u32 shared[128];
  u32 i = globalIndex(), x = values[i], own[4] = {1, 2, 3, 4};
  shared[threadIdx.x] = 7;
  bump(x % 3 == 0 ? &own[x >> 30] : x % 3 == 1 ? &shared[threadIdx.x] : &values[i], x);
  values[i] += own[x >> 30] + 5 * shared[threadIdx.x];
}

int main() {
  start();
  auto seeds = noise(384);
  expectSame<smallArray>("small", seeds);
  expectSame<insertionSort>("sort", seeds);
  expectSame<narrowElements>("narrow", seeds);
  expectSame<largeArray>("large", seeds);

  Buffer<u32> values(seeds);
  genericPointers<<<3, 128>>>(values);
  expectEqual("generic pointers", values.read(), generate(seeds.size(), [&](u32 i) {
    u32 x = seeds[i], cells[3] = {(x >> 30) + 1, 7, x};
    cells[x % 3] = cells[x % 3] * 3 + x;
    return cells[0] + 5 * cells[1] + cells[2];
  }));
  return finish();
}
