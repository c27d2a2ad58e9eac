// A graph captured from two streams, and one built node by node and then changed.
#include "check.h"

const u32 n = 256;

__global__ void scramble(u32 *values, u32 salt) { values[globalIndex()] = mix(values[globalIndex()] + salt); }
__global__ void combine(u32 *into, const u32 *from) { into[globalIndex()] ^= from[globalIndex()] >> 1; }

void captured(hipStream_t stream) {
  hipStream_t side;
  hipEvent_t forked, joined;
  OK(hipStreamCreate(&side));
  OK(hipEventCreate(&forked));
  OK(hipEventCreate(&joined));
  auto wantA = noise(n, 1), wantB = noise(n, 2);
  Buffer<u32> a(wantA), b(wantB);

  hipGraph_t graph;
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  scramble<<<2, 128, 0, stream>>>(a, 1);
  OK(hipEventRecord(forked, stream));
  OK(hipStreamWaitEvent(side, forked, 0));
  scramble<<<2, 128, 0, stream>>>(a, 2);
  scramble<<<4, 64, 0, side>>>(b, 3);
  OK(hipEventRecord(joined, side));
  OK(hipStreamWaitEvent(stream, joined, 0));
  combine<<<1, 256, 0, stream>>>(a, b);
  OK(hipStreamEndCapture(stream, &graph));

  hipGraphExec_t runnable;
  OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  for (int launch = 0; launch < 4; launch++) {
    OK(hipGraphLaunch(runnable, stream));
    OK(hipStreamSynchronize(stream));
    for (u32 i = 0; i < n; i++) {
      wantB[i] = mix(wantB[i] + 3);
      wantA[i] = mix(mix(wantA[i] + 1) + 2) ^ wantB[i] >> 1;
    }
  }
  expectEqual("captured", a.read(), wantA);
  OK(hipGraphExecDestroy(runnable));
  OK(hipGraphDestroy(graph));
}

void built(hipStream_t stream) {
  Buffer<u32> values(n);
  u32 *address = values, salt = 5;
  void *arguments[] = {&address, &salt};
  hipKernelNodeParams launch = {};
  launch.func = reinterpret_cast<void *>(scramble);
  launch.gridDim = 2;
  launch.blockDim = 128;
  launch.kernelParams = arguments;

  hipGraph_t graph;
  hipGraphNode_t first, second;
  hipGraphExec_t runnable;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddKernelNode(&first, graph, nullptr, 0, &launch));
  OK(hipGraphAddKernelNode(&second, graph, &first, 1, &launch));
  OK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(runnable, stream));
  OK(hipStreamSynchronize(stream));
  salt = 6;
  OK(hipGraphExecKernelNodeSetParams(runnable, second, &launch));
  OK(hipGraphLaunch(runnable, stream));
  OK(hipStreamSynchronize(stream));
  expectEqual("built", values.read(), vector<u32>(n, mix(mix(mix(mix(5) + 5) + 5) + 6)));
}

int main() {
  start();
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  captured(stream);
  built(stream);
  return finish();
}
