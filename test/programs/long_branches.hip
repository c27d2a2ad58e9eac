// Branches at and past the 128 KiB that a branch instruction reaches.
#include "assembly.h"
#include "check.h"

#define TIMES4(x) x x x x
#define TIMES256(x) TIMES4(TIMES4(TIMES4(TIMES4(x))))
#define STEP "v_lshl_add_u32 %0, %0, 1, %0\n"

// 17,408 instructions of 8 bytes. The compiler must jump over them through a register pair.
#define FAR_STEPS(x)              \
  _Pragma("unroll") for (int part = 0; part < 68; part++) asm volatile(TIMES256(STEP) : "+v"(x))

__global__ void pastReach(u32 *values, u32 rounds) {
  u32 x = values[globalIndex()];
#pragma nounroll
  for (u32 round = 0; round < rounds; round++) {
    if (mix(x + round) & 1 && blockIdx.x != 1) FAR_STEPS(x);
    x += round;
  }
  values[globalIndex()] = x;
}

// Both branches span all but a few bytes of their reach, so any code inserted between pushes them out of range.
// Each of the 32 parts is 4,092 bytes.
__global__ void atReach(u32 *values, u32 rounds) {
  u32 x = values[globalIndex()];
  u32 left;
  asm volatile(FORGET_SCALAR_READS
               "s_cmp_eq_u32 %1, 0\n"
               "s_cbranch_scc1 .Lend%=\n"
               ".Lround%=:\n"
               ".rept 32\n"
               "  s_bitcmp1_b32 %1, 0\n"
               "  s_cbranch_scc1 1\n"
               "  v_not_b32 %0, %0\n"
               "  .rept 510\n" STEP ".endr\n"
               ".endr\n"
               ".rept 14\n" STEP ".endr\n"
               "s_sub_u32 %1, %1, 1\n"
               "s_cmp_lg_u32 %1, 0\n"
               "s_cbranch_scc1 .Lround%=\n"
               ".Lend%=:"
               : "+v"(x), "=s"(left)
               : "1"(__builtin_amdgcn_readfirstlane(rounds))
               : "scc");
  values[globalIndex()] = x;
}

u32 steps(u32 x, u32 count) {
  while (count--) x *= 3;
  return x;
}

int main() {
  start();
  auto seeds = noise(64);
  Buffer<u32> values(seeds);
  pastReach<<<2, 32>>>(values, 3);
  expectEqual("past reach", values.read(), generate(64, [&](u32 i) {
    u32 x = seeds[i];
    for (u32 round = 0; round < 3; round++) x = (mix(x + round) & 1 && i < 32 ? steps(x, 68 * 256) : x) + round;
    return x;
  }));

  for (u32 rounds : {0, 3}) {
    values.write(seeds);
    atReach<<<1, 64>>>(values, rounds);
    expectEqual("at reach", values.read(), generate(64, [&](u32 i) {
      u32 x = seeds[i];
      for (u32 left = rounds; left > 0; left--) {
        for (u32 part = 0; part < 32; part++) x = steps(left & 1 ? x : ~x, 510);
        x = steps(x, 14);
      }
      return x;
    }));
  }
  return finish();
}
