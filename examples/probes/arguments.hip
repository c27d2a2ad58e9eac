// Logs each launch with its arguments, whatever the kernel.
//
//   wavegraft run --tool examples/probes/arguments.hip -- ./app
#include <wavegraft.h>

WAVEGRAFT_PROBE(kernel_entry, log_arguments) {
  using namespace wavegraft;
  if (wave_id() != 0) return;
  wavegraft::printf("%s<<<%d, %d>>>\n", kernel_name{}, gridDim.x + 0, blockDim.x + 0);
  for (u32 i = 0; i < argument_count(); i++)
    wavegraft::printf("  argument %d, %d bytes: %#x\n", i, argument_size(i), argument<u64>(i));
}
