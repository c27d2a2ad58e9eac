// Kernels whose addresses are known. Each comment "at NAME" marks a line that the tests look at.
// They are compiled without headers, so that every target costs little.
#define KERNEL extern "C" __global__ void
#define GLOBAL __attribute__((address_space(1)))
#define PRIVATE __attribute__((address_space(5)))

// Groups are 100 wide, so each ends in a partial wave.
static __device__ unsigned item() { return __builtin_amdgcn_workgroup_id_x() * 100 + __builtin_amdgcn_workitem_id_x(); }

KERNEL gather(int *out, const int *in, const unsigned *index, unsigned n) {
  unsigned i = item();
  if (i >= n) return;
  unsigned j = index[i]; // at index
  int value = in[j];     // at gather
  out[i] = value;        // at gathered
}

KERNEL strided(int *out, const int *in, const unsigned *, unsigned n) {
  unsigned i = item();
  if (i % 3 == 1) return;
  long value = ((const long *)in)[1000 - 3 * i]; // at backwards
  ((char *)out)[5 * i] = value >> n % 64;        // at bytes
  __atomic_fetch_add(&out[1000 + i / 8], 1, __ATOMIC_RELAXED); // at atomic
}

static __device__ __attribute__((noinline)) int inFrame(unsigned j) {
  int array[16];
  ((volatile PRIVATE int *)array)[j % 16] = j; // at frame
  return j;
}

KERNEL stack(int *out, const int *, const unsigned *index, unsigned) {
  int array[32];
  unsigned i = item(), j = index[i];
  ((volatile PRIVATE int *)array)[j % 32] = i; // at private
  out[i] = inFrame(j);
}

KERNEL local(int *out, const int *, const unsigned *index, unsigned) {
  __shared__ int cells[256];
  unsigned t = __builtin_amdgcn_workitem_id_x(), j = index[item()];
  cells[2 * t] = t; // at even cells
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  out[item()] = cells[j % 100 * 2]; // at some cell
}

static __device__ __attribute__((noinline)) void put(int *anywhere, int value) { *anywhere = value; } // at generic

KERNEL generic(int *out, const int *, const unsigned *, unsigned) {
  __shared__ int cells[100];
  unsigned i = item();
  put(i % 2 ? &cells[i % 100] : &out[i], i);
}

KERNEL buffer(int *out, const int *in, const unsigned *index, unsigned n) {
#ifdef __GFX9__
  const int format = 0x00027000;
#else
  const int format = 0x31016000;
#endif
  unsigned i = item(), j = index[i];
  auto descriptor = __builtin_amdgcn_make_buffer_rsrc((void *)in, 0, 8 * n, format);
  out[i] = __builtin_amdgcn_raw_buffer_load_b32(descriptor, 4 * j + 8, 64, 0); // at buffer
}

// The transposes take a matrix of 64 by 64 in groups of 32 by 32.
#define TILE                                                                           \
  unsigned x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workitem_id_y(); \
  unsigned left = 32 * __builtin_amdgcn_workgroup_id_x(), top = 32 * __builtin_amdgcn_workgroup_id_y()

KERNEL naive(int *out, const int *in, const unsigned *, unsigned) {
  TILE;
  int value = in[(top + y) * 64 + left + x]; // at naive load
  out[(left + x) * 64 + top + y] = value;    // at naive store
}

template <int Width> static __device__ __attribute__((always_inline)) void throughTile(int *out, const int *in) {
  __shared__ int tile[32][Width];
  TILE;
  tile[y][x] = in[(top + y) * 64 + left + x]; // at tile row
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  out[(left + y) * 64 + top + x] = tile[x][y]; // at tile column
}

KERNEL tiled(int *out, const int *in, const unsigned *, unsigned) { throughTile<32>(out, in); }
KERNEL padded(int *out, const int *in, const unsigned *, unsigned) { throughTile<33>(out, in); }

// Each wave makes 2n accesses.
KERNEL stream(int *out, const int *in, const unsigned *, unsigned n) {
  unsigned i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();
#pragma nounroll
  for (unsigned step = 0; step < n; step++) {
    unsigned at = (i + step * 8192) % (1 << 20);
    ((volatile GLOBAL int *)out)[at] = ((volatile GLOBAL int *)in)[at];
  }
}
