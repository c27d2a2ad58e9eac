// Integer and floating-point operations that have one right answer, on ordinary and extreme values.
#include "check.h"

#include <limits>

#pragma clang fp contract(off)

template <class T> struct Pair {
  T a, b;
};

template <class T, int N> struct Row {
  T value[N];
};

template <class T> BOTH Row<T, 4> divide(Pair<T> p) {
  T b = p.b == 0 || p.b == static_cast<T>(-1) ? 3 : p.b;
  return {{static_cast<T>(p.a / b), static_cast<T>(p.a % b), static_cast<T>(p.a / 10), static_cast<T>(p.a % 7)}};
}

BOTH Row<u64, 10> wideIntegers(Pair<u64> p) {
  unsigned __int128 product = static_cast<unsigned __int128>(p.a) * p.b;
  u64 shift = p.b & 63, sum;
  u64 carried = __builtin_add_overflow(p.a, p.b, &sum);
  return {{static_cast<u64>(product), static_cast<u64>(product >> 64), p.a << shift, p.a >> shift,
           static_cast<u64>(static_cast<i64>(p.a) >> shift), sum + carried, p.a - p.b, p.a < p.b ? p.a : p.b,
           static_cast<i64>(p.a) < static_cast<i64>(p.b), __builtin_rotateleft64(p.a, shift)}};
}

BOTH Row<u32, 12> bits(Pair<u32> p) {
  int a = p.a, b = p.b;
  return {{static_cast<u32>(__builtin_popcount(p.a)), p.a ? __builtin_clz(p.a) : 32u, p.a ? __builtin_ctz(p.a) : 32u,
           __builtin_bitreverse32(p.a), __builtin_bswap32(p.a), __builtin_rotateright32(p.a, p.b),
           (p.a & 0xffffff) * (p.b & 0xffffff), static_cast<u32>(static_cast<i64>(a) * b >> 32),
           static_cast<u32>(a < -100 ? -100 : a > 100 ? 100 : a), p.a + p.b < p.a ? ~0u : p.a + p.b,
           (p.a & 0xff00ff) | (p.b & ~0xff00ffu), static_cast<u32>(static_cast<int>(p.a << 9) >> 20)}};
}

// The sign and payload of a NaN are not specified.
template <class T> BOTH T tidy(T x) { return x != x ? T(12345) : x; }

BOTH Row<float, 10> singles(Pair<float> p) {
  return {{tidy(p.a + p.b), tidy(p.a * p.b), tidy(p.a / p.b), tidy(fmaf(p.a, p.b, -p.a)), tidy(floorf(p.a)),
           tidy(ceilf(p.a)), tidy(rintf(p.a)), tidy(truncf(p.a)), tidy(fabsf(p.a) - p.b), p.a < p.b ? 1.0f : 2.0f}};
}

BOTH Row<double, 10> doubles(Pair<double> p) {
  return {{tidy(p.a + p.b), tidy(p.a * p.b), tidy(p.a / p.b), tidy(fma(p.a, p.b, -p.a)), tidy(floor(p.a)),
           tidy(ceil(p.a)), tidy(rint(p.a)), tidy(trunc(p.a)), tidy(static_cast<float>(p.a)), p.a >= p.b ? 1.0 : 2.0}};
}

BOTH Row<double, 10> conversions(Pair<u64> p) {
  i64 whole = p.a;
  double fraction = static_cast<int>(p.b) / 3.0;
  return {{static_cast<float>(p.a), static_cast<float>(whole), static_cast<double>(p.a), static_cast<double>(whole),
           static_cast<float>(static_cast<u32>(p.a)), static_cast<float>(static_cast<u8>(p.a >> 8)),
           static_cast<double>(static_cast<int>(fraction)), static_cast<double>(static_cast<i64>(fraction * 4096)),
           static_cast<double>(static_cast<i64>(static_cast<float>(fraction) * 4096)),
           static_cast<double>(static_cast<u32>(fabsf(static_cast<float>(fraction))))}};
}

// pairs returns every pair of the edge values, and then pairs of random ones.
template <class T, class Random> vector<Pair<T>> pairs(vector<T> edges, Random random) {
  auto all = generate(400, [&](u32 i) { return Pair<T>{random(2 * i), random(2 * i + 1)}; });
  for (T a : edges)
    for (T b : edges) all.push_back({a, b});
  return all;
}

u64 randomBits(u32 i) { return static_cast<u64>(mix(i)) << 32 | mix(~i); }

template <class T> vector<Pair<T>> integerPairs() {
  using Limits = std::numeric_limits<T>;
  return pairs<T>({0, 1, 2, 7, static_cast<T>(-1), static_cast<T>(-2), Limits::min(), Limits::max(), Limits::max() / 2},
                  [](u32 i) { return static_cast<T>(static_cast<T>(randomBits(i)) >> mix(i + 99) % (8 * sizeof(T))); });
}

template <class T> vector<Pair<T>> floatPairs() {
  using Limits = std::numeric_limits<T>;
  return pairs<T>({0, -T(0), 1, -1.5, 2.5, 3, Limits::min(), Limits::denorm_min(), Limits::min() / 3, Limits::max(),
                   Limits::lowest(), Limits::epsilon(), Limits::infinity(), Limits::quiet_NaN()},
                  [](u32 i) {
                    u64 bits = randomBits(i);
                    T any;
                    memcpy(&any, &bits, sizeof any);
                    return i & 2 ? any : static_cast<i64>(bits) / T(1e16);
                  });
}

int main() {
  start();
  expectSame<divide<signed char>>("divide i8", integerPairs<signed char>());
  expectSame<divide<u16>>("divide u16", integerPairs<u16>());
  expectSame<divide<int>>("divide i32", integerPairs<int>());
  expectSame<divide<u32>>("divide u32", integerPairs<u32>());
  expectSame<divide<i64>>("divide i64", integerPairs<i64>());
  expectSame<divide<u64>>("divide u64", integerPairs<u64>());
  expectSame<wideIntegers>("wide integers", integerPairs<u64>());
  expectSame<bits>("bits", integerPairs<u32>());
  expectSame<singles>("f32", floatPairs<float>());
  expectSame<doubles>("f64", floatPairs<double>());
  expectSame<conversions>("conversions", integerPairs<u64>());
  return finish();
}
