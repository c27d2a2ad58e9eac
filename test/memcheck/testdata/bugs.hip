// Seeded bugs. Each bad line ends in "bug: KIND ACCESS SPACE LANES", with how many lanes go wrong there.
// The program exits with 0 if the bad accesses had no effect and the good ones did.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define MUST(truth) \
  if (!(truth)) fprintf(stderr, "line %d: %s\n", __LINE__, #truth), exit(3)
#define HIP(call) MUST((call) == hipSuccess)
#define KERNEL extern "C" __global__ void
#define NOINLINE __device__ __attribute__((noinline))
#define INDEX int(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL store_past_end(int *to, int n) {
  if (INDEX <= n)
    to[INDEX] = 7; // bug: out-of-bounds store global 1
}

KERNEL load_past_end(int *to, const int *from) {
  int value = from[INDEX + 1]; // bug: out-of-bounds load global 1
  to[INDEX] = value;
}

KERNEL store_into_neighbour(int *page) {
  page[INDEX + 1] = 7; // bug: out-of-bounds store global 1
}

KERNEL store_before_start(int *to) {
  to[INDEX - 1] = 7; // bug: out-of-bounds store global 1
}

KERNEL load_before_start(int *to, const int *from) {
  int value = from[INDEX - 1]; // bug: out-of-bounds load global 1
  to[INDEX] = value;
}

KERNEL byte_past_odd_size(char *to) {
  to[INDEX] = 7; // bug: out-of-bounds store global 1
}

typedef int four __attribute__((ext_vector_type(4)));

KERNEL vector_over_end(four *to, const four *from) {
  four value = from[INDEX]; // bug: out-of-bounds load global 1
  to[INDEX] = value;
}

KERNEL atomic_past_end(int *bins, int shift) {
  __atomic_fetch_add(&bins[INDEX + shift], 1, __ATOMIC_RELAXED); // bug: out-of-bounds atomic global 3
}

KERNEL store_after_free(int *gone) {
  gone[INDEX] = 7; // bug: use-after-free store global 64
}

KERNEL load_after_free(int *to, const int *gone) {
  int value = gone[INDEX]; // bug: use-after-free load global 64
  to[INDEX] = value;
}

NOINLINE void put(int *to, int i) {
  to[i] = 7; // bug: out-of-bounds store global 1
}

KERNEL in_callee(int *to) { put(to, INDEX + 1); }

NOINLINE int get(const int *from, int i) {
  return from[i]; // bug: out-of-bounds load global 2
}

NOINLINE int ignore(const int *, int i) { return i; }

KERNEL through_function_pointer(int *to, const int *from, int shift) {
  int (*volatile function)(const int *, int) = shift ? get : ignore;
  to[INDEX] = function(from, INDEX + shift);
}

KERNEL uniform_past_end(int *__restrict to, const int *__restrict from, int i) {
  int value = from[i]; // bug: out-of-bounds load global 1
  to[INDEX] = value;
}

KERNEL null_pointer(int *nothing) {
  nothing[INDEX] = 7; // bug: out-of-bounds store global 5
}

KERNEL wild_index(int *to, const int *from, const long *indices) {
  long index = indices[INDEX];
  int value = from[index]; // bug: out-of-bounds load global 2
  to[INDEX] = value;
}

KERNEL through_table(int **rows, int width) {
  int *row = rows[INDEX % 4];
  row[INDEX / 4 % (width + 1)] = 7; // bug: out-of-bounds store global 4
}

KERNEL past_pinned(int *to) {
  to[INDEX + 1] = 7; // bug: out-of-bounds store global 1
}

KERNEL past_managed(int *to) {
  to[INDEX + 1] = 7; // bug: out-of-bounds store global 1
}

KERNEL past_registered(int *to) {
  to[INDEX + 1] = 7; // bug: out-of-bounds store global 1
}

KERNEL past_lds(int *to, int shift) {
  __shared__ int tile[64];
  tile[threadIdx.x + shift] = 7; // bug: out-of-bounds store shared 1
  __syncthreads();
  to[INDEX] = tile[63 - threadIdx.x / 2];
}

KERNEL before_dynamic_lds(int *to, int shift) {
  extern __shared__ int line[];
  line[threadIdx.x] = 7;
  __syncthreads();
  int value = line[int(threadIdx.x) - shift]; // bug: out-of-bounds load shared 1
  to[INDEX] = value;
}

NOINLINE void putAnywhere(int *to, int i) {
  to[i] = 7; // bug: out-of-bounds store shared 1
}

KERNEL past_lds_by_flat(int *to, int shift) {
  __shared__ int tile[64];
  putAnywhere(tile, threadIdx.x + shift);
  putAnywhere(to, threadIdx.x);
  __syncthreads();
  to[INDEX] = tile[63 - threadIdx.x / 2];
}

KERNEL outside_scratch(int *to, int far) {
  volatile int own[40];
  for (int i = 0; i < 40; i++) own[i] = 7;
  int index = threadIdx.x == 9 ? far : threadIdx.x % 40;
  own[index] = 7; // bug: out-of-bounds store scratch 2
  to[INDEX] = own[threadIdx.x % 40];
}

KERNEL off_by_a_row(int *image, int width) {
  int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width)
    image[y * width + x] = 7; // bug: out-of-bounds store global 30
}

KERNEL in_a_loop(int *to, const int *from, int n) {
  int sum = 0;
#pragma nounroll
  for (int i = INDEX; i <= n; i += blockDim.x)
    sum += from[i]; // bug: out-of-bounds load global 3
  to[INDEX] = sum;
}

KERNEL flood(char *to, int rounds) {
#pragma nounroll
  for (int i = 0; i < rounds; i++)
    ((volatile char *)to)[1 + INDEX + i] = 7; // bug: out-of-bounds store global 1048576
}

template <class T> T *device(size_t n, T value = 1) {
  T *memory;
  HIP(hipMalloc(&memory, n * sizeof(T)));
  HIP(hipMemcpy(memory, std::vector<T>(n, value).data(), n * sizeof(T), hipMemcpyHostToDevice));
  return memory;
}

template <class T> long sum(const T *memory, size_t n) {
  std::vector<T> values(n);
  HIP(hipMemcpy(values.data(), memory, n * sizeof(T), hipMemcpyDeviceToHost));
  long total = 0;
  for (T value : values) total += value;
  return total;
}

static void aroundTheEnds(int *out) {
  int *a = device<int>(1000);
  store_past_end<<<4, 256>>>(a, 1000);
  MUST(sum(a, 1000) == 7000);
  load_past_end<<<1, 100>>>(out, device<int>(100));
  MUST(sum(out, 100) == 99);

  int *pages[] = {device<int>(1024), device<int>(1024), device<int>(1024)};
  store_into_neighbour<<<4, 256>>>(pages[1]);
  store_before_start<<<1, 64>>>(pages[1]);
  MUST(sum(pages[0], 1024) == 1024 && sum(pages[1], 1024) == 7 * 1024 && sum(pages[2], 1024) == 1024);
  load_before_start<<<1, 64>>>(out, pages[0]);
  MUST(sum(out, 64) == 63);

  char *text = device<char>(13);
  byte_past_odd_size<<<1, 14>>>(text);
  MUST(sum(text, 13) == 7 * 13);
  vector_over_end<<<1, 8>>>((four *)out, (four *)device<int>(31));
  MUST(sum(out, 32) == 28);
  int *bins = device<int>(64);
  atomic_past_end<<<1, 64>>>(bins, 3);
  MUST(sum(bins, 64) == 64 + 61);
  uniform_past_end<<<1, 1>>>(out, device<int>(10), 10);
  MUST(sum(out, 1) == 0);
  off_by_a_row<<<dim3(2, 3), dim3(16, 4)>>>(device<int>(30 * 11), 30);
  for (int i = 0; i < 3; i++) in_a_loop<<<1, 64>>>(out, a, 1000);
  MUST(sum(out, 64) == 7000);
}

static void afterFree(int *out) {
  int *gone = device<int>(64);
  HIP(hipFree(gone));
  int *next = device<int>(64);
  store_after_free<<<1, 64>>>(gone);
  load_after_free<<<1, 64>>>(out, gone);
  MUST(sum(next, 64) == 64 && sum(out, 64) == 0);
}

static void indirectly(int *out) {
  in_callee<<<1, 64>>>(device<int>(64));
  through_function_pointer<<<1, 64>>>(out, device<int>(64), 2);
  MUST(sum(out, 64) == 62);
  null_pointer<<<1, 5>>>(nullptr);

  long *indices = device<long>(64, 0), wild[] = {1l << 40, -(1l << 59)};
  HIP(hipMemcpy(indices + 20, wild, sizeof wild, hipMemcpyHostToDevice));
  wild_index<<<1, 64>>>(out, device<int>(1), indices);
  MUST(sum(out, 64) == 62);

  int *rows[] = {device<int>(15), device<int>(15), device<int>(15), device<int>(15)}, **table = device<int *>(4, nullptr);
  HIP(hipMemcpy(table, rows, sizeof rows, hipMemcpyHostToDevice));
  through_table<<<1, 64>>>(table, 15);
  for (int *row : rows) MUST(sum(row, 15) == 7 * 15);
}

static void onTheHost() {
  int *pinned, *managed, *alias;
  std::vector<int> own(100, 1);
  HIP(hipHostMalloc(&pinned, 64 * sizeof(int)));
  HIP(hipMallocManaged(&managed, 64 * sizeof(int)));
  HIP(hipHostRegister(own.data(), 64 * sizeof(int), 0));
  HIP(hipHostGetDevicePointer((void **)&alias, own.data(), 0));
  past_pinned<<<1, 64>>>(pinned);
  past_managed<<<1, 64>>>(managed);
  past_registered<<<1, 64>>>(alias);
  HIP(hipDeviceSynchronize());
  MUST(pinned[63] == 7 && managed[63] == 7 && own[63] == 7 && own[64] == 1);
  HIP(hipHostUnregister(own.data()));
}

static void inLocalMemory(int *out) {
  past_lds<<<1, 64>>>(out, 1);
  MUST(sum(out, 64) == 7 * 64);
  before_dynamic_lds<<<1, 64, 64 * sizeof(int)>>>(out, 1);
  MUST(sum(out, 64) == 7 * 63);
  past_lds_by_flat<<<1, 64>>>(out, 1);
  MUST(sum(out, 64) == 7 * 64);
  for (int far : {-5000, 5000}) {
    outside_scratch<<<1, 64>>>(out, far);
    MUST(sum(out, 64) == 7 * 64);
  }
}

int main() {
  HIP(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  int *out = device<int>(256);
  aroundTheEnds(out);
  afterFree(out);
  indirectly(out);
  onTheHost();
  inLocalMemory(out);
  flood<<<4, 256>>>(device<char>(1), 1024);
  HIP(hipDeviceSynchronize());
  puts("unharmed");
}
