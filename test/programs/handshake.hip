// Kernels that only finish if something else runs at the same time: the host, or the same kernel on another stream.
#include "check.h"

#include <unistd.h>

const u32 rounds = 8;

BOTH u32 load(u32 *flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }
BOTH void store(u32 *flag, u32 value) { __atomic_store_n(flag, value, __ATOMIC_RELEASE); }

struct Table {
  u32 turn, ball;
};

__global__ void rally(Table *table, u32 side) {
  for (u32 turn = side; turn < 2 * rounds; turn += 2) {
    while (load(&table->turn) != turn) __builtin_amdgcn_s_sleep(8);
    table->ball = mix(table->ball + turn);
    store(&table->turn, turn + 1);
  }
}

int main() {
  start();
  u32 want = 0;
  for (u32 turn = 0; turn < 2 * rounds; turn++) want = mix(want + turn);
  Table *table;
  OK(hipHostMalloc(&table, sizeof *table, hipHostMallocCoherent));
  hipStream_t streams[2];
  for (auto &stream : streams) OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));

  *table = {};
  rally<<<1, 1, 0, streams[0]>>>(table, 0);
  OK(hipGetLastError());
  for (u32 turn = 1; turn < 2 * rounds; turn += 2) {
    while (load(&table->turn) != turn) usleep(100);
    table->ball = mix(table->ball + turn);
    store(&table->turn, turn + 1);
  }
  OK(hipDeviceSynchronize());
  expectEqual<u32>("with the host", {table->ball}, {want});

  *table = {};
  for (u32 side : {1, 0}) rally<<<1, 1, 0, streams[side]>>>(table, side);
  OK(hipDeviceSynchronize());
  expectEqual<u32>("between streams", {table->ball}, {want});
  return finish();
}
