// Every kernel has the same arguments, and keeps to instructions that MGPUSim implements.
#define KERNEL(name) extern "C" __global__ __launch_bounds__(256) void name(float *out, const float *a, const float *b, unsigned n)

__device__ static unsigned item() { return __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x(); }

// Hides a value's bits from the compiler, which would otherwise add with v_or3_b32 or v_and_or_b32.
__device__ static unsigned opaque(unsigned x) {
  asm("" : "+v"(x));
  return x;
}

KERNEL(axpy) { out[item()] = 3 * a[item()] + b[item()]; }

KERNEL(filter) {
  float sum = 0;
  for (unsigned tap = 0; tap < n; tap++) sum += b[tap] * a[item() + tap];
  out[item()] = sum;
}

// One round of Floyd and Warshall's shortest paths, over every waypoint.
KERNEL(paths) {
  unsigned from = item() / 128, to = item() % 128;
  float best = a[item()];
  for (unsigned via = 0; via < n; via++) {
    float length = a[from * 128 + via] + b[via * 128 + to];
    if (length < best) best = length;
  }
  out[item()] = best;
}

// A 128 by 128 product in tiles of 16 by 16.
KERNEL(product) {
  __shared__ float rows[33][16]; // the gap keeps the two stores from becoming ds_write2st64
  auto left = rows, right = rows + 17;
  unsigned group = __builtin_amdgcn_workgroup_id_x(), lane = __builtin_amdgcn_workitem_id_x();
  unsigned x = opaque(lane % 16), y = opaque(lane / 16), column = opaque(group % 8 * 16 + x), row = opaque(group / 8 * 16 + y);
  float sum = 0;
  for (unsigned tile = 0; tile < n; tile += 16) {
    left[y][x] = a[row * 128 + tile + x];
    right[y][x] = b[(tile + y) * 128 + column];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    for (unsigned k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
  }
  out[row * 128 + column] = sum;
}
