// Cooperative groups: tiles of a group, a barrier that counts, and a barrier across a whole grid.
#include "check.h"

#include <hip/hip_cooperative_groups.h>

namespace cg = cooperative_groups;

const u32 n = 256, rounds = 3;

__global__ void sumTiles(u32 *values) {
  auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  u32 sum = values[globalIndex()];
  for (u32 distance = 8; distance > 0; distance /= 2) sum += tile.shfl_xor(sum, distance);
  values[globalIndex()] = sum + tile.thread_rank() + __syncthreads_count(threadIdx.x % 3 == 0);
}

__global__ void rotateAcrossGrid(u32 *values) {
  cg::grid_group grid = cg::this_grid();
  u32 i = grid.thread_rank();
  for (u32 round = 0; round < rounds; round++) {
    u32 x = values[(i + 100) % n];
    grid.sync();
    values[i] = mix(x);
    grid.sync();
  }
}

int main() {
  start();
  auto seeds = noise(n);
  Buffer<u32> values(seeds);
  sumTiles<<<2, n / 2>>>(values);
  expectEqual("tiles", values.read(), generate(n, [&](u32 i) {
    u32 sum = i % 16 + (n / 2 + 2) / 3;
    for (u32 k = 0; k < 16; k++) sum += seeds[(i & ~15) + k];
    return sum;
  }));

  values.write(seeds);
  u32 *address = values;
  void *arguments[] = {&address};
  OK(hipLaunchCooperativeKernel(reinterpret_cast<void *>(rotateAcrossGrid), 4, n / 4, arguments, 0, nullptr));
  OK(hipDeviceSynchronize());
  expectEqual("grid barrier", values.read(), generate(n, [&](u32 i) { return mix(mix(mix(seeds[(i + 100 * rounds) % n]))); }));
  return finish();
}
