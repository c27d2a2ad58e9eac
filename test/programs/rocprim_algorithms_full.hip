// rocPRIM's other algorithms, and other types of key.
#include "primitives.h"

#include <rocprim/rocprim.hpp>

const u32 n = 9001;
const auto values = noise(n);

template <class T> vector<T> first(const Buffer<T> &buffer, const Buffer<u32> &count) {
  auto all = buffer.read();
  all.resize(std::min<size_t>(count.read()[0], all.size()));
  return all;
}

struct Odd {
  BOTH bool operator()(u32 x) const { return x & 1; }
};

void selecting() {
  Buffer<u32> in(values), out(n), count(1);
  auto want = values;
  auto rejected = std::stable_partition(want.begin(), want.end(), Odd());
  RUN(select, in.data(), out.data(), count.data(), n, Odd());
  expectEqual("select", first(out, count), vector<u32>(want.begin(), rejected));
  RUN(partition, in.data(), out.data(), count.data(), n, Odd());
  std::reverse(rejected, want.end());
  expectEqual("partition", out.read(), want);
}

void byKey() {
  u16 key = 0;
  auto keys = generate(n, [&](u32 i) { return key += mix(i) % 9 == 0; });
  vector<u16> wantKeys;
  vector<u32> wantSums, wantScan;
  for (u32 i = 0; i < n; i++) {
    if (i == 0 || keys[i] != keys[i - 1]) wantKeys.push_back(keys[i]), wantSums.push_back(0);
    wantScan.push_back(wantSums.back() += values[i]);
  }
  Buffer<u16> inKeys(keys), outKeys(n);
  Buffer<u32> in(values), out(n), count(1);
  RUN(reduce_by_key, inKeys.data(), in.data(), n, outKeys.data(), out.data(), count.data());
  expectEqual("reduce by key", first(outKeys, count), wantKeys);
  expectEqual("reduce by key", first(out, count), wantSums);
  RUN(inclusive_scan_by_key, inKeys.data(), in.data(), out.data(), n);
  expectEqual("scan by key", out.read(), wantScan);
}

void sorting() {
  auto keys = generate(n, [](u32 i) { return static_cast<int>(values[i]) / 7.0; });
  auto order = generate(n, [](u32 i) { return i; });
  Buffer<double> inKeys(keys), outKeys(n);
  Buffer<u32> in(order), out(n);
  RUN(radix_sort_pairs_desc, inKeys.data(), outKeys.data(), in.data(), out.data(), n);
  std::stable_sort(order.begin(), order.end(), [&](u32 i, u32 j) { return keys[i] > keys[j]; });
  expectEqual("sort pairs", out.read(), order);

  RUN(merge_sort, inKeys.data(), outKeys.data(), n);
  auto sorted = keys;
  std::sort(sorted.begin(), sorted.end());
  expectEqual("merge sort", outKeys.read(), sorted);

  RUN(lower_bound, outKeys.data(), inKeys.data(), out.data(), n, n);
  expectEqual("lower bound", out.read(),
              generate(n, [&](u32 i) -> u32 { return std::lower_bound(sorted.begin(), sorted.end(), keys[i]) - sorted.begin(); }));

  Buffer<double> merged(2 * n);
  RUN(merge, outKeys.data(), outKeys.data(), merged.data(), n, n);
  expectEqual("merge", merged.read(), generate(2 * n, [&](u32 i) { return sorted[i / 2]; }));
}

void segments() {
  const vector<u32> starts = {0, 1, 1, 40, 700, 6000, n};
  const u32 count = starts.size() - 1;
  Buffer<u32> in(values), out(n), largest(count), offsets(starts);
  RUN(segmented_reduce, in.data(), largest.data(), count, offsets.data(), offsets.data() + 1, rocprim::maximum<u32>(), 0u);
  RUN(segmented_radix_sort_keys, in.data(), out.data(), n, count, offsets.data(), offsets.data() + 1);
  auto want = values;
  for (u32 s = 0; s < count; s++) std::sort(want.begin() + starts[s], want.begin() + starts[s + 1]);
  expectEqual("segmented sort", out.read(), want);
  expectEqual("segmented reduce", largest.read(),
              generate(count, [&](u32 s) { return starts[s] == starts[s + 1] ? 0 : want[starts[s + 1] - 1]; }));
}

void summaries() {
  auto bytes = generate(n, [](u32 i) { return static_cast<u8>(values[i]); });
  Buffer<u8> in(bytes);
  Buffer<u32> bins(32);
  RUN(histogram_even, in.data(), n, bins.data(), 33, 0, 256);
  vector<u32> want(32);
  for (u8 x : bytes) want[x / 8]++;
  expectEqual("histogram", bins.read(), want);

  Buffer<double> wide(vector<double>(values.begin(), values.end())), sums(n);
  RUN(exclusive_scan, wide.data(), sums.data(), 0.5, n, rocprim::plus<double>());
  double sum = 0.5;
  expectEqual("exclusive scan", sums.read(), generate(n, [&](u32 i) { return (sum += values[i]) - values[i]; }));
}

int main() {
  start();
  selecting();
  byKey();
  sorting();
  segments();
  summaries();
  return finish();
}
