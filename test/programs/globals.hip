// Variables in the code object. Kernels and the host must all see one copy of each.
#include "check.h"

BOTH u32 readOnlyData(u32 x) {
  static constexpr u16 primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59};
  const char *text = x & 64 ? "sphinx of black quartz" : "judge my vow, and more";
  return primes[x % 17] * 256 + text[x % 22];
}

__constant__ u32 crcTable[256];
__constant__ float weights[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
__device__ u32 total = 1000;
__device__ u32 zeroed[5000];
__device__ u32 *farEnd = &zeroed[4000];

BOTH u32 crc(const u32 *table, u32 word) {
  u32 sum = ~0u;
  for (int byte = 0; byte < 4; byte++) sum = table[(sum ^ word >> 8 * byte) & 255] ^ sum >> 8;
  return ~sum;
}

__global__ void checksum(u32 *values) { values[globalIndex()] = crc(crcTable, values[globalIndex()]); }

__global__ void blur(float *out) {
  float sum = 0;
  for (u32 i = 0; i < 5; i++) sum += weights[i] * (mix(globalIndex() + i) & 255);
  out[globalIndex()] = sum;
}

__device__ NOINLINE void addToTotal(u32 x) { atomicAdd(&total, x); }

__global__ void accumulate() {
  addToTotal(threadIdx.x);
  farEnd[globalIndex()] += globalIndex();
}

__global__ void readBack(u32 *out, const u32 *addressFromHost) {
  out[globalIndex()] = zeroed[4000 + globalIndex()] + total + (addressFromHost == &total);
}

int main() {
  start();
  const u32 n = 256;
  auto seeds = noise(n);
  expectSame<readOnlyData>("read-only data", seeds);

  for (u32 polynomial : {0xedb88320u, 0x82f63b78u}) {
    auto table = generate(256, [=](u32 x) {
      for (int bit = 0; bit < 8; bit++) x = x & 1 ? x >> 1 ^ polynomial : x >> 1;
      return x;
    });
    OK(hipMemcpyToSymbol(HIP_SYMBOL(crcTable), table.data(), sizeof crcTable));
    Buffer<u32> values(seeds);
    checksum<<<2, 128>>>(values);
    expectEqual("table from the host", values.read(), generate(n, [&](u32 i) { return crc(table.data(), seeds[i]); }));
  }

  Buffer<float> blurred(n);
  blur<<<2, 128>>>(blurred);
  expectEqual("initialised table", blurred.read(), generate(n, [](u32 i) {
    auto at = [=](u32 k) { return mix(i + k) & 255; };
    return (at(0) + 4 * at(1) + 6 * at(2) + 4 * at(3) + at(4)) / 16.0f;
  }));

  for (int launch = 0; launch < 3; launch++) accumulate<<<2, 128>>>();
  const u32 wantTotal = 1000 + 3 * 127 * 128;
  vector<u32> gotTotal(1);
  OK(hipMemcpyFromSymbol(gotTotal.data(), HIP_SYMBOL(total), sizeof total));
  expectEqual("seen by the host", gotTotal, {wantTotal});

  void *address;
  OK(hipGetSymbolAddress(&address, HIP_SYMBOL(total)));
  Buffer<u32> out(n);
  readBack<<<2, 128>>>(out, static_cast<u32 *>(address));
  expectEqual("seen by another kernel", out.read(), generate(n, [](u32 i) { return 3 * i + wantTotal + 1; }));
  return finish();
}
