#include "marked.h"

int main() {
  unsigned *values;
  if (hipHostMalloc(&values, 64 * sizeof *values, 0)) return 2;
  for (unsigned i = 0; i < 64; i++) values[i] = i;
  mixTwice(values);
  mixOnce(values);
  if (hipDeviceSynchronize()) return 2;
  for (unsigned i = 0; i < 64; i++)
    if (values[i] != mix(mix(mix(i)))) return 1;
  puts("PASSED");
}
