// What HIP programs ask of the driver and the command processor.
#include "scenario.h"

#include <hip/hip_cooperative_groups.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <thread>

static std::vector<char> noise(size_t size) {
  std::vector<char> bytes(size);
  for (size_t i = 0; i < size; i++) bytes[i] = i * 2654435761u >> 13;
  return bytes;
}

SCENARIO(copies) {
  for (size_t size : {1, 1000, 70001, 5 << 20, 40 << 20}) { // staged or pinned, by size
    auto in = noise(size + 3);
    char *device = on_device(in);
    std::vector<char> out(size + 2);
    HIP(hipMemcpy(&out[1], device + 3, size, hipMemcpyDeviceToHost));
    CHECK(std::equal(in.begin() + 3, in.end(), out.begin() + 1) && !out.front() && !out.back());
    HIP(hipFree(device));
  }
}

SCENARIO(rectangles) {
  const size_t pitch = 256, rows = 20;
  char *host, *device = on_device(std::vector<char>(2 * pitch * rows));
  HIP(hipHostMalloc(&host, pitch * rows));
  auto in = noise(pitch * rows);
  memcpy(host, in.data(), in.size());
  for (size_t width : {96, 101}) {
    HIP(hipMemcpy2D(device + 8, 2 * pitch, host + 4, pitch, width, rows, hipMemcpyHostToDevice));
    auto out = from_device(device, 2 * pitch * rows);
    for (size_t y = 0; y < rows; y++)
      for (size_t x = 0; x < 2 * pitch; x++)
        CHECK(out[y * 2 * pitch + x] == (x >= 8 && x < 8 + width ? in[y * pitch + x - 4] : 0));
  }
}

__global__ void count(int *counter) { atomicAdd(counter, 1); }

SCENARIO(atomics_on_device_memory) {
  int *counter = on_device(std::vector<int>{7});
  count<<<16, 64>>>(counter);
  CHECK(from_device(counter, 1)[0] == 7 + 1024);
}

SCENARIO(atomics_on_pinned_memory) {
  int *counter;
  HIP(hipHostMalloc(&counter, 4));
  *counter = 7;
  count<<<16, 64>>>(counter);
  HIP(hipDeviceSynchronize());
  CHECK(*counter == 7 + 1024);
}

SCENARIO(atomics_on_registered_memory) {
  std::vector<int> host(5000, 7);
  int *device;
  HIP(hipHostRegister(host.data(), host.size() * 4, hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer((void **)&device, host.data(), 0));
  count<<<16, 64>>>(device + 4999);
  add<<<4, 256>>>(device, 1);
  HIP(hipDeviceSynchronize());
  CHECK(host[4999] == 7 + 1024 && host[1023] == 8 && host[1024] == 7);
  HIP(hipHostUnregister(host.data()));
}

__global__ void count_with_host(int *counter) {
  for (int i = 0; i < 2000; i++) atomicAdd_system(counter, 1);
}

// Only if the GPU has the very same pages is no count lost.
SCENARIO(atomics_shared_with_host) {
  int file = memfd_create("counter", 0), *device, by_host = 0;
  CHECK(!ftruncate(file, 3 * 4096));
  int *host = (int *)mmap(nullptr, 2 * 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 4096) + 1024;
  HIP(hipHostRegister(host, 4096, hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer((void **)&device, host, 0));
  count_with_host<<<1, 1>>>(device);
  do {
    for (int i = 0; i < 1000; i++, by_host++) __atomic_add_fetch(host, 1, __ATOMIC_SEQ_CST);
  } while (hipStreamQuery(nullptr) == hipErrorNotReady);
  CHECK(*host == by_host + 2000);
  HIP(hipHostUnregister(host));
}

SCENARIO(pageable_memory) {
  std::vector<int> host(5000, 7);
  count<<<16, 64>>>(&host[4999]);
  add<<<16, 256>>>(&host[1], 1);
  HIP(hipDeviceSynchronize());
  CHECK(host[4999] == 7 + 1024 && host[0] == 7 && host[1] == 8 && host[4096] == 8 && host[4097] == 7);
}

SCENARIO(managed_memory) {
  int *data;
  HIP(hipMallocManaged(&data, 256 * 4));
  std::iota(data, data + 256, 0);
  add<<<1, 256>>>(data, 5);
  HIP(hipDeviceSynchronize());
  CHECK(data[0] == 5 && data[255] == 260);
  HIP(hipFree(data));
}

SCENARIO(streams_and_events) {
  int *data = on_device(std::vector<int>(64));
  hipStream_t streams[6];
  hipEvent_t first, last;
  for (auto &stream : streams) HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  HIP(hipEventCreate(&first));
  HIP(hipEventCreateWithFlags(&last, hipEventBlockingSync));
  HIP(hipEventRecord(first, streams[0]));
  HIP(hipEventSynchronize(first));
  usleep(30000);
  for (int i = 0; i < 60; i++) {
    if (i) HIP(hipStreamWaitEvent(streams[i % 6], last, 0));
    add<<<1, 64, 0, streams[i % 6]>>>(data, 1);
    HIP(hipEventRecord(last, streams[i % 6]));
  }
  HIP(hipEventSynchronize(last));
  float milliseconds;
  HIP(hipEventElapsedTime(&milliseconds, first, last));
  CHECK(milliseconds > 29 && from_device(data, 64) == std::vector<int>(64, 60));
}

SCENARIO(graph) {
  int *data = on_device(std::vector<int>(64));
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t ready;
  HIP(hipStreamCreate(&stream));
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add<<<1, 64, 0, stream>>>(data, 1);
  add<<<1, 64, 0, stream>>>(data, 10);
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&ready, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 3; i++) HIP(hipGraphLaunch(ready, stream));
  HIP(hipStreamSynchronize(stream));
  CHECK(from_device(data, 64) == std::vector<int>(64, 33));
}

template <int size> __global__ void use_scratch(int *data) {
  volatile int table[size];
  for (int i = 0; i < size; i += size / 16) table[i] = i + threadIdx.x;
  __syncthreads();
  data[blockIdx.x * blockDim.x + threadIdx.x] += table[blockIdx.x % 16 * (size / 16)];
}

// The third size is more than the runtime leaves with a queue.
SCENARIO(scratch) {
  int *data = on_device(std::vector<int>(40 * 128));
  use_scratch<16><<<40, 128>>>(data);
  use_scratch<1024><<<40, 128>>>(data);
  use_scratch<16384><<<40, 128>>>(data);
  use_scratch<16><<<40, 128>>>(data);
  auto out = from_device(data, 40 * 128);
  for (int i = 0; i < 40 * 128; i++) CHECK(out[i] == 4 * (i % 128) + i / 128 % 16 * (1 + 64 + 1024 + 1));
}

__global__ void pass_round(int *data) {
  auto grid = cooperative_groups::this_grid();
  int value = blockIdx.x;
  for (int round = 0; round < 3; round++) {
    if (!threadIdx.x) data[blockIdx.x] = value;
    grid.sync();
    value = data[(blockIdx.x + 1) % gridDim.x];
    grid.sync();
  }
  if (!threadIdx.x) data[blockIdx.x] = value;
}

SCENARIO(cooperative_launch) {
  hipDeviceProp_t device;
  int per_unit;
  HIP(hipGetDeviceProperties(&device, 0));
  HIP(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, pass_round, 128, 0));
  int groups = per_unit * device.multiProcessorCount, *data = on_device(std::vector<int>(groups));
  void *arguments[] = {&data};
  CHECK(device.cooperativeLaunch && groups > 3);
  HIP(hipLaunchCooperativeKernel((void *)pass_round, groups, 128, arguments, 0, nullptr));
  auto out = from_device(data, groups);
  for (int i = 0; i < groups; i++) CHECK(out[i] == (i + 3) % groups);
}

__global__ void talk() {
  if (threadIdx.x == 70) printf("group %d says %s\n", int(blockIdx.x), "hello");
}

SCENARIO(device_printf) {
  talk<<<2, 128>>>();
  HIP(hipDeviceSynchronize());
}

__global__ void use_heap(int *out) {
  volatile int *cell = (int *)malloc(64);
  cell[15] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = cell[15];
  free((void *)cell);
}

SCENARIO(device_malloc) {
  int *data = on_device(std::vector<int>(8));
  use_heap<<<1, 8>>>(data);
  CHECK(from_device(data, 8) == (std::vector<int>{0, 1, 2, 3, 4, 5, 6, 7}));
}

SCENARIO(thousands_of_objects) {
  std::vector<int *> blocks(3000);
  std::vector<hipEvent_t> events(5000); // the driver has events for 4096 signals
  for (auto &block : blocks) HIP(hipHostMalloc(&block, 256));
  for (auto &event : events) HIP(hipEventCreate(&event));
  for (size_t i = 0; i < events.size(); i++) {
    if (i < blocks.size()) add<<<1, 1>>>(blocks[i], i);
    HIP(hipEventRecord(events[i]));
  }
  HIP(hipEventSynchronize(events.back()));
  for (size_t i = 0; i < blocks.size(); i++) CHECK(*blocks[i] == int(i));
  for (auto block : blocks) HIP(hipHostFree(block));
  for (auto event : events) HIP(hipEventDestroy(event));
}

SCENARIO(out_of_memory) {
  size_t unused, total;
  void *first, *second;
  HIP(hipMemGetInfo(&unused, &total));
  CHECK(hipMalloc(&first, total + 4096) == hipErrorOutOfMemory);
  HIP(hipMalloc(&first, total / 4 * 3));
  CHECK(hipMalloc(&second, total / 2) == hipErrorOutOfMemory);
  HIP(hipFree(first));
  HIP(hipMalloc(&second, total / 2));
  HIP(hipFree(second));
  (void)hipGetLastError();
}

SCENARIO(threads) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 48; i++) threads.emplace_back([i] { compute(i, i % 8 ? 256 : 1 << 20); });
  for (auto &thread : threads) thread.join();
}

SCENARIO(peers) {
  int count, *data[2];
  HIP(hipGetDeviceCount(&count));
  CHECK(count == 2);
  for (int i : {1, 0}) {
    HIP(hipSetDevice(i));
    compute(i);
    data[i] = on_device(std::vector<int>(1 << 20, i));
  }
  HIP(hipDeviceEnablePeerAccess(1, 0));
  add<<<1, 64>>>(data[1], 4);
  HIP(hipDeviceSynchronize());
  HIP(hipMemcpyPeer(data[0], 0, data[1], 1, 4 << 20));
  auto out = from_device(data[0], 1 << 20);
  CHECK(out[63] == 5 && out[64] == 1 && out.back() == 1);
}

// The rest end in a fault.

static void add_at(int *address) {
  printf("address %p\n", address);
  add<<<1, 1>>>(address, 1);
  (void)hipDeviceSynchronize();
}

SCENARIO(unpinned_memory) { add_at(new int); }

SCENARIO(freed_memory) {
  int *data = on_device(std::vector<int>(1 << 20));
  add<<<1, 1>>>(data, 1);
  HIP(hipHostMalloc(&data, 8 << 20));
  HIP(hipHostFree(data));
  add_at(data + 5);
}

SCENARIO(peer_without_access) {
  HIP(hipSetDevice(1));
  int *data = on_device(std::vector<int>(1 << 20));
  HIP(hipSetDevice(0));
  add_at(data);
}

extern "C" __global__ void insist(int value) { assert(value == 1); }

SCENARIO(device_assert) {
  insist<<<1, 1>>>(2);
  (void)hipDeviceSynchronize();
}
