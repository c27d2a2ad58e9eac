// Debian's prebuilt rocRAND: four generators against the same engines on the CPU and published values.
#include "random.h"

const u32 n = 1000;

void philox() {
  Generator generator(ROCRAND_RNG_PSEUDO_PHILOX4_32_10);
  rocrand_state_philox4x32_10 engine(seed, 0, 0);
  expectEqual("philox", generator.draw(rocrand_generate, n), generate(n, [&](u32) { return rocrand(&engine); }));
  // Random123's known answer for a key and counter of zero.
  OK(rocrand_set_seed(generator, 0));
  expectEqual("philox of zero", generator.draw(rocrand_generate, 4), {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
}

template <class Engine> void interleaved(const char *name, rocrand_rng_type type) {
  auto engines = subsequences<Engine>(n);
  expectEqual(name, Generator(type).draw(rocrand_generate, n), generate(n, [&](u32 i) { return rocrand(&engines[i]); }));
}

// The first dimension of Sobol's sequence is van der Corput's, in the order of the Gray code.
void sobol() {
  expectEqual("sobol", Generator(ROCRAND_RNG_QUASI_SOBOL32).draw(rocrand_generate, n),
              generate(n, [](u32 i) { return __builtin_bitreverse32(i ^ i >> 1); }));
}

int main() {
  start();
  philox();
  sobol();
  interleaved<rocrand_state_mrg32k3a>("mrg32k3a", ROCRAND_RNG_PSEUDO_MRG32K3A);
  interleaved<rocrand_state_xorwow>("xorwow", ROCRAND_RNG_PSEUDO_XORWOW);
  return finish();
}
