// Copies a file by value and by address, and tries names that lead elsewhere.
#include <wavegraft.h>

using namespace wavegraft;

struct block { char bytes[2000]; };
WAVEGRAFT_PER_WAVE(block, buffer);

WAVEGRAFT_PROBE(kernel_entry, copy) {
  char name[] = {'c', 'o', 'p', 'y', 0}; // on the stack, so it has to be sent
  file from = open(mode::read, "%s/input", OUTSIDE), to = open(mode::write, "%s/%d", name, wave_id());
  write(to, read<u64>(from));
  for (long long got; (got = read(from, buffer->bytes, sizeof buffer->bytes)) > 0;) write(to, buffer->bytes, got);
  close(from);
  close(to);

  file shared = open(mode::write, "shared");
  for (u32 i = lane_id(); i < sizeof buffer->bytes; i += wave_size()) buffer->bytes[i] = 'a' + wave_id();
  __threadfence();
  write(shared, buffer->bytes, sizeof buffer->bytes);
  close(shared);
  if (wave_id() == 0) wavegraft::printf("opened %d %d %d\n", bool(from), bool(open(mode::write, "../escaped")), bool(open(mode::write, "/escaped")));
}
