// Debian's prebuilt rocRAND: the distributions of every generator, judged by its mean and variance, and for
// Philox also value by value against the CPU.
#include "random.h"

#include <string>

const u32 n = 4096;

double number(__half x) {
  u16 bits;
  memcpy(&bits, &x, sizeof bits);
  int exponent = bits >> 10 & 31;
  return (bits >> 15 ? -1 : 1) * (exponent ? ldexp(1024 + (bits & 1023), exponent - 25) : ldexp(bits & 1023, -24));
}

__half halfOf(u16 bits) {
  __half_raw raw;
  raw.x = bits;
  return raw;
}

template <class T> double number(T x) { return x; }

template <class T> void expectMoments(const std::string &name, const vector<T> &sample, double mean, double deviation) {
  printDigest(name.c_str(), sample.data(), sample.size() * sizeof(T));
  double sum = 0, squares = 0;
  for (T x : sample) {
    double z = (number(x) - mean) / deviation;
    sum += z;
    squares += z * z;
  }
  // Both bounds are about five standard errors.
  if (!expect(name.c_str(), fabs(sum / n) < 0.08 && fabs(squares / n - 1) < 0.15))
    fprintf(stderr, "  standardised mean %g, variance %g\n", sum / n, squares / n);
}

void checkMoments(std::string name, rocrand_rng_type type) {
  Generator g(type);
  const double flat = sqrt(1 / 12.0), logMean = exp(0.25 * 0.25 / 2), logDeviation = logMean * sqrt(expm1(0.25 * 0.25));
  const __half zero = halfOf(0), quarter = halfOf(0x3400);
  expectMoments(name + " u8", g.draw(rocrand_generate_char, n), 127.5, 0x1p8 * flat);
  expectMoments(name + " u16", g.draw(rocrand_generate_short, n), 0x1p15, 0x1p16 * flat);
  expectMoments(name + " u32", g.draw(rocrand_generate, n), 0x1p31, 0x1p32 * flat);
  expectMoments(name + " uniform f16", g.draw(rocrand_generate_uniform_half, n), 0.5, flat);
  expectMoments(name + " uniform f64", g.draw(rocrand_generate_uniform_double, n), 0.5, flat);
  expectMoments(name + " normal f64", g.draw(rocrand_generate_normal_double, n, 3.0, 2.0), 3, 2);
  // This version of rocRAND makes the rest from the low half of a 64-bit Sobol number, which is zero.
  if (type == ROCRAND_RNG_QUASI_SOBOL64) return;
  expectMoments(name + " uniform f32", g.draw(rocrand_generate_uniform, n), 0.5, flat);
  expectMoments(name + " normal f32", g.draw(rocrand_generate_normal, n, 3.0f, 2.0f), 3, 2);
  expectMoments(name + " log-normal f32", g.draw(rocrand_generate_log_normal, n, 0.0f, 0.25f), logMean, logDeviation);
  expectMoments(name + " Poisson", g.draw(rocrand_generate_poisson, n, 16.0), 16, 4);
  expectMoments(name + " log-normal f64", g.draw(rocrand_generate_log_normal_double, n, 0.0, 0.25), logMean, logDeviation);
  // The others' kernels take a sine of halves, which in Debian's build selects NaN for every finite angle.
  if (type != ROCRAND_RNG_QUASI_SOBOL32) return;
  expectMoments(name + " normal f16", g.draw(rocrand_generate_normal_half, n, zero, quarter), 0, 0.25);
  expectMoments(name + " log-normal f16", g.draw(rocrand_generate_log_normal_half, n, zero, quarter), logMean, logDeviation);
}

void checkPhiloxValues() {
  Generator g(ROCRAND_RNG_PSEUDO_PHILOX4_32_10);
  rocrand_state_philox4x32_10 engine(seed, 0, 0);
  expectClose("uniform f32", g.draw(rocrand_generate_uniform, n), generate(n, [&](u32) { return rocrand_uniform(&engine); }), 2e-7);
  expectClose("uniform f64", g.draw(rocrand_generate_uniform_double, n),
              generate(n, [&](u32) { return rocrand_uniform_double(&engine); }), 1e-15);
  expectClose("normal f32", g.draw(rocrand_generate_normal, n, 0.0f, 1.0f), generate(n, [&](u32) { return rocrand_normal(&engine); }), 1e-4);
  double2 pair;
  expectClose("normal f64", g.draw(rocrand_generate_normal_double, n, 0.0, 1.0),
              generate(n, [&](u32 i) -> double { return i % 2 ? pair.y : (pair = rocrand_normal_double2(&engine)).x; }), 1e-13);
}

int main() {
  start();
  checkPhiloxValues();
  checkMoments("philox", ROCRAND_RNG_PSEUDO_PHILOX4_32_10);
  checkMoments("sobol32", ROCRAND_RNG_QUASI_SOBOL32);
  checkMoments("sobol64", ROCRAND_RNG_QUASI_SOBOL64);
  checkMoments("mtgp32", ROCRAND_RNG_PSEUDO_MTGP32);
  checkMoments("mrg32k3a", ROCRAND_RNG_PSEUDO_MRG32K3A);
  checkMoments("xorwow", ROCRAND_RNG_PSEUDO_XORWOW);
  return finish();
}
