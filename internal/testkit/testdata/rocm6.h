// Included first when clang 22 builds with the headers of HIP 5.2 and the device libraries of ROCm 6.

// The headers want a macro that clang no longer defines.
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif

#include <hip/hip_runtime.h>

#include <vector>

// They call reciprocals that clang no longer declares,
__device__ inline _Float16 __llvm_amdgcn_rcp_f16(_Float16 x) { return __builtin_amdgcn_rcph(x); }
template <class Half2> __device__ Half2 __llvm_amdgcn_rcp_2f16(Half2 x) { return Half2(1, 1) / x; }

// and a fence function that the libraries no longer have.
#define FENCE(scope)                                                                   \
  (order == __memory_order_acquire   ? __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope) \
   : order == __memory_order_release ? __builtin_amdgcn_fence(__ATOMIC_RELEASE, scope) \
                                     : __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, scope))

extern "C" __device__ inline __attribute__((always_inline)) void
__atomic_work_item_fence(__cl_mem_fence_flags, __memory_order order, __memory_scope scope) {
  if (scope == __memory_scope_all_svm_devices) FENCE("");
  else if (scope == __memory_scope_device) FENCE("agent");
  else FENCE("workgroup");
}
#undef FENCE
