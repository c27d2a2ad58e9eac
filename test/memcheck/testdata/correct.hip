// Correct uses of memory that a checker could take for bugs. It exits with 0 if each had its effect.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define MUST(truth) \
  if (!(truth)) fprintf(stderr, "line %d: %s\n", __LINE__, #truth), exit(3)
#define HIP(call) MUST((call) == hipSuccess)

__global__ void awaitBuffer(int *volatile *mailbox, volatile int *begun) {
  *begun = 1;
  while (!*mailbox) __builtin_amdgcn_s_sleep(100);
  (*mailbox)[threadIdx.x] = 7;
}

__global__ void add(int *to, int value) { to[threadIdx.x] += value; }

// Uniform loads, which the compiler widens past the ends of these buffers.
struct alignas(16) Three {
  int x, y, z;
};
__global__ void widened(int *__restrict to, const Three *__restrict three, const char *__restrict bytes) {
  *to = three->x + three->y + three->z + *(const char *)__builtin_assume_aligned(bytes, 4);
}

// A pointer to the packet that has been through memory.
__global__ void readPacket(int *to) {
  const unsigned short *volatile packet = (const unsigned short *)__builtin_amdgcn_dispatch_ptr();
  *to = packet[2];
}

static int first(const int *memory) {
  int value;
  HIP(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

static void allocateWhileAKernelRuns() {
  int **mailbox, *begun, *buffer;
  hipStream_t stream;
  HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  HIP(hipHostMalloc(&mailbox, sizeof *mailbox, hipHostMallocCoherent));
  HIP(hipHostMalloc(&begun, sizeof *begun, hipHostMallocCoherent));
  *mailbox = nullptr, *begun = 0;
  awaitBuffer<<<1, 64, 0, stream>>>(mailbox, begun);
  while (!__atomic_load_n(begun, __ATOMIC_ACQUIRE)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  for (int i = 0; i < 20; i++) HIP(hipMalloc(&buffer, 64 * sizeof(int)));
  __atomic_store_n(mailbox, buffer, __ATOMIC_RELEASE);
  HIP(hipStreamSynchronize(stream));
  MUST(first(buffer + 63) == 7);
}

static void churn() {
  hipStream_t stream;
  HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  std::vector<int *> buffers(8);
  for (int round = 0; round < 4; round++) {
    for (size_t i = 0; i < buffers.size(); i++) {
      HIP(hipMalloc(&buffers[i], (i + 1) * sizeof(int)));
      HIP(hipMemsetAsync(buffers[i], 0, (i + 1) * sizeof(int), stream));
      for (size_t j = 0; j <= i; j++) add<<<1, j + 1, 0, stream>>>(buffers[j], 1);
    }
    HIP(hipStreamSynchronize(stream));
    for (size_t i = 0; i < buffers.size(); i++) {
      MUST(first(buffers[i] + i) == int(buffers.size() - i));
      HIP(hipFree(buffers[i]));
    }
  }
}

int main() {
  HIP(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  allocateWhileAKernelRuns();
  std::thread others[] = {std::thread(churn), std::thread(churn), std::thread(churn)};
  for (auto &other : others) other.join();

  int *out, values[] = {1, 2, 3};
  char *three, *byte;
  HIP(hipMalloc(&out, sizeof *out));
  HIP(hipMalloc(&three, sizeof values));
  HIP(hipMalloc(&byte, 1));
  HIP(hipMemcpy(three, values, sizeof values, hipMemcpyHostToDevice));
  HIP(hipMemset(byte, 4, 1));
  widened<<<1, 1>>>(out, (Three *)three, byte);
  MUST(first(out) == 10);
  readPacket<<<1, 5>>>(out);
  MUST(first(out) == 5);
  puts("unharmed");
}
