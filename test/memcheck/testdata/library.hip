// Gives the prebuilt rocSPARSE a buffer that is too short.
#include <hip/hip_runtime.h>
#include <rocsparse/rocsparse.h>

#include <vector>

#define OK(call) \
  if (call) return 3

template <class T> T *device(const std::vector<T> &values) {
  T *memory = nullptr;
  if (hipMalloc(&memory, values.size() * sizeof(T)) || hipMemcpy(memory, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice)) exit(3);
  return memory;
}

int main() {
  OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  rocsparse_handle handle;
  OK(rocsparse_create_handle(&handle));
  // Three elements are gathered into room for two.
  float *from = device<float>({1, 2, 3, 4}), *to = device<float>({0, 0}), got[2];
  OK(rocsparse_sgthr(handle, 3, from, to, device<int>({3, 1, 0}), rocsparse_index_base_zero));
  OK(hipMemcpy(got, to, sizeof got, hipMemcpyDeviceToHost));
  OK(got[0] != 4 || got[1] != 2);
  puts("unharmed");
}
