// Stands in for hip/hip_runtime.h where a plain clang must do, with the part of HIP that needs no library.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __noinline__ __attribute__((noinline))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(most, ...) __attribute__((amdgpu_flat_work_group_size(1, most)))
#define BARE __device__ __forceinline__

struct dim3 {
  uint32_t x, y, z;
  __host__ __device__ constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};
#define BARE_AXES(builtin) dim3(__builtin_amdgcn_##builtin##_x(), __builtin_amdgcn_##builtin##_y(), __builtin_amdgcn_##builtin##_z())
#define threadIdx BARE_AXES(workitem_id)
#define blockIdx BARE_AXES(workgroup_id)
#define blockDim BARE_AXES(workgroup_size)
#define gridDim (bare_groups(BARE_AXES(grid_size), blockDim))
#if __has_builtin(__builtin_amdgcn_wavefrontsize)
#define warpSize int(__builtin_amdgcn_wavefrontsize())
#else
#define warpSize __AMDGCN_WAVEFRONT_SIZE
#endif
BARE dim3 bare_groups(dim3 grid, dim3 group) {
  return dim3((grid.x + group.x - 1) / group.x, (grid.y + group.y - 1) / group.y, (grid.z + group.z - 1) / group.z);
}

BARE uint32_t __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
BARE unsigned long long __ballot(int holds) {
  asm volatile("" : "+v"(holds)); // clang 15 crashes on some comparisons that it folds in
  return __builtin_amdgcn_uicmp(holds, 0, 33) & ~0ull >> (64 - warpSize);
}
BARE int __any(int holds) { return __ballot(holds) != 0; }
BARE int __all(int holds) { return __ballot(!holds) == 0; }
BARE int __popc(uint32_t x) { return __builtin_popcount(x); }
BARE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
BARE int __ffs(int x) { return __builtin_ffs(x); }
BARE int __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
BARE uint32_t __float_as_uint(float x) { return __builtin_bit_cast(uint32_t, x); }
BARE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
BARE float __uint_as_float(uint32_t x) { return __builtin_bit_cast(float, x); }
BARE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
template <class T> BARE T __shfl(T x, int lane) { return __builtin_bit_cast(T, __builtin_amdgcn_ds_bpermute(4 * lane, __builtin_bit_cast(int, x))); }
template <class T> BARE T min(T a, T b) { return a < b ? a : b; }
template <class T> BARE T max(T a, T b) { return a > b ? a : b; }
BARE bool isnan(float x) { return __builtin_isnan(x); }
BARE bool isnan(double x) { return __builtin_isnan(x); }
BARE bool isinf(float x) { return __builtin_isinf(x); }
BARE bool isinf(double x) { return __builtin_isinf(x); }
BARE float fabsf(float x) { return __builtin_fabsf(x); }
BARE float sqrtf(float x) { return __builtin_sqrtf(x); }
BARE float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
BARE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
BARE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define BARE_ATOMIC(name, operation) \
  template <class T, class U> BARE T name(T *at, U x) { return __hip_atomic_##operation(at, T(x), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
BARE_ATOMIC(atomicAdd, fetch_add)
BARE_ATOMIC(atomicMin, fetch_min)
BARE_ATOMIC(atomicMax, fetch_max)
BARE_ATOMIC(atomicAnd, fetch_and)
BARE_ATOMIC(atomicOr, fetch_or)
BARE_ATOMIC(atomicXor, fetch_xor)
BARE_ATOMIC(atomicExch, exchange)
template <class T, class U> BARE T atomicCAS(T *at, U expected, U x) {
  T old = expected;
  __hip_atomic_compare_exchange_strong(at, &old, T(x), __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return old;
}
#undef BARE
#undef BARE_ATOMIC
