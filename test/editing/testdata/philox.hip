// Draws from the prebuilt rocRAND, and checks Random123's known answer for a key and counter of zero.
#include <hip/hip_runtime.h>
#include <rocrand/rocrand.h>

#include <cstdio>

int main() {
  rocrand_generator generator;
  unsigned *numbers;
  if (hipHostMalloc(&numbers, 4 * sizeof *numbers) || rocrand_create_generator(&generator, ROCRAND_RNG_PSEUDO_PHILOX4_32_10) ||
      rocrand_set_seed(generator, 0) || rocrand_generate(generator, numbers, 4) || hipDeviceSynchronize())
    return 2;
  std::printf("%08x %08x %08x %08x\n", numbers[0], numbers[1], numbers[2], numbers[3]);
  return numbers[0] != 0x6627e8d5 || numbers[3] != 0x9b00dbd8;
}
