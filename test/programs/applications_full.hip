// Small versions of what people run on GPUs, written as they would write them.
#include "check.h"

#include <hip/hip_bfloat16.h>
#include <hip/hip_complex.h>

#include <algorithm>
#include <complex>

BOTH float3 pull(float4 on, float4 from) {
  float3 d = make_float3(from.x - on.x, from.y - on.y, from.z - on.z);
  float inverse = 1 / sqrtf(d.x * d.x + d.y * d.y + d.z * d.z + 0.01f), strength = from.w * inverse * inverse * inverse;
  return make_float3(d.x * strength, d.y * strength, d.z * strength);
}

__global__ void gravity(const float4 *__restrict__ bodies, float *__restrict__ forces, u32 n) {
  u32 i = globalIndex();
  if (i >= n) return;
  float3 sum = make_float3(0, 0, 0);
#pragma unroll 4
  for (u32 j = 0; j < n; j++) sum += pull(bodies[i], bodies[j]);
  forces[i] = sum.x + sum.y + sum.z;
}

void bodies() {
  const u32 n = 150;
  auto all = generate(n, [](u32 i) { return make_float4(unit(i), unit(i + n), unit(i + 2 * n), unit(~i) / n); });
  Buffer<float4> in(all);
  Buffer<float> out(n);
  gravity<<<3, 64>>>(in, out, n);
  expectClose("n bodies", out.read(), generate(n, [&](u32 i) {
    double sum = 0;
    for (float4 other : all) {
      float3 f = pull(all[i], other);
      sum += f.x + f.y + f.z;
    }
    return sum;
  }), 1e-4);
}

__global__ void fourier(hipDoubleComplex *signal) {
  __shared__ double2 x[256];
  u32 i = threadIdx.x;
  for (u32 k = i; k < 256; k += 128) x[__brev(k) >> 24] = signal[k];
  for (u32 half = 1; half < 256; half *= 2) {
    __syncthreads();
    u32 low = i / half * 2 * half + i % half;
    double sine, cosine;
    sincospi(-1.0 * (i % half) / half, &sine, &cosine);
    hipDoubleComplex even = x[low], odd = hipCmul(x[low + half], make_hipDoubleComplex(cosine, sine));
    x[low] = hipCadd(even, odd);
    x[low + half] = hipCsub(even, odd);
  }
  __syncthreads();
  for (u32 k = i; k < 256; k += 128) signal[k] = x[k];
}

void transform() {
  Buffer<double> signal(generate(512, [](u32 i) -> double { return unit(i); }));
  fourier<<<1, 128>>>(reinterpret_cast<hipDoubleComplex *>(signal.data()));
  expectClose("FFT", signal.read(), generate(512, [](u32 i) {
    std::complex<double> sum;
    for (u32 k = 0; k < 256; k++) sum += std::complex<double>(unit(2 * k), unit(2 * k + 1)) * std::polar(1.0, -M_PI * (i / 2 * k % 256) / 128);
    return i % 2 ? sum.imag() : sum.real();
  }), 1e-12);
}

template <class F> __device__ float acrossGroup(float x, F combine) {
  __shared__ float partial[8];
  for (int distance = warpSize / 2; distance > 0; distance /= 2) x = combine(x, __shfl_xor(x, distance));
  __syncthreads();
  partial[threadIdx.x / warpSize] = x;
  __syncthreads();
  x = partial[0];
  for (u32 wave = 1; wave < blockDim.x / warpSize; wave++) x = combine(x, partial[wave]);
  return x;
}

__global__ void softmax(const hip_bfloat16 *in, float *out) {
  float x = in[globalIndex()];
  float e = expf(x - acrossGroup(x, [](float a, float b) { return fmaxf(a, b); }));
  out[globalIndex()] = hip_bfloat16(e / acrossGroup(e, [](float a, float b) { return a + b; }));
}

void attention() {
  auto scores = generate(512, [](u32 i) { return hip_bfloat16(8 * unit(i)); });
  Buffer<hip_bfloat16> in(scores);
  Buffer<float> out(512);
  softmax<<<2, 256>>>(in, out);
  expectClose("softmax", out.read(), generate(512, [&](u32 i) {
    double sum = 0;
    for (u32 k = 0; k < 256; k++) sum += exp(static_cast<float>(scores[i / 256 * 256 + k]));
    return exp(static_cast<float>(scores[i])) / sum;
  }), 0x1p-7, 0);
}

const u32 nodes = 2000;

BOTH u32 neighbour(u32 node, u32 edge) { return mix(node * 8 + edge) % nodes; }

__global__ void expand(u32 *depth, u32 level, bool *grew) {
  u32 node = globalIndex();
  if (node >= nodes || depth[node] != level) return;
  for (u32 edge = 0; edge <= node % 4; edge++) {
    atomicMin(&depth[neighbour(node, edge)], level + 1);
    *grew = true;
  }
}

void search() {
  vector<u32> want(nodes, ~0u), queue = {3};
  want[3] = 0;
  Buffer<u32> depth(want);
  Buffer<u8> grew(vector<u8>{1});
  for (u32 level = 0; grew.read()[0]; level++) {
    OK(hipMemset(grew, 0, 1));
    expand<<<groupsFor(nodes, 256), 256>>>(depth, level, reinterpret_cast<bool *>(grew.data()));
  }
  for (size_t next = 0; next < queue.size(); next++)
    for (u32 node = queue[next], edge = 0; edge <= node % 4; edge++)
      if (u32 other = neighbour(node, edge); want[other] == ~0u) want[other] = want[node] + 1, queue.push_back(other);
  expectEqual("breadth first", depth.read(), want);
}

BOTH u32 chacha(u32 key) {
  u32 x[16], sum = 0;
  for (u32 i = 0; i < 16; i++) x[i] = key + i;
  auto step = [&](int a, int b, int d, int bits) { x[d] = __builtin_rotateleft32(x[d] ^ (x[a] += x[b]), bits); };
  for (int round = 0; round < 8; round++)
    for (int a = 0; a < 4; a++) {
      int skew = round % 2, b = 4 + (a + skew) % 4, c = 8 + (a + 2 * skew) % 4, d = 12 + (a + 3 * skew) % 4;
      step(a, b, d, 16), step(c, d, b, 12), step(a, b, d, 8), step(c, d, b, 7);
    }
  for (u32 word : x) sum = sum * 31 + word;
  return sum;
}

BOTH u32 blendPixel(u32 pixel) {
  uchar4 p = make_uchar4(pixel, pixel >> 8, pixel >> 16, pixel >> 24);
  auto clamped = [](int x) -> u32 { return x < 0 ? 0 : x > 255 ? 255 : x; };
  u32 grey = clamped(static_cast<int>(0.25f * p.x + 0.5f * p.y + 0.25f * p.z));
  return grey | clamped((p.y * p.w + 127) / 255) << 8 | clamped(abs(p.x - p.z) * 3 - 40) << 16 | clamped(p.w + p.x) << 24;
}

BOTH u64 modularPower(u32 exponent) {
  const u64 prime = (1ull << 61) - 1;
  auto times = [](u64 a, u64 b) {
    unsigned __int128 wide = static_cast<unsigned __int128>(a) * b;
    return (static_cast<u64>(wide >> 61) + (static_cast<u64>(wide) & prime)) % prime;
  };
  u64 result = 1;
  for (u64 base = 3; exponent; exponent /= 2, base = times(base, base))
    if (exponent & 1) result = times(result, base);
  return result;
}

int main() {
  start();
  bodies();
  transform();
  attention();
  search();
  expectSame<chacha>("cipher", noise(200));
  expectSame<blendPixel>("pixels", noise(200));
  expectSame<modularPower>("modular power", noise(200));
  return finish();
}
