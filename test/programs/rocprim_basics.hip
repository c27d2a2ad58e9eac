// rocPRIM's sort, scan and reduce, which use DPP, LDS, and look back at other workgroups' results.
#include "primitives.h"

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>

int main() {
  start();
  // The sort picks its kernels by the size.
  for (size_t n : {700, 20011}) {
    auto values = noise(n);
    Buffer<u32> in(values), out(n), total(1);

    RUN(reduce, in.data(), total.data(), n, rocprim::plus<u32>());
    expectEqual("reduce", total.read(), {std::accumulate(values.begin(), values.end(), 0u)});

    RUN(inclusive_scan, in.data(), out.data(), n, rocprim::plus<u32>());
    u32 sum = 0;
    expectEqual("scan", out.read(), generate(n, [&](u32 i) { return sum += values[i]; }));

    RUN(radix_sort_keys, in.data(), out.data(), n);
    std::sort(values.begin(), values.end());
    expectEqual("sort", out.read(), values);
  }
  return finish();
}
