// rocRAND's generators, and the engines in its headers, which also run on the CPU.
#pragma once

#include "check.h"

#pragma clang diagnostic ignored "-W#warnings" // the headers remark on targets that lack their assembly
#define FQUALIFIERS inline __host__ __device__
#include <rocrand/rocrand.h>
#include <rocrand/rocrand_normal.h>

const u64 seed = 0x123456789abcdef;

struct Generator {
  rocrand_generator generator;
  explicit Generator(rocrand_rng_type type) {
    OK(rocrand_create_generator(&generator, type));
    if (type < ROCRAND_RNG_QUASI_DEFAULT) OK(rocrand_set_seed(generator, seed));
  }
  Generator(const Generator &) = delete;
  ~Generator() { OK(rocrand_destroy_generator(generator)); }
  operator rocrand_generator() const { return generator; }

  // draw returns n numbers from one of the rocrand_generate functions.
  template <class T, class... Declared, class... Given>
  vector<T> draw(rocrand_status (*function)(rocrand_generator, T *, size_t, Declared...), size_t n, Given... parameters) {
    Buffer<T> out(n);
    OK(function(generator, out, n, parameters...));
    return out.read();
  }
};

// The library gives element i of its output from subsequence i of these generators.
template <class Engine> vector<Engine> subsequences(size_t n) {
  Engine engine(seed, 0, 0);
  return generate(n, [&](u32) {
    Engine current = engine;
    engine.discard_subsequence(1);
    return current;
  });
}
