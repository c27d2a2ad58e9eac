// ROCm's math library against the C library's, computed with more precision.
#include "check.h"

#include <limits>
#include <string>

// The function, the range of x, and the error in ulp that OpenCL allows, which the library is written to.
#define FUNCTIONS(X)                   \
  X(std::sin(x), -10, 10, 4)           \
  X(std::cos(x), -1e9, 1e12, 4)        \
  X(std::tan(x), -100, 100, 5)         \
  X(std::asin(x), -1.1, 1.1, 4)        \
  X(std::acos(x), -1, 1, 4)            \
  X(std::atan2(x, x - 1), -4, 4, 8)    \
  X(std::sinh(x), -20, 20, 4)          \
  X(std::tanh(x), -5, 5, 5)            \
  X(std::exp(x), -80, 80, 3)           \
  X(std::exp2(x), -120, 120, 3)        \
  X(std::expm1(x), -1, 1, 3)           \
  X(std::log(x), -1, 1000, 3)          \
  X(std::log2(x), 0, 4, 3)             \
  X(std::log1p(x), -0.5, 2, 2)         \
  X(std::pow(x, x / 4), 0, 40, 16)     \
  X(std::sqrt(x), -1, 1e6, 3)          \
  X(std::cbrt(x), -1e6, 1e6, 2)        \
  X(std::hypot(x, 2 * x), -1e9, 1e9, 4) \
  X(std::erf(x), -3, 3, 16)            \
  X(std::tgamma(x), 0.1, 20, 16)       \
  X(std::fmod(x, T(0.75)), -1e5, 1e5, 0) \
  X(std::ldexp(x, -9), -10, 10, 0)     \
  X(std::round(x), -10, 10, 0)

template <class T> BOTH T evaluate(int function, T x) {
#define X(expression, low, high, ulp) \
  if (function-- == 0) return expression;
  FUNCTIONS(X)
#undef X
  return 0;
}

template <class T> __global__ void evaluateAll(int function, T *values) {
  values[globalIndex()] = evaluate(function, values[globalIndex()]);
}

template <class T> T onCPU(int function, T x) {
#define X(expression, low, high, ulp) \
  if (function-- == 0) return expression;
  FUNCTIONS(X)
#undef X
  return 0;
}

template <class T> void checkFunction(int function, std::string name, double low, double high, double ulp) {
  auto inputs = generate(192, [=](u32 i) { return static_cast<T>(low + (high - low) * unit(i + 1)); });
  Buffer<T> values(inputs);
  evaluateAll<T><<<2, 96>>>(function, values);
  auto want = generate(inputs.size(), [&](u32 i) { return static_cast<double>(onCPU<long double>(function, inputs[i])); });
  name += sizeof(T) == 4 ? " f32" : " f64";
  expectClose(name.c_str(), values.read(), want, ulp * std::numeric_limits<T>::epsilon(), std::numeric_limits<T>::min());
}

// These map to single instructions, which are less exact.
__global__ void fastFunctions(float *values) {
  float x = values[globalIndex()];
  values[globalIndex()] = __sinf(x) + __cosf(2 * x) + __expf(x) + __logf(x + 1) + rsqrtf(x + 1) + __fdividef(1, x + 2);
}

int main() {
  start();
  int function = 0;
#define X(expression, low, high, ulp)                          \
  checkFunction<float>(function, #expression, low, high, ulp); \
  checkFunction<double>(function++, #expression, low, high, ulp);
  FUNCTIONS(X)
#undef X

  Buffer<float> values(generate(128, unit));
  fastFunctions<<<1, 128>>>(values);
  expectClose("fast", values.read(), generate(128, [](u32 i) {
    double x = unit(i);
    return sin(x) + cos(2 * x) + exp(x) + log(x + 1) + 1 / sqrt(x + 1) + 1 / (x + 2);
  }), 1e-5);
  return finish();
}
