// Grids of one to three dimensions, with groups that do not fill their last wave.
#include "check.h"

BOTH u32 label(dim3 item, dim3 group) {
  return mix(item.x | item.y << 10 | item.z << 20) + mix(group.x | group.y << 10 | group.z << 20) * 3;
}

__global__ void labelItems(u32 *out) {
  u32 group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  u32 item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[group * blockDim.x * blockDim.y * blockDim.z + item] +=
      label(dim3(threadIdx.x, threadIdx.y, threadIdx.z), dim3(blockIdx.x, blockIdx.y, blockIdx.z));
}

// It asks for no work-item id and for only the last of the group ids.
__global__ void lastDimensionOnly(u32 *out) { out[blockIdx.z] = blockIdx.z + 1; }

__global__ void nothing() {}

dim3 unflatten(u32 i, dim3 size) { return dim3(i % size.x, i / size.x % size.y, i / size.x / size.y); }

void checkGrid(const char *name, dim3 grid, dim3 group) {
  u32 items = group.x * group.y * group.z, n = items * grid.x * grid.y * grid.z;
  Buffer<u32> out(n + 64);
  labelItems<<<grid, group>>>(out);
  expectEqual(name, out.read(), generate(n + 64, [&](u32 i) {
    return i < n ? label(unflatten(i % items, group), unflatten(i / items, grid)) : 0;
  }));
}

int main() {
  start();
  checkGrid("one item", 1, 1);
  checkGrid("one past a wave", 3, 65);
  checkGrid("two dimensions", {4, 3}, {17, 5});
  checkGrid("three dimensions", {3, 4, 5}, {7, 5, 3});
  checkGrid("deep", {1, 1, 9}, {1, 2, 50});
  checkGrid("largest groups", {2, 1, 2}, {16, 8, 8});
  checkGrid("many groups", {700, 3}, 3);

  Buffer<u32> out(5);
  lastDimensionOnly<<<dim3(2, 2, 5), 1>>>(out);
  expectEqual("last dimension", out.read(), {1, 2, 3, 4, 5});
  nothing<<<7, 200>>>();
  return finish();
}
