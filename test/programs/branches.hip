// Switch statements and early exits.
#include "check.h"

BOTH u32 step(u32 opcode, u32 x) {
  switch (opcode) {
  case 0: return x + 17;
  case 1: return x * 29;
  case 2: x ^= 0xdeadbeef; [[fallthrough]];
  case 3: return x >> 3 | x << 29;
  case 4: return x / 7;
  case 5: return ~x;
  case 6: return mix(x);
  case 7: while (x & 1) x >>= 1; return x;
  case 8: return x % 1000 + 5;
  case 9: case 10: return x - opcode;
  default: return x;
  }
}

BOTH u32 denseSwitch(u32 x) {
  for (u32 i = 0; i < 6; i++) x = step(mix(x + i) % 13, x);
  return x;
}

BOTH u32 sparseSwitch(u32 x) {
  switch (1u << x % 23) {
  case 1: return 100;
  case 8: return x >> 1;
  case 256: return x * x;
  case 4096: return 7;
  case 1 << 20: return mix(x);
  }
  return 0;
}

// The compiler makes a table in read-only data of this one.
BOTH u32 tableSwitch(u32 x) {
  switch (x % 9) {
  case 0: return 31;
  case 1: return 281;
  case 2: return 3301;
  case 3: return 30;
  case 4: return 310001;
  case 5: return 3;
  case 6: return 77;
  case 7: return 918;
  default: return 1;
  }
}

__global__ void interpret(const u32 *__restrict__ opcodes, u32 count, u32 *__restrict__ values) {
  u32 x = values[globalIndex()];
  for (u32 i = 0; i < count; i++) x = step(opcodes[i] % 13, x);
  values[globalIndex()] = x;
}

// Whole groups, whole waves and single lanes leave.
__global__ void leaveEarly(u32 *values) {
  u32 i = globalIndex();
  if (blockIdx.x % 3 == 1) return;
  values[i] += 1;
  if (threadIdx.x >= 128) return;
  values[i] *= 3;
  if (values[i] & 4) return;
  values[i] = mix(values[i]);
}

__device__ NOINLINE void endWaveIf(bool uniformCondition) {
  if (__builtin_amdgcn_readfirstlane(uniformCondition)) asm volatile("s_endpgm" ::: "memory");
}

// The wave ends inside the callee, in the middle of a loop, so fewer waves come out of the call than go in.
__global__ void endInCallee(u32 *values, u32 rounds) {
  for (u32 round = 0; round < rounds; round++) {
    values[globalIndex()] += round;
    endWaveIf(round == blockIdx.x);
  }
  values[globalIndex()] = 0;
}

int main() {
  start();
  auto seeds = noise(1536);
  expectSame<denseSwitch>("dense switch", seeds);
  expectSame<sparseSwitch>("sparse switch", seeds);
  expectSame<tableSwitch>("table switch", seeds);

  auto opcodes = noise(60, 2);
  Buffer<u32> program(opcodes), values(seeds);
  interpret<<<6, 256>>>(program, opcodes.size(), values);
  expectEqual("uniform switch", values.read(), generate(seeds.size(), [&](u32 i) {
    u32 x = seeds[i];
    for (u32 opcode : opcodes) x = step(opcode % 13, x);
    return x;
  }));

  values.write(seeds);
  leaveEarly<<<6, 256>>>(values);
  expectEqual("early return", values.read(), generate(seeds.size(), [&](u32 i) {
    if (i / 256 % 3 == 1) return seeds[i];
    if (i % 256 >= 128) return seeds[i] + 1;
    u32 x = (seeds[i] + 1) * 3;
    return x & 4 ? x : mix(x);
  }));

  values.write(seeds);
  endInCallee<<<12, 128>>>(values, 9);
  expectEqual("end in callee", values.read(), generate(seeds.size(), [&](u32 i) {
    u32 group = i / 128;
    return group < 9 ? seeds[i] + group * (group + 1) / 2 : 0;
  }));
  return finish();
}
