// Every wave writes a line for each site to one file.
#include <wavegraft.h>

WAVEGRAFT_PROBE_RETURNING(wavegraft::file, kernel_entry, log) { return wavegraft::open(wavegraft::mode::write, "sites.txt"); }

WAVEGRAFT_PROBE("s_sleep", site, WAVEGRAFT_RETURNED(log) to, wavegraft::site_id id) {
  wavegraft::fprintf(to, "%s %d %d\n", wavegraft::kernel_name{}, wavegraft::wave_id(), id);
}
