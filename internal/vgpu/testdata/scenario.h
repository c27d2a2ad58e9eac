// Each test program holds several scenarios, and runs those that its arguments name.
#pragma once
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(condition)                                                        \
  do {                                                                          \
    if (!(condition)) {                                                         \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);   \
      exit(1);                                                                  \
    }                                                                           \
  } while (0)
#define HIP(call) CHECK((call) == hipSuccess)

static std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                                          \
  static void name();                                                           \
  [[maybe_unused]] static bool has_##name = (scenarios[#name] = name);          \
  static void name()

template <class T> T *on_device(const std::vector<T> &values) {
  T *device;
  HIP(hipMalloc(&device, values.size() * sizeof(T)));
  HIP(hipMemcpy(device, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return device;
}

template <class T> std::vector<T> from_device(const T *device, size_t count) {
  std::vector<T> values(count);
  HIP(hipMemcpy(values.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
  return values;
}

extern "C" __global__ void add(int *data, int amount) { data[blockIdx.x * blockDim.x + threadIdx.x] += amount; }

// A round trip that would show any mix-up with another caller's memory.
inline void compute(int seed, size_t count = 256) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), seed);
  int *device = on_device(values);
  add<<<1, 256>>>(device, seed);
  for (int i = 0; i < 256; i++) values[i] += seed;
  CHECK(from_device(device, count) == values);
  HIP(hipFree(device));
}

int main(int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  for (int i = 1; i < argc; i++) {
    scenarios.at(argv[i])();
    printf("%s done\n", argv[i]);
  }
}
