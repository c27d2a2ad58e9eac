// Kernels from a file, loaded, unloaded and loaded again from memory. The argument is the file.
#include "check.h"

const u32 n = 192;

void use(const char *name, hipModule_t module, u32 factor) {
  hipDeviceptr_t variable;
  size_t size;
  OK(hipModuleGetGlobal(&variable, &size, module, "factor"));
  if (factor != 3) OK(hipMemcpyHtoD(variable, &factor, size));

  auto seeds = noise(n);
  Buffer<u32> values(seeds);
  struct {
    u32 *values;
    u32 amount;
  } arguments = {values, 1000};
  hipFunction_t power, offset;
  OK(hipModuleGetFunction(&power, module, "power"));
  OK(hipModuleGetFunction(&offset, module, "offset"));
  void *list[] = {&arguments.values};
  OK(hipModuleLaunchKernel(power, n / 64, 1, 1, 64, 1, 1, 0, nullptr, list, nullptr));
  size = sizeof arguments;
  void *packed[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
  OK(hipModuleLaunchKernel(offset, n / 64, 1, 1, 64, 1, 1, 0, nullptr, nullptr, packed));

  expectEqual(name, values.read(), generate(n, [&](u32 i) {
    u32 x = seeds[i];
    for (u32 k = 0; k < i % 5; k++) x *= factor;
    return x + 1000;
  }));
}

int main(int argc, char **argv) {
  OK(argc != 2);
  start();
  hipModule_t module, twin;
  OK(hipModuleLoad(&module, argv[1]));
  use("from a file", module, 3);
  OK(hipModuleUnload(module));

  vector<char> image(1 << 22);
  FILE *file = fopen(argv[1], "rb");
  OK(!file || fread(image.data(), 1, image.size(), file) == 0 || !feof(file) || fclose(file));
  OK(hipModuleLoadData(&module, image.data()));
  OK(hipModuleLoadData(&twin, image.data()));
  use("from memory", module, 7);
  use("a twin has its own variables", twin, 3);
  OK(hipModuleUnload(module));
  OK(hipModuleUnload(twin));
  return finish();
}
