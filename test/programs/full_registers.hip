// Kernels in assembly that hold a live value in every register that they are given, as well as in VCC, SCC and
// perhaps M0, across blocks that run with all, half and none of their lanes. They have no scratch.
#include "assembly.h"
#include "check.h"

// The assembly ends the wave itself, so it may overwrite what the compiler reserves.
#pragma clang diagnostic ignored "-Winline-asm"

#if __AMDGCN_WAVEFRONT_SIZE == 64
#define SET_EXEC(bits) "s_mov_b32 exec_lo, " bits "\n s_mov_b32 exec_hi, " bits "\n"
#else
#define SET_EXEC(bits) "s_mov_b32 exec_lo, " bits "\n"
#endif

#define IF(condition, body) ".if " condition "\n" body "\n .endif\n"
#define FOR(first, last, body) ".set k, " first "\n .rept " last " - k + 1\n" body "\n .set k, k + 1\n .endr\n"

// v[0:1] is the address of the result, s0 counts the rounds, and the rest is data.
#define CHURN(lastS, lastV, withM0)                                                                     \
  FORGET_SCALAR_READS                                                                                   \
  "s_mov_b32 s0, s10\n s_mov_b32 s1, s11\n"                                                             \
  FOR("2", lastS, "s_mul_i32 s[k], s[k - 1], 33")                                                       \
  FOR("3", lastV, "v_lshl_add_u32 v[k], v[k - 1], 3, 7")                                                \
  FOR("3", lastV, "v_xor_b32 v[k], v2, v[k]")                                                           \
  "s_mov_b32 vcc_lo, 1\n s_mov_b32 vcc_hi, 2\n" IF(withM0, "s_mov_b32 m0, 3")                           \
  "s_cmp_eq_u32 0, 1\n"                                                                                 \
  ".Lround%=:\n"                                                                                        \
  "s_addc_u32 s1, s1, 0\n" IF(withM0, "s_add_u32 s1, s1, m0")                                           \
  FOR("2", lastS, "s_add_u32 s[k], s[k], s[k - 1]")                                                     \
  "s_add_u32 vcc_lo, vcc_lo, s[" lastS "]\n s_add_u32 vcc_hi, vcc_hi, vcc_lo\n"                         \
  IF(withM0, "s_add_u32 m0, m0, vcc_hi")                                                                \
  SET_EXEC("0x55555555")                                                                                \
  "s_bitcmp1_b32 s2, 9\n"                                                                               \
  "s_cbranch_scc1 .Lnone%=\n"                                                                           \
  "v_add3_u32 v2, v2, v[" lastV "], 1\n"                                                                \
  ".Lnone%=:\n"                                                                                         \
  SET_EXEC("0")                                                                                         \
  "s_bitcmp1_b32 s3, 9\n"                                                                               \
  "s_cbranch_scc1 .Lall%=\n"                                                                            \
  "s_add_u32 s4, s4, 5\n"                                                                               \
  "v_mov_b32 v3, 0\n"                                                                                   \
  ".Lall%=:\n"                                                                                          \
  SET_EXEC("-1")                                                                                        \
  FOR("3", lastV, "v_add3_u32 v[k], v[k], v[k - 1], 1")                                                 \
  "s_sub_u32 s0, s0, 1\n s_cmp_lg_u32 s0, 0\n"                                                          \
  "s_cbranch_scc1 .Lround%=\n"                                                                          \
  FOR("2", lastS, "s_mul_i32 s1, s1, 31\n s_xor_b32 s1, s1, s[k]")                                      \
  "s_add_u32 s1, s1, vcc_lo\n s_xor_b32 s1, s1, vcc_hi\n" IF(withM0, "s_add_u32 s1, s1, m0")            \
  FOR("3", lastV, "v_alignbit_b32 v2, v2, v2, 5\n v_xor_b32 v2, v2, v[k]")                              \
  "v_xor_b32 v2, s1, v2\n"                                                                              \
  "global_store_dword v[0:1], v2, off\n"                                                                \
  "s_endpgm"

#define TEXT(x) #x
#define UNIFORM __builtin_amdgcn_readfirstlane
#define KERNEL(name, groupSize, lastS, lastV, withM0)                                                   \
  extern "C" __global__ __launch_bounds__(groupSize) void name(u32 *values, u32 rounds) {               \
    u32 *mine = &values[blockIdx.x * groupSize + threadIdx.x];                                          \
    asm volatile(CHURN(TEXT(lastS), TEXT(lastV), TEXT(withM0))                                          \
                 :                                                                                      \
                 : "{v[0:1]}"(mine), "{v2}"(*mine), "{s10}"(UNIFORM(rounds)),                           \
                   "{s11}"(UNIFORM(blockIdx.x * 1001 + 12345))                                          \
                 : "s" TEXT(lastS), "v" TEXT(lastV), "vcc", "memory");                                  \
    __builtin_unreachable();                                                                            \
  }

#if __AMDGCN_WAVEFRONT_SIZE == 64
#define LAST_SGPR 101
#else
#define LAST_SGPR 105
#endif

KERNEL(everySGPR, 128, LAST_SGPR, 7, 0)
KERNEL(allButOneVGPR, 128, 15, 254, 1)
KERNEL(everyVGPR, 128, 15, 255, 1)
KERNEL(everyRegister, 128, LAST_SGPR, 255, 0)
KERNEL(everyRegisterAndM0, 128, LAST_SGPR, 255, 1)
KERNEL(everyRegisterOf1024, 1024, 15, 63, 1)

u32 onCPU(u32 x, u32 group, bool evenLane, u32 rounds, u32 lastS, u32 lastV, bool withM0) {
  u32 s[106] = {0, group * 1001 + 12345}, v[256] = {0, 0, x}, vccLow = 1, vccHigh = 2, m0 = withM0 ? 3 : 0;
  for (u32 k = 2; k <= lastS; k++) s[k] = s[k - 1] * 33;
  for (u32 k = 3; k <= lastV; k++) v[k] = (v[k - 1] << 3) + 7;
  for (u32 k = 3; k <= lastV; k++) v[k] ^= x;
  for (u32 round = 0; round < rounds; round++) {
    s[1] += m0 + (round > 0);
    for (u32 k = 2; k <= lastS; k++) s[k] += s[k - 1];
    vccHigh += vccLow += s[lastS];
    if (withM0) m0 += vccHigh;
    if (!(s[2] >> 9 & 1) && evenLane) v[2] += v[lastV] + 1;
    if (!(s[3] >> 9 & 1)) s[4] += 5;
    for (u32 k = 3; k <= lastV; k++) v[k] += v[k - 1] + 1;
  }
  for (u32 k = 2; k <= lastS; k++) s[1] = s[1] * 31 ^ s[k];
  for (u32 k = 3; k <= lastV; k++) v[2] = __builtin_rotateright32(v[2], 5) ^ v[k];
  return v[2] ^ (((s[1] + vccLow) ^ vccHigh) + m0);
}

void check(const char *name, void (*kernel)(u32 *, u32), u32 groupSize, u32 lastS, u32 lastV, bool withM0) {
  const u32 rounds = 9;
  auto seeds = noise(2 * groupSize);
  Buffer<u32> values(seeds);
  kernel<<<2, groupSize>>>(values, rounds);
  expectEqual(name, values.read(),
              generate(seeds.size(), [&](u32 i) { return onCPU(seeds[i], i / groupSize, i % 2 == 0, rounds, lastS, lastV, withM0); }));
}

int main() {
  start();
  int lanes;
  OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  u32 lastS = lanes == 64 ? 101 : 105;
  check("every SGPR", everySGPR, 128, lastS, 7, false);
  check("255 VGPRs", allButOneVGPR, 128, 15, 254, true);
  check("every VGPR", everyVGPR, 128, 15, 255, true);
  check("every register", everyRegister, 128, lastS, 255, false);
  check("every register and M0", everyRegisterAndM0, 128, lastS, 255, true);
  check("every register of 1,024 threads", everyRegisterOf1024, 1024, 15, 63, true);
  return finish();
}
