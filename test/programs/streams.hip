// Streams, events, host threads and thousands of launches, all of one kernel.
#include "check.h"

#include <thread>

const u32 n = 128;

BOTH u32 advanced(u32 x, u32 steps) {
  for (u32 step = 0; step < steps; step++) x = x & 1 ? mix(x) : x / 2 + step;
  return x;
}

__global__ void advance(const u32 *in, u32 *out, u32 steps) { out[globalIndex()] = advanced(in[globalIndex()], steps); }

// Each stream continues from the other's last result.
void relay() {
  hipStream_t streams[2];
  hipEvent_t begun, handedOver;
  for (auto &stream : streams) OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  OK(hipEventCreate(&begun));
  OK(hipEventCreateWithFlags(&handedOver, hipEventBlockingSync));
  auto want = noise(n);
  Buffer<u32> values(want);
  OK(hipEventRecord(begun, streams[0]));
  for (u32 leg = 0; leg < 10; leg++) {
    advance<<<2, n / 2, 0, streams[leg % 2]>>>(values, values, 50 + leg);
    OK(hipEventRecord(handedOver, streams[leg % 2]));
    OK(hipStreamWaitEvent(streams[1 - leg % 2], handedOver, 0));
    for (u32 &x : want) x = advanced(x, 50 + leg);
  }
  bool called = false;
  OK(hipStreamAddCallback(streams[0], [](hipStream_t, hipError_t, void *flag) { *static_cast<bool *>(flag) = true; }, &called, 0));
  OK(hipStreamSynchronize(streams[0]));
  OK(hipEventSynchronize(handedOver));
  float milliseconds;
  OK(hipEventElapsedTime(&milliseconds, begun, handedOver));
  expect("time passes between events", milliseconds > 0 && milliseconds < 600e3);
  expect("the callback ran", called);
  expectEqual("relay", values.read(), want);
  for (auto stream : streams) OK(hipStreamDestroy(stream));
}

// There are more threads than HIP has hardware queues, and they all reach the kernel's first launch together.
void threads() {
  const u32 count = 6, launches = 20;
  auto want = noise(count * n);
  Buffer<u32> values(want);
  vector<std::thread> running;
  for (u32 t = 0; t < count; t++)
    running.emplace_back([&, t] {
      hipStream_t stream;
      OK(hipStreamCreate(&stream));
      u32 *part = values.data() + t * n;
      for (u32 launch = 0; launch < launches; launch++) advance<<<1, n, 0, stream>>>(part, part, 20 + t);
      OK(hipGetLastError());
      OK(hipStreamSynchronize(stream));
      OK(hipStreamDestroy(stream));
    });
  for (auto &thread : running) thread.join();
  for (u32 i = 0; i < want.size(); i++)
    for (u32 launch = 0; launch < launches; launch++) want[i] = advanced(want[i], 20 + i / n);
  expectEqual("threads", values.read(), want);
}

// Enough to wrap a queue of 4,096 packets.
void manyLaunches() {
  auto want = noise(32);
  Buffer<u32> values(want);
  for (u32 launch = 0; launch < 5000; launch++) {
    advance<<<1, 32>>>(values, values, launch % 3);
    for (u32 &x : want) x = advanced(x, launch % 3);
  }
  expectEqual("many launches", values.read(), want);
}

int main() {
  start();
  threads();
  relay();
  manyLaunches();
  return finish();
}
