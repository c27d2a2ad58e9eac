// Lanes reading each other. Exchanges stay within 32 lanes, so both wave sizes give one answer.
#include "check.h"

const u32 n = 256;

__global__ void shuffle(const u32 *in, u32 *out) {
  u32 i = globalIndex(), x = in[i];
  out[i] = __shfl(x, x % 32, 32);
  out[n + i] = __shfl_up(x, 3, 16);
  out[2 * n + i] = __shfl_down(x, 5, 32);
  out[3 * n + i] = __shfl_xor(static_cast<double>(x), 9, 32);
  u32 sum = x;
  for (u32 distance = 1; distance < 32; distance *= 2) {
    u32 lower = __shfl_up(sum, distance, 32);
    if (i % 32 >= distance) sum += lower;
  }
  out[4 * n + i] = sum;
}

__global__ void vote(const u32 *in, u32 *out) {
  u32 i = globalIndex(), x = in[i], half = threadIdx.x % warpSize & 32;
  out[i] = __ballot(x & 1) >> half;
  out[n + i] = x & 2 ? __ballot(x & 4) >> half : 0;
  out[2 * n + i] = __any(i % 64 == 5 || i % 64 == 37) + 2 * __all(i < 128) + 4 * (__lane_id() == threadIdx.x % warpSize);
  out[3 * n + i] = static_cast<u32>(__builtin_amdgcn_readfirstlane(i)) == i - threadIdx.x % warpSize;
}

enum { QuadReverse = 0x1b, RowShiftRight = 0x110, RowRotateRight = 0x120, RowMirror = 0x140 };

__global__ void permute(const u32 *in, u32 *out) {
  u32 i = globalIndex();
  int x = in[i];
  out[i] = __builtin_amdgcn_update_dpp(0, x, QuadReverse, 15, 15, false);
  out[n + i] = x + __builtin_amdgcn_update_dpp(0, x, RowShiftRight + 2, 15, 15, true);
  out[2 * n + i] = __builtin_amdgcn_update_dpp(7, x, RowRotateRight + 5, 15, 0b0101, false);
  out[3 * n + i] = __builtin_amdgcn_update_dpp(0, x, RowMirror, 15, 15, false);
  out[4 * n + i] = __builtin_amdgcn_ds_swizzle(x, 0x1f | 21 << 10);
  out[5 * n + i] = __builtin_amdgcn_ds_permute(4 * (__lane_id() ^ 6), x);
}

template <class F> void expectRows(const char *name, void (*kernel)(const u32 *, u32 *), u32 rows, F want) {
  Buffer<u32> in(noise(n)), out(rows * n);
  kernel<<<2, n / 2>>>(in, out);
  expectEqual(name, out.read(), generate(rows * n, [&](u32 i) -> u32 { return want(i / n, i % n); }));
}

int main() {
  start();
  auto x = noise(n);
  expectRows("shuffle", shuffle, 5, [&](u32 row, u32 i) {
    u32 sum = 0;
    for (u32 j = i & ~31; j <= i; j++) sum += x[j];
    u32 rows[] = {x[(i & ~31) + x[i] % 32], x[i % 16 < 3 ? i : i - 3], x[i % 32 < 27 ? i + 5 : i], x[i ^ 9], sum};
    return rows[row];
  });
  expectRows("vote", vote, 4, [&](u32 row, u32 i) {
    auto ballot = [&](u32 bits) {
      u32 mask = 0;
      for (u32 lane = 0; lane < 32; lane++) mask |= static_cast<u32>((x[(i & ~31) + lane] & bits) == bits) << lane;
      return mask;
    };
    u32 rows[] = {ballot(1), x[i] & 2 ? ballot(6) : 0, i < 128 ? 7u : 5u, 1};
    return rows[row];
  });
  expectRows("permute", permute, 6, [&](u32 row, u32 i) {
    u32 rows[] = {x[i ^ 3], x[i] + (i % 16 < 2 ? 0 : x[i - 2]), i & 4 ? 7 : x[(i & ~15) + (i + 11) % 16],
                  x[i ^ 15], x[i ^ 21], x[i ^ 6]};
    return rows[row];
  });
  return finish();
}
