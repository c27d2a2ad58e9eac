// printf in a kernel, which the host serves while the wave waits.
#include "check.h"

#include <algorithm>
#include <string>
#include <unistd.h>

BOTH bool speaks(u32 i) { return i % 41 == 3; }

#define MESSAGE(i) "item %03u: %08x %.3f %s %lld\n", i, mix(i), i / 8.0, i & 1 ? "odd" : "even", -5000000000ll * i

__global__ void speak() {
  u32 i = globalIndex();
  if (speaks(i)) printf(MESSAGE(i));
}

// sortedLines runs write with standard output led to a file, because waves print in any order.
template <class F> vector<char> sortedLines(F write) {
  FILE *file = tmpfile();
  int original = dup(STDOUT_FILENO);
  OK(!file || original < 0 || dup2(fileno(file), STDOUT_FILENO) < 0);
  write();
  OK(fflush(stdout) || dup2(original, STDOUT_FILENO) < 0);
  rewind(file);
  vector<std::string> lines;
  for (char line[200]; fgets(line, sizeof line, file);) lines.push_back(line);
  fclose(file);
  std::sort(lines.begin(), lines.end());
  vector<char> text;
  for (auto &line : lines) text.insert(text.end(), line.begin(), line.end());
  return text;
}

int main() {
  start();
  auto got = sortedLines([] {
    speak<<<2, 128>>>();
    OK(hipDeviceSynchronize());
  });
  expectEqual("printf", got, sortedLines([] {
    for (u32 i = 0; i < 256; i++)
      if (speaks(i)) printf(MESSAGE(i));
  }));
  return finish();
}
