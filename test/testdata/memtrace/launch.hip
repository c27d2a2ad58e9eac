// launch CODE_OBJECT [STEPS] runs the kernels of kernels.hip, or with STEPS only "stream".
// It prints the buffers' addresses on its first line, and then a digest of each kernel's output.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define OK(call) ((call) == hipSuccess ? void() : (fprintf(stderr, "%s failed\n", #call), exit(1)))

int main(int argc, char **argv) {
  OK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  hipModule_t module;
  OK(hipModuleLoad(&module, argv[1]));
  const size_t count = argc > 2 ? 1 << 20 : 4096, size = 4 * count;
  std::vector<unsigned> values(count);
  for (size_t i = 0; i < count; i++) values[i] = i * i * 7 % 1009;
  void *out, *in, *index;
  for (void **buffer : {&out, &in, &index}) {
    OK(hipMalloc(buffer, size));
    OK(hipMemcpy(*buffer, values.data(), size, hipMemcpyHostToDevice));
  }
  printf("%p %p %p\n", out, in, index);
  auto launch = [&](const char *name, dim3 groups, dim3 group, unsigned n) {
    hipFunction_t kernel;
    void *arguments[] = {&out, &in, &index, &n};
    OK(hipModuleGetFunction(&kernel, module, name));
    OK(hipModuleLaunchKernel(kernel, groups.x, groups.y, 1, group.x, group.y, 1, 0, nullptr, arguments, nullptr));
    OK(hipMemcpy(values.data(), out, size, hipMemcpyDeviceToHost));
    unsigned digest = 0;
    for (unsigned value : values) digest = digest * 31 + value;
    printf("%s %x\n", name, digest);
  };
  if (argc > 2) {
    launch("stream", 32, 256, atoi(argv[2]));
    return 0;
  }
  for (const char *name : {"gather", "strided", "stack", "local", "generic", "buffer"}) launch(name, 3, 100, 250);
  for (const char *name : {"naive", "tiled", "padded"}) launch(name, dim3(2, 2), dim3(32, 32), 0);
}
