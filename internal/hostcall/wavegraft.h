// wavegraft.h: probes for wavegraft, in HIP. docs/probes.md is the manual.
#pragma once
#include <hip/hip_runtime.h>

// Defines a probe, and says where it goes. Its parameters choose what it is told.
#define WAVEGRAFT_PROBE(site, name, ...) WAVEGRAFT_DEFINE(void, #site, name, __VA_ARGS__)
// The same with a result: a register's type writes that register, any other is kept for WAVEGRAFT_RETURNED.
#define WAVEGRAFT_PROBE_RETURNING(Result, site, name, ...) WAVEGRAFT_DEFINE(Result, #site, name, __VA_ARGS__)
// The type of a parameter that takes what the named probe last returned in this wave, or else 0.
#define WAVEGRAFT_RETURNED(name) ::wavegraft::returned<::wavegraft::probes::name>
// Defines a function that a tool in Go places, and chooses the arguments for.
#define WAVEGRAFT_FUNCTION(Result, name, ...) WAVEGRAFT_DEFINE(Result, "", name, __VA_ARGS__)
// Declares a variable of which each wave has its own. Use it as a pointer. "= {value}" may follow.
#define WAVEGRAFT_PER_WAVE(Type, name) \
  __device__ __attribute__((section("wavegraft_per_wave"), used)) ::wavegraft::per_wave<Type> name

#define WAVEGRAFT_INLINE __device__ inline __attribute__((always_inline))
#define WAVEGRAFT_GLOBAL __attribute__((address_space(1)))
#define WAVEGRAFT_CONSTANT __attribute__((address_space(4)))

namespace wavegraft {

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

namespace detail {

// These layouts and numbers are those of layout.go and about.go.
constexpr u32 abi = 1, context_tag = 0x5747, owner_alive = (1u << 30) - 1, max_data = 608, max_parameters = 12;

struct packet {
  u16 header, dimensions, group[3], reserved;
  u32 grid[3], scratch_size, lds_size;
  u64 kernel, arguments, context, completion;
};
struct axis { u32 groups, size, last_size, unused; };
struct argument { u32 offset, size; };
struct context {
  packet copy;
  u64 ring, ticket;
  u32 slot_mask, source;
  u64 library, constants, variables, pattern;
  u32 stride, pattern_size;
  u64 arguments;
  u32 argument_count;
  axis x, y;
  u32 waves_per_group;
  u64 parameters[12];
};
struct ring_head { u32 freed, owner, unused[62]; };
struct slot {
  u32 ready, source, tag;
  u16 size, kind;
  u64 wave;
  u32 answered, released;
  u64 data[max_data / 8];
};
enum class kind : u16 { record, question, part, text, print, open, write, read, close };
enum class type : u64 { none, int32, int64, uint32, uint64, real, constant_text, sent_text, location, kernel_name };
enum class source : u32 {
  plain, site_id, location, line, constant, exec, sgpr, vgpr, agpr, operand, result, address, size, access, returned
};

// What a probe is told about its site. It converts to the value.
template <source S, class T, u32 Index = 0> struct given {
  T value;
  WAVEGRAFT_INLINE operator T() const { return value; }
};

WAVEGRAFT_INLINE u64 tagged_context() { return ((const WAVEGRAFT_CONSTANT packet *)__builtin_amdgcn_dispatch_ptr())->context; }
WAVEGRAFT_INLINE const WAVEGRAFT_CONSTANT context *here() { return (const WAVEGRAFT_CONSTANT context *)(tagged_context() << 16 >> 16); }

WAVEGRAFT_INLINE u32 uniform(u32 x) { return __builtin_amdgcn_readfirstlane(x); }
WAVEGRAFT_INLINE u64 uniform(u64 x) { return uniform(u32(x)) | u64(uniform(u32(x >> 32))) << 32; }

} // namespace detail

// Parameters of probes.
using site_id = detail::given<detail::source::site_id, u32>;   // counts the probe's sites in a kernel, from 0
using location = detail::given<detail::source::location, u32>; // the instruction's address; %s prints its file and line
using line = detail::given<detail::source::line, u32>;         // 0 without debug information
using exec_mask = detail::given<detail::source::exec, u64>;
using address = detail::given<detail::source::address, u64>;   // this lane's; an offset in LDS and scratch
using size = detail::given<detail::source::size, u32>;         // bytes for each lane
template <u32 N> using constant = detail::given<detail::source::constant, u32, N>;
template <u32 N, class T = u32> using sgpr = detail::given<detail::source::sgpr, T, N>;
template <u32 N, class T = u32> using vgpr = detail::given<detail::source::vgpr, T, N>;
template <u32 N, class T = u32> using agpr = detail::given<detail::source::agpr, T, N>;
template <u32 N, class T = u32> using operand = detail::given<detail::source::operand, T, N>;
template <class T = u32> using result = detail::given<detail::source::result, T>;
template <class Probe> using returned = detail::given<detail::source::returned, typename Probe::result, Probe::id>;
using vcc = sgpr<106, u64>;
using m0 = sgpr<124>;
using scc = sgpr<132>;

enum class space : u32 { global, shared, scratch, flat, constant };
struct access {
  u32 bits;
  WAVEGRAFT_INLINE enum space space() const { return (enum space)(bits >> 2); }
  WAVEGRAFT_INLINE bool loads() const { return bits & 1; } // an atomic does both
  WAVEGRAFT_INLINE bool stores() const { return bits & 2; }
};

// Whether wavegraft runs the program. Only code that is compiled into a program need ask.
WAVEGRAFT_INLINE bool observed() { return detail::tagged_context() >> 48 == detail::context_tag; }

#if __has_builtin(__builtin_amdgcn_wavefrontsize)
WAVEGRAFT_INLINE u32 wave_size() { return __builtin_amdgcn_wavefrontsize(); }
#else
WAVEGRAFT_INLINE u32 wave_size() { return __AMDGCN_WAVEFRONT_SIZE; }
#endif
WAVEGRAFT_INLINE u32 lane_id() {
  u32 low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
  return wave_size() == 32 ? low : __builtin_amdgcn_mbcnt_hi(~0u, low);
}
// The lanes that are on, of those for which the condition holds.
WAVEGRAFT_INLINE u64 ballot(bool condition = true) {
  constexpr int not_equal = 33;
  u32 holds = condition;
  asm volatile("" : "+v"(holds)); // clang 15 crashes on some comparisons that it folds in
  return __builtin_amdgcn_uicmp(holds, 0, not_equal) & ~0ull >> (64 - wave_size());
}
// True in one of the lanes that are on.
WAVEGRAFT_INLINE bool first_lane() { return lane_id() == detail::uniform(lane_id()); }

// Numbers the dispatch's waves from 0: workgroups with x fastest, then the waves of each.
WAVEGRAFT_INLINE u64 wave_id() {
  auto c = detail::here();
  u32 x = __builtin_amdgcn_workgroup_id_x(), y = __builtin_amdgcn_workgroup_id_y(), z = __builtin_amdgcn_workgroup_id_z();
  u32 width = x + 1 == c->x.groups ? c->x.last_size : c->x.size, height = y + 1 == c->y.groups ? c->y.last_size : c->y.size;
  u32 item = detail::uniform(__builtin_amdgcn_workitem_id_x()) +
             width * (detail::uniform(__builtin_amdgcn_workitem_id_y()) + height * detail::uniform(__builtin_amdgcn_workitem_id_z()));
  return (u64(z * c->y.groups + y) * c->x.groups + x) * c->waves_per_group + item / wave_size();
}

// The kernel's arguments, without the hidden ones.
WAVEGRAFT_INLINE u32 argument_count() { return detail::here()->argument_count; }
WAVEGRAFT_INLINE u32 argument_size(u32 i) {
  return i < argument_count() ? ((const WAVEGRAFT_CONSTANT detail::argument *)detail::here()->arguments)[i].size : 0;
}
// Bytes that the argument lacks are 0.
template <class T> WAVEGRAFT_INLINE T argument(u32 i) {
  T value{};
  if (u32 size = argument_size(i)) {
    auto c = detail::here();
    auto from = (const WAVEGRAFT_GLOBAL char *)c->copy.arguments + ((const WAVEGRAFT_CONSTANT detail::argument *)c->arguments)[i].offset;
    for (u32 at = 0; at < sizeof value; at++) ((char *)&value)[at] = at < size ? from[at] : 0;
  }
  return value;
}

// One of the twelve numbers that a tool in Go has set for this dispatch.
WAVEGRAFT_INLINE u64 parameter(u32 i) { return detail::here()->parameters[i]; }

template <class T> struct per_wave {
  T initial;
  WAVEGRAFT_INLINE T *get() const {
    auto c = detail::here();
    return (T *)(WAVEGRAFT_GLOBAL T *)(c->variables + wave_id() * c->stride + (u64(this) - c->pattern));
  }
  WAVEGRAFT_INLINE T &operator*() const { return *get(); }
  WAVEGRAFT_INLINE T *operator->() const { return get(); }
};

// %s prints it as the kernel's name.
struct kernel_name {};

namespace detail {

template <class T> WAVEGRAFT_INLINE T peek(const WAVEGRAFT_GLOBAL T *at) {
  return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
}

// One message, which a single lane writes. Waves wait only for the host, never for each other,
// and the one atomic operation is on device memory.
struct message {
  WAVEGRAFT_GLOBAL slot *at; // null once nobody reads the ring
  u32 turn;

  WAVEGRAFT_INLINE static WAVEGRAFT_GLOBAL ring_head *ring() { return (WAVEGRAFT_GLOBAL ring_head *)here()->ring; }
  WAVEGRAFT_INLINE static bool doze() {
    __builtin_amdgcn_s_sleep(32);
    return peek(&ring()->owner) & owner_alive;
  }
  WAVEGRAFT_INLINE message(kind what, u32 tag, u32 size) : at(nullptr) {
    auto c = here();
    u32 ticket = __hip_atomic_fetch_add((WAVEGRAFT_GLOBAL u32 *)c->ticket, 1u, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    turn = ticket + 1;
    while (ticket - peek(&ring()->freed) > c->slot_mask)
      if (!doze()) return;
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront"); // keeps the compiler from storing sooner
    at = (WAVEGRAFT_GLOBAL slot *)(ring() + 1) + (ticket & c->slot_mask);
    at->source = c->source, at->tag = tag, at->size = size, at->kind = u16(what), at->wave = wave_id();
  }
  template <class T> WAVEGRAFT_INLINE void put(const T &value) const {
    static_assert(sizeof value <= max_data, "a record has at most 608 bytes");
    u64 words[(sizeof value + 7) / 8] = {};
    __builtin_memcpy(words, &value, sizeof value);
    if (at)
      for (u32 i = 0; i < sizeof words / 8; i++) at->data[i] = words[i];
  }
  WAVEGRAFT_INLINE void post() const {
    if (at) __hip_atomic_store(&at->ready, turn, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
  }
  // If it returns true, read the answer and then call release.
  WAVEGRAFT_INLINE bool post_and_wait() const {
    post();
    if (!at) return false;
    while (peek(&at->answered) != turn)
      if (!doze()) return false;
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
    return true;
  }
  WAVEGRAFT_INLINE void release() const { __hip_atomic_store(&at->released, turn, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM); }
};

// Runs ask in the first lane, and gives its answer to all.
template <class T, class Ask> WAVEGRAFT_INLINE T answer_of(Ask ask) {
  static_assert(sizeof(T) <= max_data, "an answer has at most 608 bytes");
  u64 words[(sizeof(T) + 7) / 8] = {};
  if (first_lane()) {
    message m = ask();
    if (m.post_and_wait()) {
      for (u32 i = 0; i < sizeof words / 8; i++) words[i] = peek(&m.at->data[i]);
      m.release();
    }
  }
  for (u64 &word : words) word = uniform(word);
  T value;
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

__device__ inline void send_bytes(kind what, u32 tag, const void *data, u64 size) {
  for (auto from = (const char *)data;; from += max_data, size -= max_data) {
    u32 taken = size > max_data ? max_data : size;
    message m(size > max_data ? kind::part : what, tag, taken);
    if (!m.at) return;
    u32 i = 0;
    if (u64(from) % 4 == 0)
      for (; i + 4 <= taken; i += 4) {
        u32 word;
        __builtin_memcpy(&word, __builtin_assume_aligned(from + i, 4), 4);
        __builtin_memcpy((char *)m.at->data + i, &word, 4);
      }
    for (; i < taken; i++) ((WAVEGRAFT_GLOBAL char *)m.at->data)[i] = from[i];
    m.post();
    if (size <= max_data) return;
  }
}

// A value for the host to format.
struct item {
  type is;
  u64 bits;
  WAVEGRAFT_INLINE item(int x) : is(type::int32), bits(x) {}
  WAVEGRAFT_INLINE item(long x) : is(type::int64), bits(x) {}
  WAVEGRAFT_INLINE item(long long x) : is(type::int64), bits(x) {}
  WAVEGRAFT_INLINE item(u32 x) : is(type::uint32), bits(x) {}
  WAVEGRAFT_INLINE item(unsigned long x) : is(type::uint64), bits(x) {}
  WAVEGRAFT_INLINE item(u64 x) : is(type::uint64), bits(x) {}
  WAVEGRAFT_INLINE item(const void *x) : item(u64(x)) {}
  WAVEGRAFT_INLINE item(double x) : is(type::real), bits(__builtin_bit_cast(u64, x)) {}
  WAVEGRAFT_INLINE item(_Float16 x) : item(double(x)) {}
  WAVEGRAFT_INLINE item(kernel_name) : is(type::kernel_name), bits(0) {}
  WAVEGRAFT_INLINE item(location x) : is(type::location), bits(x.value) {}
  template <source S, class T, u32 I> WAVEGRAFT_INLINE item(given<S, T, I> x) : item(x.value) {}
  WAVEGRAFT_INLINE item(const char *text) : is(type::constant_text), bits(u64(text) - here()->library) {
    if (u64(text) >= here()->library && u64(text) < here()->constants) return;
    u64 length = 0;
    while (text && text[length]) length++;
    is = type::sent_text;
    send_bytes(kind::text, 0, text, length);
  }
};

template <class... Values> WAVEGRAFT_INLINE message formatted(kind what, u32 tag, const Values &...values) {
  constexpr u32 count = sizeof...(values);
  static_assert(count <= 16, "a format takes at most 15 values");
  item items[] = {item(values)...};
  u64 words[1 + count] = {};
#pragma unroll
  for (u32 i = 0; i < count; i++) words[0] |= u64(items[i].is) << 4 * i, words[1 + i] = items[i].bits;
  message m(what, tag, sizeof words);
  m.put(words);
  return m;
}

} // namespace detail

// Each of the calls below acts once for a wave, with the values of the first lane that is on.

// Prints to wavegraft's standard error. The values' own types count, so %d suits every integer.
template <class... Values> WAVEGRAFT_INLINE void printf(const char *format, const Values &...values) {
  if (first_lane()) detail::formatted(detail::kind::print, 0, format, values...).post();
}

// Sends a record to the tool, and does not wait.
template <class T> WAVEGRAFT_INLINE void send(u32 tag, const T &record) {
  if (!first_lane()) return;
  detail::message m(detail::kind::record, tag, sizeof record);
  m.put(record);
  m.post();
}
WAVEGRAFT_INLINE void send(u32 tag, const void *data, u64 size) {
  if (first_lane()) detail::send_bytes(detail::kind::record, tag, data, size);
}

// Waits for the answer of the tool's handler, and gives it to every lane.
template <class Answer, class T> WAVEGRAFT_INLINE Answer ask(u32 tag, const T &question) {
  return detail::answer_of<Answer>([&] {
    detail::message m(detail::kind::question, tag, sizeof question);
    m.put(question);
    return m;
  });
}

// A file on the host. One that could not be opened is false.
struct file {
  u32 handle;
  WAVEGRAFT_INLINE explicit operator bool() const { return handle; }
};
enum class mode : u32 { read, write, append };

// The name is a format, as in open(mode::write, "wave-%d.txt", wave_id()).
template <class... Values> WAVEGRAFT_INLINE file open(mode how, const char *name, const Values &...values) {
  return detail::answer_of<file>([&] { return detail::formatted(detail::kind::open, u32(how), name, values...); });
}
template <class... Values> WAVEGRAFT_INLINE void fprintf(file to, const char *format, const Values &...values) {
  if (to && first_lane()) detail::formatted(detail::kind::print, to.handle, format, values...).post();
}
// What one call writes stays together, however long it is.
WAVEGRAFT_INLINE void write(file to, const void *data, u64 size) {
  if (to && first_lane()) detail::send_bytes(detail::kind::write, to.handle, data, size);
}
template <class T> WAVEGRAFT_INLINE void write(file to, const T &value) {
  if (!to || !first_lane()) return;
  detail::message m(detail::kind::write, to.handle, sizeof value);
  m.put(value);
  m.post();
}
// Returns the bytes read, fewer at the file's end, or -1. If `into` is a local variable, only the first lane's is filled.
__device__ inline long long read(file from, void *into, u64 size) {
  long long done = from ? 0 : -1;
  if (first_lane())
    for (bool more = size && from; more;) {
      u32 wanted = size - done > detail::max_data - 8 ? detail::max_data - 8 : size - done;
      detail::message m(detail::kind::read, from.handle, sizeof wanted);
      m.put(wanted);
      long long got = -1;
      if (m.post_and_wait()) {
        got = detail::peek(&m.at->data[0]);
        for (long long i = 0; i < got; i++) ((char *)into)[done + i] = detail::peek(&m.at->data[1 + i / 8]) >> i % 8 * 8;
        m.release();
      }
      done = got < 0 ? -1 : done + got;
      more = got == wanted && u64(done) < size;
    }
  return detail::uniform(u64(done));
}
// Gives the next value to every lane. Bytes past the file's end are 0.
template <class T> WAVEGRAFT_INLINE T read(file from) {
  struct counted { long long count; T value; };
  if (!from) return T{};
  return detail::answer_of<counted>([&] {
    detail::message m(detail::kind::read, from.handle, sizeof(u32));
    m.put(u32(sizeof(T)));
    return m;
  }).value;
}
WAVEGRAFT_INLINE void close(file done) {
  if (done && first_lane()) detail::message(detail::kind::close, done.handle, 0).post();
}

namespace detail {

// What wavegraft reads of a probe.
struct parameter { source from; u32 bytes, index; };
struct about {
  u32 abi, id, count;
  parameter result, parameters[max_parameters];
  char site[256];
};

template <class T> struct described {
  static_assert(sizeof(T) <= 8 && (!__is_class(T) || sizeof(T) == 4 || sizeof(T) == 8) && __is_trivially_copyable(T) && !__is_reference(T),
                "a probe's parameters and result are numbers, pointers, or plain structs of 4 or 8 bytes");
  static constexpr parameter value = {source::plain, sizeof(T), 0};
};
template <source S, class T, u32 I> struct described<given<S, T, I>> { static constexpr parameter value = {S, described<T>::value.bytes, I}; };
template <> struct described<access> { static constexpr parameter value = {source::access, 4, 0}; };
template <> struct described<void> { static constexpr parameter value = {}; };

// "used" holds it to the calling convention, and the asm keeps the call of an empty probe.
template <auto probe, class Result, class... Parameters> __device__ __attribute__((noinline, used)) Result entry(Parameters... parameters) {
  asm volatile("");
  return probe(parameters...);
}

template <class Function> struct signature;
template <class Result, class... Parameters> struct signature<Result(Parameters...)> {
  static_assert(sizeof...(Parameters) <= max_parameters, "a probe has at most 12 parameters");
  template <u32 N> static constexpr about describe(u32 id, const char (&site)[N]) {
    static_assert(N <= sizeof about::site, "the probe's site is too long");
    about a = {abi, id, sizeof...(Parameters), described<Result>::value, {described<Parameters>::value...}, {}};
    for (u32 i = 0; i < N; i++) a.site[i] = site[i];
    return a;
  }
  template <Result (*probe)(Parameters...)> WAVEGRAFT_INLINE static void call() { entry<probe, Result, Parameters...>(Parameters{}...); }
};

} // namespace detail
} // namespace wavegraft

// The kernel is never launched: its descriptor tells the probe's stack, and its call leads to the probe's code.
#define WAVEGRAFT_DEFINE(Result, site, name, ...)                                                                     \
  namespace wavegraft::probes { struct name { using result = Result; static constexpr u32 id = __COUNTER__; }; }      \
  WAVEGRAFT_INLINE Result wavegraft_probe_##name(__VA_ARGS__);                                                        \
  extern "C" {                                                                                                        \
  __device__ __attribute__((used)) ::wavegraft::detail::about wavegraft_about_##name =                                \
      ::wavegraft::detail::signature<Result(__VA_ARGS__)>::describe(::wavegraft::probes::name::id, site);             \
  __global__ void wavegraft_caller_##name() { ::wavegraft::detail::signature<Result(__VA_ARGS__)>::call<wavegraft_probe_##name>(); } \
  }                                                                                                                   \
  WAVEGRAFT_INLINE Result wavegraft_probe_##name(__VA_ARGS__)

#ifndef WAVEGRAFT_NO_PROBES
// wavegraft calls this as a wave starts, if there are per-wave variables.
WAVEGRAFT_FUNCTION(void, wavegraft_start) {
  using namespace wavegraft;
  auto c = detail::here();
  auto from = (const WAVEGRAFT_GLOBAL char *)c->pattern;
  auto to = (WAVEGRAFT_GLOBAL char *)(c->variables + wave_id() * c->stride);
  for (u32 i = lane_id(), lanes = __builtin_popcountll(ballot()); i < c->pattern_size; i += lanes) to[i] = from[i];
}
#endif
