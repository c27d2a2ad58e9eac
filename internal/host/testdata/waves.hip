// Launches kernels as its arguments say, and checks what they compute.
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>
#include <vector>

static void check(hipError_t status) {
  if (status == hipSuccess) return;
  printf("%s\n", hipGetErrorString(status));
  exit(3);
}

// Its eight instructions s_sleep are sites for probes.
extern "C" __global__ void KERNEL(unsigned *values, unsigned add) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
  for (int site = 0; site < 8; site++) asm volatile("s_sleep 0");
  values[i] += add;
}

using Kernel = void (*)(unsigned *, unsigned);

static void launch(Kernel kernel, unsigned waves, unsigned add, hipStream_t stream = nullptr, unsigned times = 1) {
  std::vector<unsigned> values(64 * waves, 5);
  unsigned *device;
  size_t bytes = values.size() * sizeof(unsigned);
  check(hipMalloc(&device, bytes));
  check(hipMemcpy(device, values.data(), bytes, hipMemcpyHostToDevice));
  unsigned group = waves % 4 ? 64 : 256;
  for (unsigned i = 0; i < times; i++) hipLaunchKernelGGL(kernel, values.size() / group, group, 0, stream, device, add);
  check(hipGetLastError());
  check(hipStreamSynchronize(stream));
  check(hipMemcpy(values.data(), device, bytes, hipMemcpyDeviceToHost));
  for (unsigned value : values)
    if (value != 5 + add * times) exit(4);
}

#ifdef LIBRARY
extern "C" void launchInLibrary(unsigned waves) { launch(KERNEL, waves, 3); }
#else
extern "C" __global__ void second(unsigned *values, unsigned add) {
  asm volatile("s_sleep 0");
  values[blockIdx.x * blockDim.x + threadIdx.x] += add;
}

// Each of two dispatches waits in its first wave for the other, so they overlap for certain.
extern "C" __global__ void meet(unsigned *arrived, unsigned me) {
  asm volatile("s_sleep 0");
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    atomicExch(&arrived[me], 1);
    while (!atomicAdd(&arrived[1 - me], 0)) __builtin_amdgcn_s_setprio(0);
  }
  asm volatile("s_sleep 0");
}

extern "C" __global__ void divide(float *values) {
  float x = threadIdx.x, below = x - values[0];
  values[1 + threadIdx.x] = (x - 7) / below; // NaN here
}

static void meetOnTwoStreams() {
  unsigned *arrived, zeros[2] = {};
  hipStream_t streams[2];
  check(hipMalloc(&arrived, sizeof zeros));
  check(hipMemcpy(arrived, zeros, sizeof zeros, hipMemcpyHostToDevice));
  for (auto &stream : streams) check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  for (unsigned me = 0; me < 2; me++) meet<<<8, 64, 0, streams[me]>>>(arrived, me);
  check(hipDeviceSynchronize());
}

static void inThreads(unsigned waves) {
  int gpus;
  check(hipGetDeviceCount(&gpus));
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++)
    threads.emplace_back([=] {
      hipStream_t stream;
      check(hipSetDevice(i % gpus));
      check(hipStreamCreate(&stream));
      launch(KERNEL, waves, i, stream, 10);
      check(hipStreamDestroy(stream));
    });
  for (auto &thread : threads) thread.join();
}

int main(int count, char **words) {
  check(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  for (int i = 1; i + 1 < count; i += 2) {
    std::string verb = words[i];
    unsigned n = atoi(words[i + 1]);
    if (verb == "first") launch(KERNEL, n, 1);
    if (verb == "second") launch(second, n, 2);
    if (verb == "often") launch(KERNEL, 1, 1, nullptr, n);
    if (verb == "threads") inThreads(n);
    if (verb == "meet") meetOnTwoStreams();
    if (verb == "library") ((void (*)(unsigned))dlsym(dlopen(words[i + 1], RTLD_NOW), "launchInLibrary"))(2);
    if (verb == "divide") {
      float *values, first = n;
      check(hipMalloc(&values, 65 * sizeof(float)));
      check(hipMemcpy(values, &first, sizeof first, hipMemcpyHostToDevice));
      divide<<<1, 64>>>(values);
      check(hipDeviceSynchronize());
    }
  }
  puts("right");
}
#endif
