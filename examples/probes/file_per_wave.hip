// Each wave writes the path that it took to a file of its own. One probe's result is the others' parameter.
//
//   wavegraft run --tool examples/probes/file_per_wave.hip -o out -- ./app
#include <wavegraft.h>

using wavegraft::file;

WAVEGRAFT_PROBE_RETURNING(file, kernel_entry, path) {
  return wavegraft::open(wavegraft::mode::write, "wave-%d.txt", wavegraft::wave_id());
}

WAVEGRAFT_PROBE(block, step, WAVEGRAFT_RETURNED(path) to, wavegraft::site_id id, wavegraft::exec_mask lanes) {
  wavegraft::fprintf(to, "block %d, %d lanes\n", id, __builtin_popcountll(lanes));
}

WAVEGRAFT_PROBE(kernel_exit, end, WAVEGRAFT_RETURNED(path) to) { wavegraft::close(to); }
