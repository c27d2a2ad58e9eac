// Names the line at which each wave first computed a NaN. Probes share it through a per-wave variable.
//
//   wavegraft run --tool examples/probes/nan_finder.hip -- ./app
#include <wavegraft.h>

using wavegraft::line;
using wavegraft::location;
using wavegraft::result;

struct origin {
  location where;
  unsigned line, lane;
  bool found;
};
WAVEGRAFT_PER_WAVE(origin, first);

__device__ void check(double x, location where, line number) {
  if (x != x && !first->found && wavegraft::first_lane()) *first = {where, number, wavegraft::lane_id(), true};
}

// The steps of a division may pass through a NaN to a right result.
__device__ void checkQuotient(double x, location where, line number) {
  if (first->found && first->line == number && !wavegraft::ballot(x != x)) first->found = false;
  check(x, where, number);
}

WAVEGRAFT_PROBE(after("v_(add|sub|subrev|mul|mac|mad|fma|fmac|sqrt|rsq|log|sin|cos)_f32"), single, result<float> x, location at, line n) { check(x, at, n); }
WAVEGRAFT_PROBE(after("v_(add|mul|fma|fmac)_f64"), twice, result<double> x, location at, line n) { check(x, at, n); }
WAVEGRAFT_PROBE(after("v_div_fixup_f32"), single_quotient, result<float> x, location at, line n) { checkQuotient(x, at, n); }
WAVEGRAFT_PROBE(after("v_div_fixup_f64"), twice_quotient, result<double> x, location at, line n) { checkQuotient(x, at, n); }

WAVEGRAFT_PROBE(kernel_exit, tell) {
  if (first->found)
    wavegraft::printf("%s: NaN in lane %d of wave %d of %s\n", first->where, first->lane, wavegraft::wave_id(), wavegraft::kernel_name{});
}
