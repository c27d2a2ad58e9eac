// The function that the plugin calls before each access. It is compiled once for all GPUs,
// and tool/memtrace tells it what differs between them.
#define WAVEGRAFT_NO_PROBES
#include "wavegraft.h"

#include "trace.h"

using namespace wavegraft;

namespace {

// These are as tool/memtrace has them.
enum parameters { wants_constants, reader, id_register, die_register };
constexpr u64 memtrace = 0x65636172746d656d;
struct record {
  u64 time, active;
  u32 id, die, shared_aperture, private_aperture;
  union {
    u64 addresses[64];
    u32 offsets[64];
  };
};

// Reads a hardware register, if it is one of those listed. Its number must be a constant.
template <u32... Numbers> WAVEGRAFT_INLINE u32 read_register(u64 number) {
  constexpr u32 all_bits = 31 << 11;
  return ((number == Numbers ? __builtin_amdgcn_s_getreg(all_bits | Numbers) : 0) | ...);
}

template <int Space> WAVEGRAFT_INLINE u32 aperture() { return u64((char *)(__attribute__((address_space(Space))) char *)4) >> 32; }

} // namespace

// It is never inlined: memtrace knows compiled code by the call.
extern "C" __attribute__((noinline)) void wavegraft_trace(u64 address, u32 tag, u32 flags) {
  if (!observed() || parameter(reader) != memtrace || flags & TraceDropped || (flags & TraceConstant && !parameter(wants_constants))) return;
  u64 active = ballot(), slot = 0;
  u32 turn = 0;
  bool leads = first_lane();
  if (leads) {
    detail::message m(detail::kind::record, tag, __builtin_offsetof(record, addresses) + wave_size() * (flags & TraceOffset ? 4 : 8));
    slot = u64(m.at), turn = m.turn;
  }
  auto at = (WAVEGRAFT_GLOBAL detail::slot *)detail::uniform(slot);
  if (!at) return;
  auto r = (WAVEGRAFT_GLOBAL record *)at->data;
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  if (flags & TraceOffset)
    r->offsets[lane_id()] = address;
  else
    r->addresses[lane_id()] = address;
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
  __builtin_amdgcn_wave_barrier();
  if (!leads) return;
  r->time = __builtin_readsteadycounter(), r->active = active;
  r->id = read_register<4, 23>(parameter(id_register)), r->die = read_register<20>(parameter(die_register));
  r->shared_aperture = aperture<3>(), r->private_aperture = aperture<5>();
  __hip_atomic_store(&at->ready, turn, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
}
