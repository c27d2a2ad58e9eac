// Kernels whose accesses the plugin and the binary route must agree on. No lane's load is the same as all others',
// as the back end would make that a scalar one.
#define KERNEL(name) extern "C" __global__ __launch_bounds__(100) void name(int *out, int *in)
#define ITEM int(__builtin_amdgcn_workitem_id_x())
#define INDEX (int(__builtin_amdgcn_workgroup_id_x()) * 100 + ITEM)

KERNEL(gather) {
  if (INDEX % 3) out[2 * INDEX] = in[in[INDEX] % 500]; // marked
}

struct Row { int values[5]; };
KERNEL(rows) { ((Row *)out)[INDEX] = ((Row *)in)[199 - INDEX]; }

KERNEL(narrow) { ((char *)out)[3 * INDEX] = ((short *)in)[INDEX + 1]; }

KERNEL(reverse) {
  __shared__ int tile[200];
  tile[2 * ITEM] = in[INDEX];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  out[INDEX] = tile[198 - 2 * ITEM];
}

KERNEL(histogram) { __hip_atomic_fetch_add(&out[in[INDEX] % 16], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

__device__ __attribute__((noinline)) int sum(const int *from, int count) {
  int total = 0;
  for (int i = 0; i < count; i++) total += from[2 * i];
  return total;
}
KERNEL(callee) {
  int own[4] = {ITEM, 0, 7, 0};
  out[INDEX] = sum(in + INDEX, ITEM % 4) + sum(own, 1 + ITEM % 2);
}

KERNEL(buffer) {
#ifdef __GFX9__
  constexpr int format = 0x00027000;
#else
  constexpr int format = 0x31027000;
#endif
  out[INDEX] = __builtin_amdgcn_raw_buffer_load_b32(__builtin_amdgcn_make_buffer_rsrc(in, 0, 600, format), 4 * INDEX, 0, 0);
}
