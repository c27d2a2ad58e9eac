// Wait instructions, as limits on counters.
#pragma once
#include "object.h"

namespace {

// What a run of wait instructions guarantees: the most operations left on each counter.
using Counters = std::map<StringRef, unsigned>;

bool addWait(Counters &c, StringRef name, unsigned n) {
  auto field = [&](StringRef counter, unsigned value, unsigned none) {
    if (value < none) c[counter] = std::min(c.try_emplace(counter, value).first->second, value);
  };
  auto bits = [&](StringRef counter, int shift, unsigned mask) { field(counter, n >> shift & mask, mask); };
  if (name == "S_WAITCNT" && gfx.Major >= 11) {
    bits("vmcnt", 10, 63), bits("lgkmcnt", 4, 63), bits("expcnt", 0, 7);
  } else if (name == "S_WAITCNT") {
    field("vmcnt", (n & 15) | (n >> 14 & 3) << 4, 63), bits("expcnt", 4, 7), bits("lgkmcnt", 8, gfx.Major == 9 ? 15 : 63);
  } else if (name == "S_WAITCNT_DEPCTR") {
    bits("sa_sdst", 0, 1), bits("va_vcc", 1, 1), bits("vm_vsrc", 2, 7), bits("va_ssrc", 8, 1), bits("va_sdst", 9, 7), bits("va_vdst", 12, 15);
  } else if (name == "S_WAITCNT_VSCNT") bits("vscnt", 0, 63);
  else if (name == "S_WAIT_LOADCNT_DSCNT") bits("loadcnt", 8, 63), bits("dscnt", 0, 63);
  else if (name == "S_WAIT_STORECNT_DSCNT") bits("storecnt", 8, 63), bits("dscnt", 0, 63);
  else if (name == "S_WAIT_LOADCNT") bits("loadcnt", 0, 63);
  else if (name == "S_WAIT_STORECNT") bits("storecnt", 0, 63);
  else if (name == "S_WAIT_DSCNT") bits("dscnt", 0, 63);
  else if (name == "S_WAIT_KMCNT") bits("kmcnt", 0, 31);
  else if (name == "S_WAIT_EXPCNT") bits("expcnt", 0, 7);
  else if (name == "S_WAIT_SAMPLECNT") bits("samplecnt", 0, 63);
  else if (name == "S_WAIT_BVHCNT") bits("bvhcnt", 0, 7);
  else return false;
  return true;
}

} // namespace
