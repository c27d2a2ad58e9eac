// The peer of the tiled product: the same matrices on one CPU core. Prints the best time in seconds.
#include <chrono>
#include <cstdio>

constexpr int n = 512;
static float a[n * n], b[n * n], c[n * n];

int main() {
  for (int i = 0; i < n * n; i++) a[i] = i % 7, b[i] = i % 11 - 5;
  double best = 1e9;
  for (int round = 0; round < 10; round++) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < n; i++)
      for (int k = 0; k < n; k++)
        for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (seconds < best) best = seconds;
  }
  std::printf("%g %g\n", best, c[n + 1]);
}
