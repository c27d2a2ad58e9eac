// Kernels for the tests of package shader. Each has a twin in Go.
#define KERNEL extern "C" __global__ void
typedef unsigned u32;
typedef unsigned long u64;

static __device__ u32 item() { return __builtin_amdgcn_workitem_id_x(); }
static __device__ u32 group() { return __builtin_amdgcn_workgroup_id_x(); }
static __device__ u32 id() { return group() * __builtin_amdgcn_workgroup_size_x() + item(); }
static __device__ u32 lane() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
static __device__ void sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL empty() {}

KERNEL saxpy(float *y, const float *x, float a, u32 n) {
  if (id() < n) y[id()] = __builtin_fmaf(a, x[id()], y[id()]);
}

KERNEL collatz(u32 *out, const u32 *in) {
  u32 steps = 0;
  for (u64 x = in[id()] % 1000 + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
  out[id()] = steps;
}

KERNEL divide(u32 *out, const u32 *in) {
  u32 a = in[id()], b = in[id() ^ 1] | 1;
  u64 wide = ((u64)a << 29 | b) / (b >> (a & 15) | 1);
  float f = (float)a / (float)b;
  double d = __builtin_sqrt((double)a / b);
  out[id()] = a / b + (int)a % (int)(b >> 9 | 1) + (u32)(wide ^ wide >> 32) + __builtin_bit_cast(u32, f) + (u32)__builtin_bit_cast(u64, d);
}

KERNEL narrow(u32 *out, const u32 *in) {
  typedef _Float16 half2 __attribute__((ext_vector_type(2)));
  typedef short short2 __attribute__((ext_vector_type(2)));
  const signed char *bytes = (const signed char *)in;
  const unsigned short *shorts = (const unsigned short *)in;
  half2 h = {(_Float16)bytes[id()], (_Float16)(bytes[id() + 1] & 7)};
  h = h.yx * (half2){3, -2} + h;
  short2 s = __builtin_bit_cast(short2, in[id()]);
  s = (s.yx >> (short)3) * s - (short2){(short)shorts[id()], (short)bytes[id() + 2]};
  out[id()] = (int)(float)h.x * 1000 + (int)h.y + __builtin_bit_cast(u32, s) + (in[id()] >> 8 & 255) * (in[id()] >> 24);
}

KERNEL private_array(u32 *out, const u32 *in) {
  volatile u32 words[40];
  volatile unsigned char bytes[9];
  u32 x = in[id()];
  for (u32 i = 0; i < 40; i++) words[i] = x * i;
  for (u32 i = 0; i < 9; i++) bytes[i] = x >> i;
  out[id()] = words[x % 40] + bytes[x % 9];
}

KERNEL register_array(u32 *out, const u32 *in) {
  typedef u32 vector __attribute__((ext_vector_type(32)));
  vector v;
  for (u32 i = 0; i < 32; i++) v[i] = in[id()] * i;
  v[in[0] % 32] = 7;
  out[id()] = v[in[1] % 32] + v[in[id()] % 32];
}

static __device__ __attribute__((noinline)) u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
static __device__ __attribute__((noinline)) u32 square(u32 n) { return n * n; }
__device__ u32 (*functions[2])(u32) = {fibonacci, square};

KERNEL calls(u32 *out, const u32 *in) { out[id()] = functions[in[id()] & 1](in[id()] % 7); }

static __device__ __attribute__((noinline)) u32 bump(u32 *p, u32 by) { return *p += by; }

KERNEL generic(u32 *out, const u32 *in) {
  __shared__ u32 shared[256];
  u32 own = 100, x = in[id()];
  shared[item()] = 200;
  out[id()] = 300;
  u32 sum = bump(x % 3 == 0 ? &own : x % 3 == 1 ? &shared[item()] : &out[id()], x);
  out[id()] += sum + 2 * own + 3 * shared[item()];
}

KERNEL reverse(u32 *out, const u32 *in) {
  __shared__ u64 shared[256];
  __shared__ u32 most;
  if (item() == 0) most = 0;
  shared[item()] = (u64)in[id()] << 16;
  sync();
  __atomic_fetch_max(&most, in[id()], __ATOMIC_RELAXED);
  sync();
  out[id()] = (u32)(shared[255 - item()] >> 16) + most;
}

KERNEL across(u32 *out, const u32 *in) {
  u32 x = in[id()];
  u32 shifted = __builtin_amdgcn_update_dpp(5, x, 0x112, 0xf, 0x7, false);  // row_shr:2, not in the last bank
  u32 rotated = __builtin_amdgcn_ds_bpermute((lane() & 32 | (lane() + 3) & 31) * 4, x);
  u32 swapped = __builtin_amdgcn_ds_swizzle(x, 0x101f);  // lane ^ 4
  u32 odd = __builtin_popcount((u32)(__builtin_amdgcn_ballot_w64(x & 1) >> (lane() & 32)));
  out[id()] = shifted + 3 * rotated + 5 * swapped + odd + __builtin_amdgcn_mov_dpp(x, 0x1b, 0xf, 0xf, true);
}

KERNEL coordinates(u32 *out, u32 width, u32 height) {
  u32 x = group() * 5 + item(), y = __builtin_amdgcn_workgroup_id_y() * 4 + __builtin_amdgcn_workitem_id_y();
  u32 z = __builtin_amdgcn_workgroup_id_z() * 7 + __builtin_amdgcn_workitem_id_z();
  out[(z * height + y) * width + x] += x | y << 8 | z << 16;
}

KERNEL count(u64 *sums, const u32 *in) {
  u32 x = in[id()];
  __atomic_fetch_add(&sums[x % 4], x, __ATOMIC_RELAXED);
  __atomic_fetch_add((float *)&sums[4], 1.0f, __ATOMIC_RELAXED);
}

// The last wave starts a token, and each waits for the one after it.
KERNEL relay(u32 *token, u32 waves) {
  u32 turn = waves - 1 - __builtin_amdgcn_readfirstlane(id() / __builtin_amdgcn_wavefrontsize());
  while (__atomic_load_n(token, __ATOMIC_ACQUIRE) < turn) {
  }
  if (lane() == 0) __atomic_store_n(token, turn + 1, __ATOMIC_RELEASE);
}

KERNEL product(float *c, const float *a, const float *b, u32 n) {
  __shared__ float left[16][16], right[16][16];
  u32 x = item(), y = __builtin_amdgcn_workitem_id_y();
  u32 column = group() * 16 + x, row = __builtin_amdgcn_workgroup_id_y() * 16 + y;
  float sum = 0;
  for (u32 tile = 0; tile < n; tile += 16) {
    left[y][x] = a[row * n + tile + x];
    right[y][x] = b[(tile + y) * n + column];
    sync();
    for (u32 k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    sync();
  }
  c[row * n + column] = sum;
}

// Sends rounds of data to the host, which answers each flag. Without the fence the flag may come first.
KERNEL send(u32 *mailbox, u32 rounds, u32 fenced) {
  for (u32 round = 1; round <= rounds; round++) {
    mailbox[64 + item()] = round;
    if (fenced) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
    __asm__ volatile("" ::: "memory");
    if (item() == 0) __atomic_store_n(mailbox, round, __ATOMIC_RELAXED);
    while (__atomic_load_n(mailbox + 1, __ATOMIC_ACQUIRE) < round) __builtin_amdgcn_s_sleep(1);
  }
}

// Lacks a barrier between its waves.
KERNEL racy(u32 *out) {
  __shared__ volatile u32 shared;
  if (item() == 0) shared = 7;
  out[id()] = shared;
}

// One group stores values whose halves are equal, and the other keeps any that it sees with unequal ones.
KERNEL tear(u64 *cells, u32 rounds) {
  for (u64 i = 0; i < rounds; i++) {
    if (group() == 0) {
      if (lane() == 0) __atomic_store_n(cells, i << 32 | i, __ATOMIC_RELAXED);
    } else if (u64 seen = __atomic_load_n(cells, __ATOMIC_RELAXED); (u32)seen != seen >> 32) {
      cells[1] = seen;
    }
  }
}
