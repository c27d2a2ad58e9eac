// Estimates pi from random points. They come from Debian's prebuilt rocRAND, whose kernel wavegraft
// instruments just as it does the program's own, without the library's source.
//
//   hipcc --offload-arch=gfx908 -g examples/pi.hip -o pi -lrocrand
//   wavegraft run --tool blocks -- ./pi
#include <hip/hip_runtime.h>
#include <rocrand/rocrand.h>

#include <cstdio>

const unsigned points = 1 << 20;

__global__ void countInCircle(const float2 *point, unsigned *inside) {
  unsigned count = 0;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < points; i += gridDim.x * blockDim.x)
    count += point[i].x * point[i].x + point[i].y * point[i].y < 1;
  atomicAdd(inside, count);
}

void check(int status, const char *step) {
  if (status == 0) return;
  fprintf(stderr, "pi: could not %s: error %d\n", step, status);
  exit(1);
}

int main() {
  float2 *point;
  unsigned *counter, inside = 0;
  check(hipMalloc(&point, points * sizeof *point), "allocate the points");
  check(hipMalloc(&counter, sizeof inside), "allocate the counter");
  check(hipMemcpy(counter, &inside, sizeof inside, hipMemcpyHostToDevice), "clear the counter");

  rocrand_generator generator;
  check(rocrand_create_generator(&generator, ROCRAND_RNG_PSEUDO_PHILOX4_32_10), "create a generator");
  check(rocrand_generate_uniform(generator, reinterpret_cast<float *>(point), 2 * points), "generate points");

  countInCircle<<<16, 256>>>(point, counter);
  check(hipGetLastError(), "launch");
  check(hipMemcpy(&inside, counter, sizeof inside, hipMemcpyDeviceToHost), "read the counter");
  printf("pi is about %.2f\n", 4.0 * inside / points);
}
