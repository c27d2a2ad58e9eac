// What the runtime offers besides launches: a heap, timed launches, priorities, and a reset.
#include "check.h"

#include <hip/hip_ext.h>

const u32 n = 96;

__global__ void allocate(u32 **blocks) {
  u32 i = globalIndex(), *block = static_cast<u32 *>(malloc((i % 7 + 1) * 16));
  if (block) block[0] = mix(i);
  blocks[i] = block;
}

__global__ void release(u32 **blocks, u32 *out) {
  u32 *block = blocks[n - 1 - globalIndex()];
  out[globalIndex()] = block ? block[0] : 0;
  free(block);
}

void heap() {
  Buffer<u32 *> blocks(n);
  Buffer<u32> out(n);
  allocate<<<1, n>>>(blocks);
  release<<<1, n>>>(blocks, out);
  expectEqual("malloc", out.read(), generate(n, [](u32 i) { return mix(n - 1 - i); }));
}

__global__ void checked(u32 *values, u32 limit) {
  u32 i = globalIndex();
  assert(i < limit);
  if (values[i] == ~0u) __builtin_trap();
  values[i] = mix(values[i] + i);
  __threadfence_system();
}

void launches(const char *name) {
  int lowest, highest;
  hipStream_t urgent;
  hipEvent_t before, after;
  OK(hipDeviceGetStreamPriorityRange(&lowest, &highest));
  OK(hipStreamCreateWithPriority(&urgent, hipStreamDefault, highest));
  OK(hipEventCreate(&before));
  OK(hipEventCreate(&after));
  Buffer<u32> values(n);
  hipExtLaunchKernelGGL(checked, 1, n, 0, urgent, before, after, 0, values.data(), n);
  OK(hipEventSynchronize(after));
  float milliseconds;
  OK(hipEventElapsedTime(&milliseconds, before, after));
  expect("a timed launch takes time", milliseconds > 0 && milliseconds < 600e3);
  OK(hipStreamDestroy(urgent));
  checked<<<1, n, 0, hipStreamPerThread>>>(values, n);
  OK(hipDeviceSynchronize());
  expectEqual(name, values.read(), generate(n, [](u32 i) { return mix(mix(i) + i); }));
}

int main() {
  start();
  launches("launches");
  heap();
  OK(hipDeviceReset());
  launches("after a reset");
  return finish();
}
