// Atomic operations on device memory and LDS, whose results do not depend on their order.
#include "check.h"

#include <algorithm>

struct Totals {
  u32 sum, difference, all, any, parity, largest, wrapped;
  int smallest;
  u64 wideSum, wideLargest;
};

const Totals initial = {0, 0, ~0u, 0, 0, 0, 0, 0, 0, 0};

__device__ void include(Totals *t, u32 x) {
  atomicAdd(&t->sum, x);
  atomicSub(&t->difference, x);
  atomicAnd(&t->all, x | 0xf0f0);
  atomicOr(&t->any, x & 0x0ff0);
  atomicXor(&t->parity, x);
  atomicMax(&t->largest, x);
  __builtin_amdgcn_atomic_inc32(&t->wrapped, 99, __ATOMIC_RELAXED, "agent");
  atomicMin(&t->smallest, static_cast<int>(x));
  atomicAdd(&t->wideSum, static_cast<u64>(x) << 20);
  atomicMax(&t->wideLargest, static_cast<u64>(x) * x);
}

Totals totalsOf(const u32 *values, u32 n) {
  Totals t = initial;
  for (u32 i = 0; i < n; i++) {
    u32 x = values[i];
    t = {t.sum + x, t.difference - x, t.all & (x | 0xf0f0), t.any | (x & 0x0ff0), t.parity ^ x, std::max(t.largest, x),
         (t.wrapped + 1) % 100, std::min(t.smallest, static_cast<int>(x)), t.wideSum + (static_cast<u64>(x) << 20),
         std::max(t.wideLargest, static_cast<u64>(x) * x)};
  }
  return t;
}

__global__ void inDeviceMemory(const u32 *values, Totals *totals) { include(totals, values[globalIndex()]); }

__global__ void inLDS(const u32 *values, Totals *totals) {
  __shared__ Totals shared;
  if (threadIdx.x == 0) shared = totals[blockIdx.x];
  __syncthreads();
  include(&shared, values[globalIndex()]);
  __syncthreads();
  if (threadIdx.x == 0) totals[blockIdx.x] = shared;
}

__global__ void histogram(const u32 *values, u32 n, u32 *bins) {
  __shared__ u32 local[64];
  if (threadIdx.x < 64) local[threadIdx.x] = 0;
  __syncthreads();
  for (u32 i = globalIndex(); i < n; i += gridDim.x * blockDim.x) atomicAdd(&local[values[i] % 64], 1);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

__global__ void takeTickets(const u32 *values, u32 *next, u32 *last, u32 *kept) {
  u32 x = values[globalIndex()];
  if (x % 3 == 0) kept[atomicAdd(next, 1)] = atomicExch(last, x);
}

// Lanes of one wave compete, but waves do not, so the number of retries is fixed.
__global__ void retryWithinWave(const u32 *values, u32 *products) {
  u32 *product = &products[globalIndex() / 8], seen = 1, expected;
  do {
    expected = seen;
    seen = atomicCAS(product, expected, expected * (values[globalIndex()] | 1));
  } while (seen != expected);
}

// Small whole numbers add up exactly in any order.
__global__ void contendedFloatSums(const u32 *values, float *single, double *wide) {
  u32 x = values[globalIndex()];
  atomicAdd(&single[x % 16], static_cast<float>(x >> 24));
  atomicAdd(&wide[x % 16], static_cast<double>(x));
}

int main() {
  start();
  const u32 groups = 8, size = 192, n = groups * size;
  auto seeds = noise(n);
  Buffer<u32> values(seeds);

  Buffer<Totals> one(vector<Totals>{initial}), perGroup(vector<Totals>(groups, initial));
  inDeviceMemory<<<groups, size>>>(values, one);
  inLDS<<<groups, size>>>(values, perGroup);
  expectEqual("device memory", one.read(), {totalsOf(seeds.data(), n)});
  expectEqual("LDS", perGroup.read(), generate(groups, [&](u32 g) { return totalsOf(&seeds[g * size], size); }));

  vector<u32> wantBins(64), wantProducts(n / 8, 1), wantKept = {0};
  vector<float> wantSingle(16);
  vector<double> wantWide(16);
  for (u32 i = 0; i < n; i++) {
    u32 x = seeds[i];
    wantBins[x % 64]++;
    wantProducts[i / 8] *= x | 1;
    wantSingle[x % 16] += x >> 24;
    wantWide[x % 16] += x;
    if (x % 3 == 0) wantKept.push_back(x);
  }

  Buffer<u32> bins(64);
  histogram<<<2, 128>>>(values, n, bins);
  expectEqual("histogram", bins.read(), wantBins);

  Buffer<u32> next(1), kept(wantKept.size());
  takeTickets<<<groups, size>>>(values, next, kept.data() + kept.size() - 1, kept);
  auto gotKept = kept.read();
  std::sort(gotKept.begin(), gotKept.end());
  std::sort(wantKept.begin(), wantKept.end());
  expectEqual("tickets", gotKept, wantKept);

  Buffer<u32> products(vector<u32>(n / 8, 1));
  retryWithinWave<<<groups, size>>>(values, products);
  expectEqual("compare and swap", products.read(), wantProducts);

  Buffer<float> single(16);
  Buffer<double> wide(16);
  contendedFloatSums<<<groups, size>>>(values, single, wide);
  expectEqual("f32 sums", single.read(), wantSingle);
  expectEqual("f64 sums", wide.read(), wantWide);
  return finish();
}
