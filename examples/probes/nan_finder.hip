// Names the line at which each wave first computes a NaN. A per-wave variable keeps it from saying more.
//
//   wavegraft run --tool examples/probes/nan_finder.hip -- ./app
#include <wavegraft.h>

WAVEGRAFT_PER_WAVE(bool, reported);

template <class Real> __device__ void check(Real x, wavegraft::location where) {
  if (x == x || *reported) return;
  *reported = true;
  wavegraft::printf("%s: NaN in lane %d of wave %d of %s\n", where, wavegraft::lane_id(), wavegraft::wave_id(), wavegraft::kernel_name{});
}

// The steps inside a division are left out, since they may pass through a NaN to a right result.
WAVEGRAFT_PROBE(after("v_(add|sub|subrev|mul|mac|fmac|sqrt|rsq|log|sin|cos|div_fixup)_f32"), single,
                wavegraft::result<float> x, wavegraft::location where) {
  check<float>(x, where);
}

WAVEGRAFT_PROBE(after("v_(add|div_fixup)_f64"), twice, wavegraft::result<double> x, wavegraft::location where) {
  check<double>(x, where);
}
