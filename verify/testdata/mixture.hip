// Kernels for which the compiler must insert many kinds of waits and wait states.
#define KERNEL extern "C" __global__ __launch_bounds__(256) void
#define LANE __builtin_amdgcn_workitem_id_x()
typedef _Float16 half;
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

KERNEL divide(float *a, double *b, long *c) {
  a[LANE] /= a[LANE + 64];
  b[LANE] = __builtin_sqrt(b[LANE] / b[LANE + 64]);
  c[LANE] %= c[LANE + 64];
}

KERNEL scan(int *a) {
  int x = a[LANE];
  x += __builtin_amdgcn_update_dpp(0, x, 0x111, 15, 15, false);
  x ^= __builtin_amdgcn_update_dpp(1, x, 0x112, 15, 15, false);
  x *= __builtin_amdgcn_update_dpp(1, x, 0x114, 15, 15, false);
  int lane = __builtin_amdgcn_readfirstlane(x);
  a[LANE] = __builtin_amdgcn_readlane(x + a[1], lane) + __builtin_amdgcn_ds_bpermute(x, lane);
}

KERNEL transpose(vec<float, 4> *a, int n) {
  __shared__ vec<float, 4> tile[256];
  for (int i = 0; i < n; i++) {
    tile[LANE] = a[i * 256 + LANE] * a[i + LANE * 3];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    a[i * 256 + LANE] = tile[255 - LANE] + tile[LANE / 2];
  }
}

KERNEL chase(int **lists, int *out, int n) {
  int sum = 0;
  for (int *p = lists[LANE]; n-- > 0 && *p; p = lists[*p]) {
    if (*p & 1) sum += p[1] * p[9];
    else sum -= __atomic_fetch_add(out, p[2], __ATOMIC_ACQUIRE);
  }
  out[LANE] = sum;
}

KERNEL halves(half *a, vec<half, 2> *b, short *c) {
  __shared__ half tile[512];
  tile[LANE] = a[LANE] / a[LANE + 3];
  __builtin_amdgcn_s_barrier();
  vec<half, 2> pair = {tile[c[LANE]], tile[c[LANE + 9]]}, other = {a[c[0]], a[c[LANE + 5]]};
  b[LANE] = (pair * b[LANE] + other) * b[LANE + 1];
  a[LANE] = __builtin_amdgcn_rcph(pair.x) * __builtin_amdgcn_sqrth(other.y) + pair.y;
}

KERNEL private_array(int *a, int n) {
  int table[80];
  for (int i = 0; i < 80; i++) table[i] = a[i + LANE] * n;
  a[LANE] = table[a[0] % 80] + table[a[LANE] % 80];
}

KERNEL select(float *a, long *b, int n) {
  float x = a[LANE];
  long sum = b[LANE];
  for (int i = 0; i < n; i++) {
    x = x < a[i] ? __builtin_amdgcn_exp2f(x) : __builtin_amdgcn_logf(x) * i;
    if (x > 3) sum += b[i] << (sum & 31);
  }
  a[LANE] = x, b[LANE] = sum;
}

__device__ __attribute__((noinline)) float callee(float *p, int n) { return n ? p[n] / callee(p, n - 1) + *p : p[LANE]; }
KERNEL caller(float *a, int n) { a[LANE] = callee(a, n) * a[n]; }

#if defined(__GFX9__)
KERNEL matrix(vec<float, 4> *c, vec<float, 16> *d, vec<half, 4> *h, float *a, int n) {
  auto small = c[LANE];
  auto large = d[LANE];
  for (int i = 0; i < n; i++) {
    small = __builtin_amdgcn_mfma_f32_4x4x1f32(a[i], large[3], small, 0, 0, 0);
    large = __builtin_amdgcn_mfma_f32_32x32x8f16(h[i], h[LANE], large, 0, 0, 0);
    small = __builtin_amdgcn_mfma_f32_16x16x4f32(small[1], a[i + 1], small * 2, 0, 0, 0);
  }
  c[LANE] = small, d[LANE] = large;
}
#endif

#if defined(__GFX9__) && !defined(__gfx908__)
KERNEL matrix64(vec<double, 4> *c, double *a) {
  auto x = __builtin_amdgcn_mfma_f64_16x16x4f64(a[LANE], a[1], c[LANE], 0, 0, 0);
  a[LANE] = __builtin_amdgcn_mfma_f64_4x4x4f64(x[0], a[2], x[1], 0, 0, 0) * x[2] + x[3];
}
#endif

#if defined(__GFX11__) && !defined(WAVE64)
KERNEL wave_matrix(vec<half, 16> *a, vec<float, 8> *c) {
  auto x = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a[LANE], a[1], c[LANE]);
  c[LANE] = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32((vec<half, 16>)x, a[2], c[0]);
}
#endif
