// The smallest probe.
//
//   wavegraft run --tool examples/probes/hello.hip -- ./app
#include <wavegraft.h>

WAVEGRAFT_PROBE(kernel_exit, done) {
  wavegraft::printf("wave %llu done\n", wavegraft::wave_id());
}
