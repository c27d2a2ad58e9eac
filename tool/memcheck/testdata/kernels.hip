// Each kernel takes (results, base, offsets), and thread i makes one access of a T at base + offsets[i].
// A load goes to results, and a store writes bytes of 7.
#define KERNEL(name) extern "C" __global__ __launch_bounds__(256) void name(four *results, char *base, const long *offsets)
#define I (__builtin_amdgcn_workgroup_id_x() * 96 + __builtin_amdgcn_workitem_id_x())
#define NOINLINE __device__ __attribute__((noinline))
#define SEVENS 0x07070707

typedef unsigned four __attribute__((ext_vector_type(4), aligned(4)));
typedef unsigned two __attribute__((ext_vector_type(2), aligned(4)));

KERNEL(load1) { results[I].x = *(unsigned char *)(base + offsets[I]); }
KERNEL(load16) { results[I] = *(four *)(base + offsets[I]); }
KERNEL(store2) { *(unsigned short *)(base + offsets[I]) = 0x0707; }
KERNEL(atomic4) { results[I].x = __atomic_fetch_or((unsigned *)(base + offsets[I]), 0, __ATOMIC_RELAXED); }

// The instruction holds a constant offset.
KERNEL(load8_ahead) {
  char *pointer = base + offsets[I] - 200;
  asm("" : "+v"(pointer));
  results[I].xy = ((__attribute__((address_space(1))) two *)pointer)[25];
}
KERNEL(store4_behind) {
  char *pointer = base + offsets[I] + 400;
  asm("" : "+v"(pointer));
  ((__attribute__((address_space(1))) unsigned *)pointer)[-100] = SEVENS;
}

NOINLINE void put(two *to) { *to = SEVENS; }
KERNEL(store8_in_callee) { put((two *)(base + offsets[I])); }

// The descriptor ends 1000 bytes behind base.
KERNEL(load16_buffer) {
#if defined(__GFX9__)
  const int format = 0x20000;
#else
  const int format = 0x31004000;
#endif
  auto buffer = __builtin_amdgcn_make_buffer_rsrc(base, 0, 1000, format);
  results[I] = __builtin_amdgcn_raw_buffer_load_b128(buffer, offsets[I], 0, 0);
}

// Every thread of a wave uses the first one's offset. The compiler loads four dwords where it lacks a load of three.
KERNEL(load12_uniform) {
  typedef unsigned three __attribute__((ext_vector_type(3)));
  long offset = offsets[I];
  offset = (unsigned)__builtin_amdgcn_readfirstlane(offset) | (long)__builtin_amdgcn_readfirstlane(offset >> 32) << 32;
  results[I].xyz = *(__attribute__((address_space(4))) three *)(base + offset);
}

// Here base is the start of 1000 bytes of dynamic LDS, in which byte k holds k % 251.
__device__ char *filledLDS() {
  extern __shared__ char lds[];
  for (unsigned k = __builtin_amdgcn_workitem_id_x(); k < 1000; k += 96) lds[k] = k % 251;
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  __builtin_amdgcn_s_barrier();
  return lds;
}

KERNEL(lds4) { results[I].x = *(unsigned *)(filledLDS() + offsets[I]); }
KERNEL(lds8) { results[I].xy = *(two *)(filledLDS() + offsets[I]); }

NOINLINE unsigned get(const volatile unsigned *from) { return *from; }
KERNEL(lds4_flat) { results[I].x = get((unsigned *)(filledLDS() + offsets[I])) + 0 * get((unsigned *)&results[I]); }
