// Memory of each kind, and the calls that red zones and holding back could break. It exits with 0 if all work.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <hsa/hsa_ext_amd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <vector>

#define MUST(truth) \
  if (!(truth)) fprintf(stderr, "line %d: %s\n", __LINE__, #truth), exit(1)
#define HIP(call) MUST((call) == hipSuccess)

__global__ void mark(char *to, char value) { to[threadIdx.x] = value; }

static hsa_amd_pointer_info_t query(void *pointer) {
  hsa_amd_pointer_info_t info{sizeof info};
  auto *function = (decltype(&hsa_amd_pointer_info))dlsym(RTLD_DEFAULT, "hsa_amd_pointer_info");
  MUST(function && function(pointer, &info, nullptr, nullptr, nullptr) == HSA_STATUS_SUCCESS);
  return info;
}

static void fill(void *to, char value) {
  mark<<<1, 8>>>((char *)to, value);
  HIP(hipDeviceSynchronize());
}

static int import(int pipe) {
  hipIpcMemHandle_t handle;
  void *shared;
  MUST(read(pipe, &handle, sizeof handle) == sizeof handle);
  // The one valid flag is 0 in HIP 5.2, whose headers both builds use, and 1 in HIP 6.
  MUST(hipIpcOpenMemHandle(&shared, handle, 0) == hipSuccess || hipIpcOpenMemHandle(&shared, handle, 1) == hipSuccess);
  fill(shared, 'i');
  HIP(hipIpcCloseMemHandle(shared));
  return 0;
}

int main(int argc, char **) {
  int ends[2], status;
  bool ipc = argc > 1;
  MUST(!pipe(ends));
  if (ipc && !fork()) return close(ends[1]), import(ends[0]);

  char *device, *pinned, *managed, *alias, *later;
  std::vector<char> own(1004);
  HIP(hipMalloc(&device, 1001));
  HIP(hipHostMalloc(&pinned, 1002));
  HIP(hipMallocManaged(&managed, 1003));
  HIP(hipHostRegister(own.data(), own.size(), 0));
  HIP(hipHostGetDevicePointer((void **)&alias, own.data(), 0));
  fill(device, 'd'), fill(pinned, 'p'), fill(managed, 'm'), fill(alias, 'r');

  void *base;
  size_t size;
  HIP(hipMemGetAddressRange(&base, &size, device + 1000));
  MUST(base == device && size == 1001);
  MUST(query(device + 5).agentBaseAddress == device && query(device).sizeInBytes <= 4096);
  if (ipc) {
    hipIpcMemHandle_t handle;
    HIP(hipIpcGetMemHandle(&handle, device));
    MUST(write(ends[1], &handle, sizeof handle) == sizeof handle);
    MUST(wait(&status) > 0 && status == 0);
  }
  char back[1001];
  HIP(hipMemcpy(back, device, sizeof back, hipMemcpyDeviceToHost));
  MUST(back[7] == (ipc ? 'i' : 'd'));

  HIP(hipHostUnregister(own.data()));
  HIP(hipFree(managed));
  HIP(hipHostFree(pinned));
  HIP(hipFree(device));
  MUST(query(device).type == HSA_EXT_POINTER_TYPE_UNKNOWN);
  HIP(hipMalloc(&later, 1005));
  fill(later, 'l');
  HIP(hipFree(later));

  // What is held back must give way.
  size_t free, total;
  HIP(hipMemGetInfo(&free, &total));
  for (int i = 0; i < 3; i++) {
    HIP(hipMalloc(&later, free / 4 * 3));
    HIP(hipFree(later));
  }
}
