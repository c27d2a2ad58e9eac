// launch MODULE KERNEL...: runs each kernel on 200 work-items, and prints a digest of what it wrote.
#include <stdio.h>
#include <stdlib.h>

int hipModuleLoad(void **, const char *), hipModuleGetFunction(void **, void *, const char *);
int hipMalloc(void **, size_t), hipMemcpy(void *, const void *, size_t, int);
int hipModuleLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

#define HIP(call) \
  if (call) fprintf(stderr, "%s failed\n", #call), exit(1)
enum { TO_DEVICE = 1, TO_HOST };

int main(int argc, char **argv) {
  static unsigned in[1000], out[1001], zeros[1001];
  for (unsigned i = 0; i < 1000; i++) in[i] = i * 7919 % 1009;
  void *module, *kernel, *buffers[2], *arguments[] = {&buffers[0], &buffers[1]};
  HIP(hipModuleLoad(&module, argv[1]));
  HIP(hipMalloc(&buffers[0], sizeof out));
  HIP(hipMalloc(&buffers[1], sizeof in));
  HIP(hipMemcpy(buffers[1], in, sizeof in, TO_DEVICE));
  for (int i = 2; i < argc; i++) {
    HIP(hipMemcpy(buffers[0], zeros, sizeof out, TO_DEVICE));
    HIP(hipModuleGetFunction(&kernel, module, argv[i]));
    HIP(hipModuleLaunchKernel(kernel, 2, 1, 1, 100, 1, 1, 0, NULL, arguments, NULL));
    HIP(hipMemcpy(out, buffers[0], sizeof out, TO_HOST));
    unsigned digest = 0;
    for (int j = 0; j < 1001; j++) digest = digest * 31 + out[j];
    printf("%s %08x\n", argv[i], digest);
  }
}
