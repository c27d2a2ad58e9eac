// The little of HIP that the project needs, which compiles much faster than its headers.
#pragma once
#define __global__ __attribute__((global))
struct dim3 {
  unsigned x, y, z;
  dim3(unsigned count = 1) : x(count), y(1), z(1) {}
};
extern "C" {
int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, struct ihipStream_t *);
int __hipPushCallConfiguration(dim3, dim3, __SIZE_TYPE__ = 0, struct ihipStream_t * = nullptr);
int hipHostMalloc(void *, __SIZE_TYPE__, unsigned);
int hipDeviceSynchronize();
int puts(const char *);
}

#define PREFETCH(marker, length) asm volatile("; [ck_prefetch] " marker "\n\ts_prefetch_inst_pc_rel 0, null, " #length)
// The instruction after the comment lets a test find the target in a disassembly.
#define TARGET(name) asm volatile("; [ck_label] name=" #name " mode=0\n\ts_nop 7")

// About 1 KiB of code.
__attribute__((host, device, always_inline)) inline unsigned mix(unsigned x) {
#pragma unroll
  for (unsigned i = 0; i < 40; i++) x = (x ^ x >> 7) * 0x9e3779b1 + i;
  return x;
}

void mixTwice(unsigned *values);
void mixOnce(unsigned *values);
