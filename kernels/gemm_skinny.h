// For few rows, where reading B is the cost. A group computes M0×TILE_N outputs and streams B straight from global
// memory, K0 quads in flight per work-item.

#define TEAM (TILE_N / 4)
#include "gemm_split.h"

// Adds the products of K0 values of k, of which `left` exist.
INLINE void accumulate(float4 *sums, const global real *a, const int *rows, const global real *b, int n, int columns,
                       int left, bool whole) {
    float4 rhs[K0];
    UNROLL for (int depth = 0; depth < K0; depth++)
        rhs[depth] = load4(b + depth * n, depth < left ? columns : 0, whole);
    UNROLL for (int depth = 0; depth < K0; depth += 4) {
        UNROLL for (int i = 0; i < M0; i++) {
            const float4 lhs = load4(a + rows[i] + depth, left - depth, whole);
            UNROLL for (int e = 0; e < 4; e++) sums[i] += element(lhs, e) * rhs[depth + e];
        }
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void gemm_skinny(KERNEL_PARAMS) {
    local float4 room[SLICE_ROOM];
    const uint item = get_local_id(0), down = CEIL_DIV(m, M0);
    const int top = (uint)get_group_id(0) % down * M0, col = (uint)get_group_id(0) / down * TILE_N + item % TEAM * 4;
    const int2 part = part_of(k, K0);
    a += (int)get_group_id(2) * m * k;
    b += (int)get_group_id(2) * k * n + col;

    float4 sums[M0];
    int rows[M0];
    UNROLL for (int i = 0; i < M0; i++) {
        sums[i] = 0.0f;
        rows[i] = min(top + i, m - 1) * k;
    }
    if (col < n) {
        int depth = part.x + item / TEAM * K0;
        for (; (k | n) % 4 == 0 && depth + K0 <= part.y; depth += K0 * SLICES)
            accumulate(sums, a + depth, rows, b + depth * n, n, 4, K0, true);
        for (; depth < part.y; depth += K0 * SLICES)
            accumulate(sums, a + depth, rows, b + depth * n, n, n - col, part.y - depth, false);
    }
    UNROLL for (int i = 0; i < M0; i += RUN) emit_run(sums + i, top + i, col, room, RESULT_ARGS);
}
