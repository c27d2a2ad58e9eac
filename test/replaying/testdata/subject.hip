// Launches to capture. Each argument names a scene, which checks its own results.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define REQUIRE(truth)                                      \
  if (!(truth)) {                                           \
    fprintf(stderr, "line %d: %s\n", __LINE__, #truth);     \
    exit(1);                                                \
  }
#define OK(call) REQUIRE((call) == hipSuccess)

template <class T> T *upload(const std::vector<T> &values) {
  T *memory;
  OK(hipMalloc(&memory, values.size() * sizeof(T)));
  OK(hipMemcpy(memory, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return memory;
}

template <class T> T fetch(const T *memory) {
  T value;
  OK(hipMemcpy(&value, memory, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

std::vector<float> ramp(int n) {
  std::vector<float> values(n);
  for (int i = 0; i < n; i++) values[i] = i;
  return values;
}

extern "C" __global__ void axpy(float a, const float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

// Five launches on two buffers that start out equal, beside one that they cannot reach.
void repeated() {
  float *x = upload(ramp(1000)), *unrelated = upload(ramp(777)), *y = upload(ramp(1000));
  for (int i = 0; i < 5; i++) axpy<<<4, 256>>>(2, x, y, 1000);
  REQUIRE(fetch(y + 3) == 33 && fetch(unrelated + 3) == 3);
}

struct Node {
  Node *next;
  long value;
};
struct __attribute__((packed)) List {
  char tag;
  Node **head;
  long *sum;
};

extern "C" __global__ void reverse(List list) {
  Node *done = nullptr;
  long sum = 0;
  for (Node *node = *list.head, *next; node; done = node, node = next) {
    sum = sum * 3 + node->value;
    next = node->next;
    node->next = done;
  }
  *list.head = done;
  *list.sum = sum;
}

// Each node is an allocation of its own, to which only the one before leads.
void list() {
  Node *head = nullptr;
  long want = 0, weight = 1;
  for (int i = 0; i < 20; i++, weight *= 3) {
    head = upload<Node>({{head, i}});
    want += i * weight;
  }
  List list{'l', upload<Node *>({head}), upload<long>({0})};
  reverse<<<1, 1>>>(list);
  REQUIRE(fetch<long>(list.sum) == want);
}

__device__ int twice(int x) { return 2 * x; }
__device__ int square(int x) { return x * x; }
__device__ int (*operations[])(int) = {twice, square};
__constant__ int weights[4];
__device__ int *destination;
__device__ int calls = 5;

extern "C" __global__ void weigh(int which) {
  destination[threadIdx.x] = operations[which](weights[threadIdx.x]) + calls;
  __syncthreads();
  if (threadIdx.x == 0) calls++;
}

// The kernel gets all that it needs from variables.
void globals() {
  int values[] = {3, 5, 7, 9}, *out = upload<int>({0, 0, 0, 0});
  OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), values, sizeof values));
  OK(hipMemcpyToSymbol(HIP_SYMBOL(destination), &out, sizeof out));
  weigh<<<1, 4>>>(0);
  weigh<<<1, 4>>>(1);
  REQUIRE(fetch(out + 2) == 49 + 6);
}

extern "C" __global__ void mirror(const float *begin, const float *end, float *out, float *onHost) {
  extern __shared__ float tile[];
  int n = end - begin, i = threadIdx.y * blockDim.x + threadIdx.x;
  tile[i] = begin[i];
  __syncthreads();
  out[blockIdx.z * n + i] = tile[n - 1 - i] + *onHost + (out - begin);
}

// Input and output are carved from one allocation, and the result depends on their distance.
void carved() {
  float *all = upload(ramp(1024)), *onHost;
  OK(hipHostMalloc(&onHost, 4));
  *onHost = 0.5;
  mirror<<<dim3(1, 1, 2), dim3(16, 8), 512>>>(all + 896, all + 1024, all + 100, onHost);
  REQUIRE(fetch(all + 100) == 1023.5 - 796);
}

extern "C" __global__ void gate(volatile int *open, float *x) {
  while (!*open) __builtin_amdgcn_s_sleep(100);
  x[threadIdx.x] = 7;
}

// The kernel waits for another stream, which waits for what the host does after the launch, and a
// copy waits for the kernel in turn.
void gated() {
  const int n = 1 << 18;
  float *x = upload(ramp(64)), *y = upload(ramp(n)), *result;
  int *open;
  OK(hipHostMalloc(&open, 4, hipHostMallocCoherent));
  OK(hipHostMalloc(&result, 4 * n));
  *open = 0;
  hipStream_t first, second;
  hipEvent_t written;
  OK(hipStreamCreate(&first));
  OK(hipStreamCreate(&second));
  OK(hipEventCreate(&written));
  axpy<<<1, 64, 0, second>>>(0, x, y, 0); // the runtime loads code and makes queues when it first must
  OK(hipMemcpyAsync(result, y, 4 * n, hipMemcpyDeviceToHost, second));
  OK(hipDeviceSynchronize());
  gate<<<1, 64, 0, first>>>(open, x);
  OK(hipEventRecord(written, first));
  OK(hipStreamWaitEvent(second, written, 0));
  axpy<<<1, 64, 0, second>>>(1, x, y, 64);
  axpy<<<1, 64, 0, second>>>(1, x, y, 64);
  OK(hipMemcpyAsync(result, y, 4 * n, hipMemcpyDeviceToHost, second));
  __atomic_store_n(open, 1, __ATOMIC_RELEASE);
  OK(hipDeviceSynchronize());
  REQUIRE(result[1] == 15);
}

extern "C" __global__ void stray(float *x, long far) {
  x[far] = 1; // faults
}

void faulting() {
  stray<<<1, 1>>>(upload(ramp(10)), 1l << 36);
  OK(hipDeviceSynchronize());
}

extern "C" __global__ void chatter(const float *x) {
  printf("%s %d: %6.2f %lx %c%%, and enough text to need more than one packet\n", "lane", -int(threadIdx.x), x[threadIdx.x], 1l << 40, 'z');
}

void printing() {
  chatter<<<1, 3>>>(upload(ramp(3)));
  OK(hipDeviceSynchronize());
}

__device__ int thousands[2];

extern "C" __global__ void gather(int *sum, const int *managed, const int *registered, const int *variable) {
  *sum += *managed + *registered + *variable;
}

// Each argument points to another kind of memory.
void kinds() {
  int *sum = upload<int>({1}), *managed, *registered, *variable, values[] = {0, 4000};
  std::vector<int> own(100, 300);
  OK(hipMallocManaged(&managed, sizeof *managed));
  *managed = 20;
  OK(hipHostRegister(own.data(), own.size() * sizeof(int), 0));
  OK(hipHostGetDevicePointer((void **)&registered, own.data(), 0));
  OK(hipMemcpyToSymbol(HIP_SYMBOL(thousands), values, sizeof values));
  OK(hipGetSymbolAddress((void **)&variable, HIP_SYMBOL(thousands)));
  gather<<<1, 1>>>(sum, managed, registered + 7, variable + 1);
  REQUIRE(fetch(sum) == 4321);
  OK(hipHostUnregister(own.data()));
}

struct PerGPU {
  float *x[2];
};

extern "C" __global__ void halve(PerGPU all, int own) { all.x[own][threadIdx.x] /= 2; }

// Each GPU is told of the other's memory, to which it has no access.
void pair() {
  PerGPU all;
  for (int i : {0, 1}) {
    OK(hipSetDevice(i));
    all.x[i] = upload(ramp(10 + i));
  }
  for (int i : {0, 1}) {
    OK(hipSetDevice(i));
    halve<<<1, 8>>>(all, i);
    REQUIRE(fetch(all.x[i] + 6) == 3);
  }
}

// The code in visitor.hsaco leaves this undefined.
int host_count = 40;

void visited() {
  hipModule_t module;
  hipFunction_t kernel;
  OK(hipModuleLoad(&module, "visitor.hsaco"));
  OK(hipModuleGetFunction(&kernel, module, "visit"));
  OK(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  OK(hipDeviceSynchronize());
  REQUIRE(host_count == 42);
}

// So many MiB of noise, of which the kernel changes a little.
void large(size_t mebibytes) {
  const size_t part = 1 << 18;
  float *x, *y = upload(ramp(1000));
  unsigned *noise, state = 1;
  OK(hipMalloc(&x, mebibytes * 4 * part));
  OK(hipHostMalloc(&noise, 4 * part));
  for (size_t i = 0; i < part; i++) noise[i] = (state = state * 1664525 + 1013904223) >> 2 | 1 << 29;
  for (size_t i = 0; i < mebibytes; i++) {
    noise[0]++;
    OK(hipMemcpy(x + i * part, noise, 4 * part, hipMemcpyHostToDevice));
  }
  axpy<<<4, 256>>>(2, x, y, 1000);
  OK(hipDeviceSynchronize());
}

int main(int argc, char **argv) {
  OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  for (int i = 1; i < argc; i++) {
    std::string scene = argv[i];
    if (scene == "repeated") repeated();
    else if (scene == "list") list();
    else if (scene == "globals") globals();
    else if (scene == "carved") carved();
    else if (scene == "gated") gated();
    else if (scene == "faulting") faulting();
    else if (scene == "printing") printing();
    else if (scene == "kinds") kinds();
    else if (scene == "pair") pair();
    else if (scene == "visited") visited();
    else large(std::stoul(scene));
  }
}
