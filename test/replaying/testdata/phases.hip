// A kernel with a prep and two post phases, for a dump that a script writes. Each phase notes its
// shape, and works on what the one before left. -DSETTINGS adds variables.
extern "C" {
#ifdef SETTINGS
SETTINGS
#endif
__device__ unsigned trail[4];

struct Shape {
  unsigned grid[3], block[3], lds, launches;
};

#define PHASE(name) __global__ void name(Shape *shapes, int count, unsigned *data)
#define AXES(builtin) {__builtin_amdgcn_##builtin##_x(), __builtin_amdgcn_##builtin##_y(), __builtin_amdgcn_##builtin##_z()}

// note returns true in one work-item. The numbers of workgroups come from the hidden arguments.
static __device__ bool note(Shape *shapes, int phase) {
  unsigned item[] = AXES(workitem_id), group[] = AXES(workgroup_id), block[] = AXES(workgroup_size);
  auto hidden = (const unsigned *)__builtin_amdgcn_implicitarg_ptr();
  auto packet = (const unsigned *)__builtin_amdgcn_dispatch_ptr();
  if (item[0] | item[1] | item[2] | group[0] | group[1] | group[2]) return false;
  shapes[phase] = {{hidden[0], hidden[1], hidden[2]}, {block[0], block[1], block[2]}, packet[7], shapes[phase].launches + 1};
  trail[phase] = 100 + phase;
  return true;
}

// sixteen multiplies two matrices of ones, where there is an instruction for it.
static __device__ unsigned sixteen(int count) {
  typedef float sums __attribute__((ext_vector_type(8)));
#if defined(__GFX11__)
  _Float16 __attribute__((ext_vector_type(16))) ones = _Float16(count > 0);
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(ones, ones, sums{})[0];
#elif defined(__GFX12__)
  _Float16 __attribute__((ext_vector_type(8))) ones = _Float16(count > 0);
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(ones, ones, sums{})[0];
#else
  return 16;
#endif
}

PHASE(k_prep) {
  if (note(shapes, 0))
    for (int i = 0; i < count; i++) data[i] += 1;
}

PHASE(k) {
  unsigned factor = sixteen(count);
  if (note(shapes, 1))
    for (int i = 0; i < count; i++) data[i] *= factor;
}

PHASE(k_post1) {
  if (note(shapes, 2))
    for (int i = 0; i < count; i++) data[i] -= i;
}

PHASE(k_post2) {
  if (note(shapes, 3))
    for (int i = 0; i < count; i++) data[i] ^= 0x100;
}

// There is no third, so this one never runs.
PHASE(k_post4) { __builtin_trap(); }

// This pair traps unless once_prep has run exactly once since memory was fresh.
PHASE(once_prep) { note(shapes, 0); }
PHASE(once) {
  if (shapes[0].launches != 1) __builtin_trap();
}

// This traps on its own results, in memory or in a variable.
PHASE(fresh) {
  if (shapes[0].launches || trail[0]) __builtin_trap();
}
PHASE(fresh_post1) { note(shapes, 0); }

PHASE(endless) {
  while (((volatile unsigned *)data)[0] != 12345) continue;
}

PHASE(overrun) { data[count + 2] = 1; }
}
