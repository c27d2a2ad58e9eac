// Kernels in a library that is opened after the program has run its own. The argument is the library.
#include "check.h"

#include <dlfcn.h>

static __global__ void transform(u32 *values) { values[threadIdx.x] = mix(values[threadIdx.x]); }

int main(int argc, char **argv) {
  OK(argc != 2);
  start();
  const u32 n = 200;
  auto want = noise(n);
  Buffer<u32> values(want);
  for (int round = 0; round < 2; round++) {
    transform<<<1, n>>>(values);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    OK(!library);
    auto launch = reinterpret_cast<void (*)(u32 *, u32)>(dlsym(library, "launchTransform"));
    OK(!launch);
    launch(values, n);
    for (u32 &x : want)
      for (x = mix(x); x % 7 != 0;) x /= 2;
    expectEqual("plugin", values.read(), want);
    OK(dlclose(library));
  }
  return finish();
}
