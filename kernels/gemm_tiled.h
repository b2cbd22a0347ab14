// A group computes TILE_M×TILE_N outputs from double-buffered tiles in local memory; a work-item, M0×N0 of them.

#define ROWS (TILE_M / M0)
#define COLS (TILE_N / N0)
#define TEAM (ROWS * COLS)
#include "gemm_split.h"

// Offsets into local memory count quads. A's tile is transposed, and every fourth k is shifted so that the
// transposing stores fall into different banks.
#define DEPTH (K0 * SLICES)
#define SHIFT MAX(32 / DEPTH, 1)
#define A_AT(depth) ((depth) * (TILE_M / 4) + (depth) / 4 * SHIFT)
#define B_AT(depth) ((depth) * (TILE_N / 4))
#define BUFFER (A_AT(DEPTH) + B_AT(DEPTH))

// The group copies a tile in passes, one quad per work-item and pass.
#define A_ROWS_PER_PASS (GROUP / (DEPTH / 4))
#define B_ROWS_PER_PASS (GROUP / (TILE_N / 4))
#define A_PASSES CEIL_DIV(TILE_M, A_ROWS_PER_PASS)
#define B_PASSES CEIL_DIV(DEPTH, B_ROWS_PER_PASS)

// Reads the next `count` values of k into registers, and zeros for the rest of a tile.
#define FETCH(count, whole_a, whole_b)                                                                                 \
    if (whole_a) {                                                                                                     \
        UNROLL for (int p = 0; p < A_PASSES; p++) next_a[p] = LOAD_ALIGNED(a + from_a[p]);                             \
    } else {                                                                                                           \
        const int inside = count == DEPTH ? 4 : count - a_depth;                                                       \
        UNROLL for (int p = 0; p < A_PASSES; p++) next_a[p] = load4(a + from_a[p], inside, false);                     \
    }                                                                                                                  \
    if (whole_b) {                                                                                                     \
        UNROLL for (int p = 0; p < B_PASSES; p++) next_b[p] = LOAD_ALIGNED(b + p * B_ROWS_PER_PASS * n);               \
    } else {                                                                                                           \
        UNROLL for (int p = 0; p < B_PASSES; p++) {                                                                    \
            const int depth = p * B_ROWS_PER_PASS;                                                                     \
            next_b[p] = load4(b + depth * n, count == DEPTH || b_depth + depth < count ? n - b_col : 0, false);        \
        }                                                                                                              \
    }

// Moves that tile from registers to the current buffer.
#define STASH()                                                                                                        \
    if (A_ROWS_PER_PASS <= TILE_M || item < TILE_M * (DEPTH / 4)) {                                                    \
        UNROLL for (int p = 0; p < A_PASSES; p++)                                                                      \
            UNROLL for (int e = 0; e < 4; e++) to_a[e * TILE_M + p * A_ROWS_PER_PASS] = element(next_a[p], e);         \
    }                                                                                                                  \
    if (B_ROWS_PER_PASS <= DEPTH || item < B_AT(DEPTH)) {                                                              \
        UNROLL for (int p = 0; p < B_PASSES; p++) to_b[p * GROUP] = next_b[p];                                         \
    }                                                                                                                  \
    barrier(CLK_LOCAL_MEM_FENCE);

// Reads this work-item's operands for one k into one of two sets of registers.
#define READ(set, depth)                                                                                               \
    UNROLL for (int i = 0; i < M0 / 4; i++) lhs[set][i] = my_a[A_AT(depth) + i * ROWS];                                \
    UNROLL for (int j = 0; j < N0 / 4; j++) rhs[set][j] = my_b[B_AT(depth) + j * COLS];

// Multiplies each tile while the next is on its way. The products of a tile's last k hide the switch of buffers.
#define MULTIPLY(whole_a, whole_b)                                                                                     \
    do {                                                                                                               \
        if (remaining > 0) {                                                                                           \
            FETCH(DEPTH, whole_a, whole_b)                                                                             \
        }                                                                                                              \
        a += DEPTH, b += DEPTH * n, remaining -= DEPTH;                                                                \
        UNROLL for (int depth = 0; depth < K0; depth++) {                                                              \
            if (depth == K0 - 1) {                                                                                     \
                my_a += flip, my_b += flip, to_a += 4 * flip, to_b += flip, flip = -flip;                              \
                STASH()                                                                                                \
            }                                                                                                          \
            READ((depth + 1) % 2, (depth + 1) % K0)                                                                    \
            UNROLL for (int i = 0; i < M0; i++)                                                                        \
                UNROLL for (int j = 0; j < N0 / 4; j++)                                                                \
                    sums[j][i] += element(lhs[depth % 2][i / 4], i % 4) * rhs[depth % 2][j];                           \
        }                                                                                                              \
    } while (remaining >= 0);

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void gemm_tiled(KERNEL_PARAMS) {
    local float4 room[MAX(2 * BUFFER, SLICE_ROOM)];
    const uint item = get_local_id(0), across = CEIL_DIV(n, TILE_N);
    const int top = (uint)get_group_id(0) / across * TILE_M, left = (uint)get_group_id(0) % across * TILE_N;
    const int2 part = part_of(k, DEPTH);

    // Neighbours share a column of the tile, and next-but-one neighbours a row, so local reads are broadcast.
    const uint slice = item / TEAM, member = item % TEAM, wide = MIN(COLS, 8);
    const uint y = member % 2 + member / (2 * wide) % (ROWS / 2) * 2;
    const uint x = member / 2 % wide + member / (wide * ROWS) * wide;
    const local float4 *my_a = room + A_AT(K0) * slice + y, *my_b = room + A_AT(DEPTH) + B_AT(K0) * slice + x;

    // Rows and columns past the edge repeat the last ones, and their sums are dropped.
    const int a_row = item / (DEPTH / 4) % TILE_M, a_depth = item % (DEPTH / 4) * 4;
    const int b_depth = item / (TILE_N / 4) % DEPTH, b_col = min(left + (int)(item % (TILE_N / 4) * 4), (n - 1) & ~3);
    local float *to_a = (local float *)(room + A_AT(a_depth)) + a_row;
    local float4 *to_b = room + A_AT(DEPTH) + item;
    int from_a[A_PASSES];
    UNROLL for (int p = 0; p < A_PASSES; p++) from_a[p] = min(top + a_row + p * A_ROWS_PER_PASS, m - 1) * k;
    a += (int)get_group_id(2) * m * k + part.x + a_depth;
    b += ((int)get_group_id(2) * k + part.x + b_depth) * n + b_col;

    float4 sums[N0 / 4][M0], next_a[A_PASSES], next_b[B_PASSES], lhs[2][M0 / 4], rhs[2][N0 / 4];
    UNROLL for (int j = 0; j < N0 / 4; j++)
        UNROLL for (int i = 0; i < M0; i++) sums[j][i] = 0.0f;

    // The short tile goes first, so that the loop needs no check on k.
    const int first = (part.y - part.x - 1) % DEPTH + 1;
    int remaining = part.y - part.x - first, flip = BUFFER;
    FETCH(first, k % 4 == 0 && first == DEPTH, n % 4 == 0 && first == DEPTH)
    a += first, b += first * n;
    STASH()
    READ(0, 0)
    if ((k | n) % 4 == 0) {
        MULTIPLY(true, true)
    } else {
        MULTIPLY(k % 4 == 0, n % 4 == 0)
    }

    // Multiplying by a 1 that the compiler cannot see frees it from keeping the sums in the neighbouring registers
    // that a vector store needs. On an H100 that makes the largest tiles several percent faster.
    UNROLL for (int i = 0; i < M0; i++)
        UNROLL for (int j = 0; j < N0 / 4; j++) sums[j][i] *= (float)(k > 0);
    UNROLL for (int i = 0; i < M0 / 4; i++)
        UNROLL for (int j = 0; j < N0 / 4; j++)
            emit_run(sums[j] + i * 4, top + (y + i * ROWS) * 4, left + (x + j * COLS) * 4, room, RESULT_ARGS);
}
