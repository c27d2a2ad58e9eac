// A HIP program that plays the scene that its argument names, and exits 0 if the GPU's result is right.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define MUST(call) ((call) == hipSuccess ? (void)0 : (std::puts(#call), std::exit(3)))

__global__ void bump(unsigned *counter) {
  if (threadIdx.x == 0) atomicAdd(counter, 1);
}

__global__ void wild(unsigned *good, unsigned *bad) {
  unsigned *target = threadIdx.x == 5 ? bad : good;
  *target = threadIdx.x; // the wild store
}

__global__ void gate(volatile unsigned *open) {
  while (!*open) __builtin_amdgcn_s_sleep(100);
}

static unsigned *counter;

static void launch(int count, hipStream_t stream = nullptr) {
  for (int i = 0; i < count; i++) bump<<<1, 64, 0, stream>>>(counter);
  MUST(hipGetLastError());
}

static unsigned threads() {
  std::vector<std::thread> workers;
  for (int i = 0; i < 6; i++)
    workers.emplace_back([] {
      for (int round = 0; round < 5; round++) {
        hipStream_t stream;
        MUST(hipStreamCreate(&stream));
        launch(10, stream);
        MUST(hipStreamSynchronize(stream));
        MUST(hipStreamDestroy(stream));
      }
    });
  for (auto &worker : workers) worker.join();
  return 6 * 5 * 10;
}

// The launches must all fit into the queue, since nothing leaves it before the last is made.
static unsigned gated(int count) {
  unsigned *open;
  MUST(hipHostMalloc(&open, sizeof *open));
  *open = 0;
  gate<<<1, 1>>>(open);
  launch(count);
  __atomic_store_n(open, 1, __ATOMIC_RELEASE);
  return count;
}

static unsigned module(const char *path) {
  hipModule_t module;
  hipFunction_t kernel;
  MUST(hipModuleLoad(&module, path));
  MUST(hipModuleGetFunction(&kernel, module, "use_host"));
  MUST(hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, nullptr, nullptr));
  return 0;
}

unsigned host_total = 40, host_static = 7;

int main(int, char **argv) {
  std::string scene = argv[1];
  MUST(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  MUST(hipMalloc(&counter, sizeof *counter));
  MUST(hipMemset(counter, 0, sizeof *counter));
  unsigned want = 0, got;
  if (scene == "launch") launch(want = std::atoi(argv[2]));
  if (scene == "gated") want = gated(std::atoi(argv[2]));
  if (scene == "threads") want = threads();
  if (scene == "module") want = module(argv[2]);
  if (scene == "wild") {
    launch(2);
    wild<<<1, 64>>>(counter, reinterpret_cast<unsigned *>(0xdead0000));
  }
  MUST(hipDeviceSynchronize());
  MUST(hipMemcpy(&got, counter, sizeof got, hipMemcpyDeviceToHost));
  std::printf("%u %u\n", got, host_total);
  return got != want;
}
