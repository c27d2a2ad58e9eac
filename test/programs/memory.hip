// Each kind of memory that HIP hands out, its copies and fills, and large kernel arguments.
// This program keeps HIP's default way of waiting, which spins.
#include "check.h"

const u32 n = 3000;

__global__ void scramble(u32 *values, u32 count) {
  if (globalIndex() < count) values[globalIndex()] = mix(values[globalIndex()]);
}

void checkInPlace(const char *name, u32 *host, u32 *device) {
  for (u32 i = 0; i < n; i++) host[i] = i;
  scramble<<<groupsFor(n, 256), 256>>>(device, n);
  OK(hipDeviceSynchronize());
  expectEqual(name, vector<u32>(host, host + n), generate(n, mix));
}

void hostMemory() {
  u32 *pinned, *managed;
  OK(hipHostMalloc(&pinned, n * sizeof(u32)));
  checkInPlace("pinned", pinned, pinned);
  OK(hipMallocManaged(&managed, n * sizeof(u32)));
  checkInPlace("managed", managed, managed);

  vector<u32> ordinary(n);
  void *mapped;
  OK(hipHostRegister(ordinary.data(), n * sizeof(u32), hipHostRegisterMapped));
  OK(hipHostGetDevicePointer(&mapped, ordinary.data(), 0));
  checkInPlace("registered", ordinary.data(), static_cast<u32 *>(mapped));
  OK(hipHostUnregister(ordinary.data()));

  Buffer<u32> device(n);
  OK(hipMemcpyAsync(device, pinned, device.bytes(), hipMemcpyHostToDevice));
  scramble<<<groupsFor(n, 256), 256>>>(device, n);
  OK(hipMemcpyAsync(pinned, device, device.bytes(), hipMemcpyDeviceToHost));
  OK(hipStreamSynchronize(nullptr));
  expectEqual("asynchronous copies", vector<u32>(pinned, pinned + n), generate(n, [](u32 i) { return mix(mix(i)); }));
  OK(hipHostFree(pinned));
  OK(hipFree(managed));
}

void copiesAndFills() {
  auto want = generate(20000, [](u32 i) { return static_cast<u8>(mix(i)); });
  Buffer<u8> bytes(want);
  OK(hipMemset(bytes + 3, 0xab, 1001));
  memset(&want[3], 0xab, 1001);
  OK(hipMemsetD32(bytes + 2000, 0x01010101, 300));
  memset(&want[2000], 1, 1200);
  OK(hipMemcpy(bytes + 5001, bytes + 2, 4003, hipMemcpyDeviceToDevice));
  memcpy(&want[5001], &want[2], 4003);
  OK(hipMemcpy2D(bytes + 12000, 100, bytes + 3000, 64, 37, 20, hipMemcpyDeviceToDevice));
  for (u32 row = 0; row < 20; row++) memcpy(&want[12000 + 100 * row], &want[3000 + 64 * row], 37);
  expectEqual("copies and fills", bytes.read(), want);

  // HIP copies this much straight from the program's own pages.
  auto large = noise(5 << 18);
  Buffer<u32> values(large);
  scramble<<<1, 64>>>(values + large.size() - 64, 64);
  for (size_t i = large.size() - 64; i < large.size(); i++) large[i] = mix(large[i]);
  expectEqual("large copy", values.read(), large);
}

struct __attribute__((packed)) Record {
  u8 tag;
  u32 key;
  u16 count;
  u64 sum;
};

BOTH Record unaligned(Record r) { return {static_cast<u8>(r.key), r.key + r.tag, static_cast<u16>(r.sum), r.sum * r.count}; }

struct Coefficients {
  u32 value[700];
};

__global__ void largeArguments(u8 first, Coefficients table, short second, double third, u32 *out) {
  out[threadIdx.x] = table.value[threadIdx.x * 7] + table.value[699] + first + second + static_cast<u32>(third);
}

int main() {
  hostMemory();
  copiesAndFills();
  expectSame<unaligned>("unaligned", generate(200, [](u32 i) {
    return Record{static_cast<u8>(i), mix(i), static_cast<u16>(mix(~i)), 0x123456789abull * i};
  }));

  Coefficients table;
  for (u32 i = 0; i < 700; i++) table.value[i] = mix(i);
  Buffer<u32> out(100);
  largeArguments<<<1, 100>>>(200, table, -30, 4.5, out);
  expectEqual("large arguments", out.read(), generate(100, [](u32 i) { return mix(7 * i) + mix(699) + 174; }));
  return finish();
}
