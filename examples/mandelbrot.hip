// Draws the Mandelbrot set. Neighbouring points escape at different times, so the lanes of a wave leave the
// loop one by one, and the wave runs it until the last is done.
//
//   hipcc --offload-arch=gfx908 -g examples/mandelbrot.hip -o mandelbrot
//   wavegraft run --tool blocks -- ./mandelbrot
#include <hip/hip_runtime.h>

#include <cstdio>

const int width = 64, height = 17, limit = 200;

__global__ void mandelbrot(char *picture) {
  float re = -2.1f + 2.8f * threadIdx.x / width;
  float im = -1.2f + 2.4f * blockIdx.x / (height - 1);
  float x = 0, y = 0;
  int steps = 0;
#pragma nounroll // keeps the report short
  while (steps < limit && x * x + y * y < 4) {
    float nextX = x * x - y * y + re;
    y = 2 * x * y + im;
    x = nextX;
    steps++;
  }
  picture[blockIdx.x * width + threadIdx.x] = steps == limit ? '#' : "  ..::++"[min(steps / 2, 7)];
}

void check(hipError_t status) {
  if (status == hipSuccess) return;
  fprintf(stderr, "mandelbrot: %s\n", hipGetErrorString(status));
  exit(1);
}

int main() {
  char *onGPU, picture[height][width];
  check(hipMalloc(&onGPU, sizeof picture));
  mandelbrot<<<height, width>>>(onGPU);
  check(hipGetLastError());
  check(hipMemcpy(picture, onGPU, sizeof picture, hipMemcpyDeviceToHost));
  for (const char *row : picture) printf("%.*s\n", width, row);
}
