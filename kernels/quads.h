// Loads and stores of four neighbouring elements, a "quad". Elements are stored as `real` and computed with as float.
// Halves pass through vload_half and vstore_half, which need no extension.
#pragma once

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#if HALF
#define real half
#define LOAD1(p) vload_half(0, p)
#define LOAD_UNALIGNED(p) vload_half4(0, p)
#define LOAD_ALIGNED(p) vloada_half4(0, p)
#define STORE1(p, value) vstore_half(value, 0, p)
#define STORE_ALIGNED(p, value) vstorea_half4(value, 0, p)
#else
#define real float
#define LOAD1(p) (*(p))
#define LOAD_UNALIGNED(p) vload4(0, p)
#define LOAD_ALIGNED(p) (*(const global float4 *)(p))
#define STORE1(p, value) (*(p) = (value))
#define STORE_ALIGNED(p, value) (*(global float4 *)(p) = (value))
#endif

#define INPUT const global real *restrict
#define OUTPUT global real *restrict

// `count` elements exist from p on, and the rest read as 0. `whole` promises that all four do, and that p is aligned.
INLINE float4 load4(const global real *p, int count, bool whole) {
    if (whole) return LOAD_ALIGNED(p);
    float4 quad = 0.0f;
    if (count > 0) quad.x = LOAD1(p);
    if (count > 1) quad.y = LOAD1(p + 1);
    if (count > 2) quad.z = LOAD1(p + 2);
    if (count > 3) quad.w = LOAD1(p + 3);
    return quad;
}

// Stores the first `count` elements, which is at least one, `stride` apart.
INLINE void scatter4(global real *p, int stride, float4 quad, int count) {
    STORE1(p, quad.x);
    if (count > 1) STORE1(p + stride, quad.y);
    if (count > 2) STORE1(p + 2 * stride, quad.z);
    if (count > 3) STORE1(p + 3 * stride, quad.w);
}

INLINE void store4(global real *p, float4 quad, int count, bool whole) {
    if (whole) STORE_ALIGNED(p, quad);
    else scatter4(p, 1, quad, count);
}

INLINE float element(float4 quad, int i) { return i == 0 ? quad.x : i == 1 ? quad.y : i == 2 ? quad.z : quad.w; }
