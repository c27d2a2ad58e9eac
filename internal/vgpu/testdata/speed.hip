// Each scenario prints "FIGURE UNIT" lines for the benchmarks.
#include "scenario.h"

#include <unistd.h>

#include <chrono>

template <class Body> static double seconds(Body body) {
  auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

__global__ void empty() {}

static void launch(int count) {
  for (int i = 0; i < count; i++) empty<<<1, 64>>>();
  HIP(hipDeviceSynchronize());
}

SCENARIO(dispatch) {
  launch(1);
  printf("%g dispatches/s\n", 50000 / seconds([] { launch(50000); }));
  printf("%g us/round-trip\n", 1e6 / 5000 * seconds([] {
           for (int i = 0; i < 5000; i++) launch(1);
         }));
}

SCENARIO(copy) {
  const size_t size = 256 << 20;
  std::vector<char> host(size, 1), other(size, 2);
  char *device;
  HIP(hipMalloc(&device, size));
  auto rate = [&](const char *unit, auto body) { printf("%g %s\n", size / 1e9 / seconds(body), unit); };
  auto upload = [&] { HIP(hipMemcpy(device, host.data(), size, hipMemcpyHostToDevice)); };
  compute(1);
  rate("GB/s-first-upload", upload);
  rate("GB/s-upload", upload);
  rate("GB/s-download", [&] { HIP(hipMemcpy(other.data(), device, size, hipMemcpyDeviceToHost)); });
  rate("GB/s-memcpy", [&] { memcpy(host.data(), other.data(), size); });
  char *volatile fresh = new char[size];
  rate("GB/s-first-memcpy", [&] { memcpy(fresh, host.data(), size); });
  CHECK(fresh[size - 1] == 1);
}

SCENARIO(idle) {
  compute(1, 1 << 20);
  puts("idle");
  pause();
}
