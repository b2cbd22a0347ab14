// y = A x for a batch of row-major m×k matrices. LANES work-items share a row, STEPS quads in flight each.
#include "quads.h"

// This lane's share of one row's sum.
INLINE float share(const global real *row, const global real *x, int k, int lane) {
    float4 sum = 0.0f;
    int at = lane * 4;
    for (; k % 4 == 0 && at + (STEPS - 1) * LANES * 4 < k; at += STEPS * LANES * 4) {
        UNROLL for (int step = 0; step < STEPS; step++)
            sum += LOAD_ALIGNED(row + at + step * LANES * 4) * LOAD_ALIGNED(x + at + step * LANES * 4);
    }
    if (k % 4 == 0) {
        for (; at < k; at += LANES * 4) sum += LOAD_ALIGNED(row + at) * LOAD_ALIGNED(x + at);
    } else {
        for (at = lane; at < k; at += LANES) sum.x += LOAD1(row + at) * LOAD1(x + at);
    }
    return (sum.x + sum.y) + (sum.z + sum.w);
}

#if LANES == 1
kernel void gemv_rows(OUTPUT y, INPUT a, INPUT x, int m, int k, int batches) {
    const int row = get_global_id(0), batch = get_global_id(1);
    if (row < m && batch < batches) STORE1(y + batch * m + row, share(a + (batch * m + row) * k, x + batch * k, k, 0));
}
#else
kernel __attribute__((reqd_work_group_size(LANES * ROWS, 1, 1)))
void gemv_shared(OUTPUT y, INPUT a, INPUT x, int m, int k) {
    local float sums[LANES * ROWS];
    const int item = get_local_id(0), lane = item % LANES, row = get_group_id(0) * ROWS + item / LANES;
    const int batch = get_group_id(1);
    sums[item] = row < m ? share(a + (batch * m + row) * k, x + batch * k, k, lane) : 0.0f;
    UNROLL for (int reach = LANES / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach) sums[item] += sums[item + reach];
    }
    if (lane == 0 && row < m) STORE1(y + batch * m + row, sums[item]);
}
#endif
