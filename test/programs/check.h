// What the test programs share: device buffers, seeded inputs, and checks against the CPU.
//
// Each check prints its name and a digest of the GPU's bytes, so two runs that compute the same bytes print
// the same text. A failed check is described on standard error and makes finish() return 1.
#pragma once

#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define BOTH __host__ __device__
#define NOINLINE __attribute__((noinline))

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = unsigned long long;
using i64 = long long;
using std::vector;

// OK ends the program if a call to HIP or one of its libraries fails. They all use 0 for success.
#define OK(...) requireSuccess(static_cast<int>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

inline void requireSuccess(int status, const char *call, const char *file, int line) {
  if (status == 0) return;
  fprintf(stderr, "%s:%d: %s returned %d\n", file, line, call, status);
  exit(1);
}

// start makes the host sleep while it waits, which leaves the cores to the virtual GPU.
inline void start() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
}

inline int failures;

inline int finish() {
  OK(hipGetLastError());
  OK(hipDeviceSynchronize());
  puts(failures ? "FAILED" : "PASSED");
  return failures != 0;
}

BOTH inline u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  x = (x ^ x >> 15) * 0x846ca68bu;
  return x ^ x >> 16;
}

// unit maps i to a number in [0, 1) that has no pattern.
BOTH inline float unit(u32 i) { return (mix(i) >> 8) * 0x1p-24f; }

template <class F> auto generate(size_t n, F f) {
  vector<decltype(f(0u))> values(n);
  for (size_t i = 0; i < n; i++) values[i] = f(static_cast<u32>(i));
  return values;
}

inline vector<u32> noise(size_t n, u32 seed = 1) {
  return generate(n, [=](u32 i) { return mix(i + seed * 0x9e3779b9u); });
}

__device__ inline u32 globalIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }

inline u32 groupsFor(size_t n, u32 groupSize) { return (n + groupSize - 1) / groupSize; }

// Buffer is an array in device memory. It starts as zeros or as a copy of a vector.
template <class T> class Buffer {
public:
  explicit Buffer(size_t n) : Buffer(vector<T>(n)) {}
  explicit Buffer(const vector<T> &values) : count(values.size()) {
    OK(hipMalloc(&address, count ? bytes() : 1));
    write(values);
  }
  Buffer(const Buffer &) = delete;
  Buffer &operator=(const Buffer &) = delete;
  ~Buffer() { OK(hipFree(address)); }

  operator T *() const { return address; }
  T *data() const { return address; }
  size_t size() const { return count; }
  size_t bytes() const { return count * sizeof(T); }

  void write(const vector<T> &values) { OK(hipMemcpy(address, values.data(), bytes(), hipMemcpyHostToDevice)); }

  vector<T> read() const {
    vector<T> values(count);
    OK(hipGetLastError());
    OK(hipMemcpy(values.data(), address, bytes(), hipMemcpyDeviceToHost));
    return values;
  }

private:
  T *address = nullptr;
  size_t count;
};

inline void printDigest(const char *name, const void *data, size_t size) {
  u64 hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < size; i++) hash = (hash ^ static_cast<const u8 *>(data)[i]) * 0x100000001b3;
  printf("%s %016llx\n", name, hash);
}

inline bool expect(const char *name, bool holds) {
  if (!holds) {
    fprintf(stderr, "%s: does not hold\n", name);
    failures++;
  }
  return holds;
}

inline void printBytes(const char *label, const void *data, size_t size) {
  fputs(label, stderr);
  while (size--) fprintf(stderr, "%02x", static_cast<const u8 *>(data)[size]);
}

// expectEqual compares bytes, so T must have no padding.
template <class T> void expectEqual(const char *name, const vector<T> &got, const vector<T> &want) {
  printDigest(name, got.data(), got.size() * sizeof(T));
  if (!expect(name, got.size() == want.size() && !got.empty())) return;
  for (size_t i = 0; i < got.size(); i++) {
    if (memcmp(&got[i], &want[i], sizeof(T)) == 0) continue;
    fprintf(stderr, "%s: element %zu of %zu", name, i, got.size());
    printBytes(" is 0x", &got[i], sizeof(T));
    printBytes(", the CPU has 0x", &want[i], sizeof(T));
    fputc('\n', stderr);
    failures++;
    return;
  }
}

// expectClose allows an error of tolerance times the larger of floor and the expected value.
template <class T, class U>
void expectClose(const char *name, const vector<T> &got, const vector<U> &want, double tolerance, double floor = 1) {
  printDigest(name, got.data(), got.size() * sizeof(T));
  if (!expect(name, got.size() == want.size() && !got.empty())) return;
  for (size_t i = 0; i < got.size(); i++) {
    double g = got[i], w = want[i];
    if (g == w || (std::isnan(g) && std::isnan(w))) continue;
    if (std::isfinite(w) && std::fabs(g - w) <= tolerance * std::fmax(floor, std::fabs(w))) continue;
    fprintf(stderr, "%s: element %zu of %zu is %.17g, the CPU has %.17g\n", name, i, got.size(), g, w);
    failures++;
    return;
  }
}

template <auto F, class In, class Out> __global__ void each(const In *in, Out *out, u32 n) {
  u32 i = globalIndex();
  if (i < n) out[i] = F(in[i]);
}

// onGPU applies F to each input in a kernel of its own.
template <auto F, class In> auto onGPU(const vector<In> &inputs) {
  using Out = decltype(F(inputs[0]));
  Buffer<In> in(inputs);
  Buffer<Out> out(inputs.size());
  each<F, In, Out><<<groupsFor(inputs.size(), 128), 128>>>(in, out, inputs.size());
  return out.read();
}

// expectSame checks that F gives the same bytes on the GPU as on the CPU.
template <auto F, class In> void expectSame(const char *name, const vector<In> &inputs) {
  expectEqual(name, onGPU<F>(inputs), generate(inputs.size(), [&](u32 i) { return F(inputs[i]); }));
}
