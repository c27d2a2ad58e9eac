// Functions that are really called: nested, from divergent code, with stack arguments, at the tail, recursively.
#include "check.h"

BOTH NOINLINE u32 leaf(u32 x) {
  for (u32 i = x & 15; i != 0; i--) x = x * 3 + (x >> 5); // hottest: nested
  return x;
}

BOTH NOINLINE u32 middle(u32 x) { return x & 32 ? leaf(x) + leaf(x >> 4) : leaf(~x) ^ x; }

BOTH u32 nested(u32 x) {
  for (u32 i = 0; i < (x >> 30) + 1; i++) x = middle(x) + i;
  return x;
}

// More than the registers that carry arguments and results hold.
struct Wide {
  u32 word[40];
};

BOTH NOINLINE Wide widen(u32 x) {
  Wide wide;
  for (u32 &word : wide.word) word = x = x * 69069 + 1;
  return wide;
}

BOTH NOINLINE u32 narrow(Wide wide, u32 pick, double scale, u8 bias) {
  return wide.word[pick % 40] + static_cast<u32>(wide.word[39] * scale) + bias;
}

BOTH u32 stackArguments(u32 x) { return narrow(widen(x), x, 0.5, x >> 8); }

BOTH NOINLINE u32 lastHop(u32 x, u32 y) { return mix(x) + y; }
BOTH NOINLINE u32 secondHop(u32 x, u32 y) { return lastHop(y * 7, x); }
BOTH NOINLINE u32 firstHop(u32 x) { return secondHop(x + 1, x >> 3); }
BOTH u32 tailCalls(u32 x) { return firstHop(x) ^ secondHop(x, 1) ^ lastHop(2, x); }

// Depths are small because ROCm 6 gives a recursive kernel 1 KiB of stack.
BOTH NOINLINE u32 tree(u32 depth, u32 x) {
  if (depth < 2) return x;
  return mix(tree(depth - 1, x + 1)) - mix(tree(depth - 2, x * 3));
}

BOTH u32 recursion(u32 x) { return tree(x % 7, x); }

BOTH NOINLINE u32 pong(u32 depth, u32 x);
BOTH NOINLINE u32 ping(u32 depth, u32 x) { return depth ? mix(pong(depth - 1, x + 5)) : x; }
BOTH NOINLINE u32 pong(u32 depth, u32 x) { return depth ? ping(depth - 1, x ^ 9) * 3 : ~x; }
BOTH u32 mutualRecursion(u32 x) { return ping(x % 6, x); }

__shared__ u32 mailbox[128];

__device__ NOINLINE u32 exchangeWithMirror(u32 x) {
  __syncthreads();
  mailbox[threadIdx.x] = x;
  __syncthreads();
  return mailbox[127 - threadIdx.x];
}

__global__ void barrierInCallee(u32 *values) {
  u32 x = values[globalIndex()];
  values[globalIndex()] = exchangeWithMirror(exchangeWithMirror(x) + threadIdx.x);
}

int main() {
  start();
  auto seeds = noise(300);
  expectSame<nested>("nested", seeds);
  expectSame<stackArguments>("stack arguments", seeds);
  expectSame<tailCalls>("tail calls", seeds);
  expectSame<recursion>("recursion", seeds);
  expectSame<mutualRecursion>("mutual recursion", seeds);

  Buffer<u32> values(seeds);
  barrierInCallee<<<2, 128>>>(values);
  expectEqual("barrier in callee", values.read(),
              generate(seeds.size(), [&](u32 i) { return i < 256 ? seeds[i] + 127 - i % 128 : seeds[i]; }));
  return finish();
}
