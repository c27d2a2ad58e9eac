// What random programs are made of. Nothing here is undefined, or left to the implementation, for any operands.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef float f32;
typedef double f64;

template <class T> __device__ T divide(T a, T b) { return b == 0 || b == T(-1) ? a : a / b; }
template <class T> __device__ T modulo(T a, T b) { return b == 0 || b == T(-1) ? a : a % b; }
template <class T> __device__ T left(T a, T b) { return u64(a) << (b & (8 * sizeof(T) - 1)); }
template <class T> __device__ T right(T a, T b) { return a >> (b & (8 * sizeof(T) - 1)); }
template <class T> __device__ T times(T a, T b) { return u64(a) * u64(b); }
template <class T> __device__ T least(T a, T b) { return a < b ? a : b; }
template <class T> __device__ T most(T a, T b) { return a > b ? a : b; }
template <class T> __device__ T high(T a, T b) { return __int128(a) * b >> 8 * sizeof(T); }
template <class T> __device__ T ones(T a, T b) { return __builtin_popcountl(a) + __builtin_clzl(u64(b) | 1); }
template <class T> __device__ T fused(T a, T b) { return __builtin_elementwise_fma(a, b, a); }
template <class T> __device__ T root(T a, T b) { return __builtin_elementwise_sqrt(__builtin_elementwise_abs(a)) + __builtin_elementwise_floor(b); }

__device__ inline i64 whole(f64 x) { return x > -1e18 && x < 1e18 ? i64(x) : 7; }
__device__ inline u64 bits(f64 x) { return x == x ? __builtin_bit_cast(u64, x) : 7; }
__device__ inline u64 mix(u64 hash, u64 x) { return (hash ^ x ^ hash >> 29) * 0x9e3779b97f4a7c15; }
