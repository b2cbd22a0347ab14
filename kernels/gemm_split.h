// Two ways to share one sum over k, for shapes with too few outputs to fill a device.
//
// Within a group, SLICES sets of work-items each take part of k and add up through local memory. Across groups, the
// range's second dimension splits k; each part goes to `partial`, and gemm_reduce adds them in a fixed order.
// The including file defines TEAM, the work-items in one slice.

#define GROUP (TEAM * SLICES)
#define RUN MIN(M0, 4)
#define SLICE_ROOM (SLICES > 1 ? GROUP * RUN : 1)
#define RESULT_PARAMS global real *c, global float4 *partial, int m, int n, int k OPERAND_PARAMS
#define KERNEL_PARAMS INPUT a, INPUT b, OUTPUT c, global float4 *restrict partial, int m, int n, int k OPERAND_PARAMS
#define RESULT_ARGS c, partial, m, n, k OPERAND_ARGS

// This group's part of k, in whole steps. The last parts may be short or empty.
INLINE int2 part_of(int k, int step) {
    const int length = CEIL_DIV(CEIL_DIV(k, step), (int)get_num_groups(1)) * step;
    const int start = min((int)get_group_id(1) * length, k);
    return (int2)(start, start + min(length, k - start));
}

INLINE void emit(float4 sum, int row, int col, RESULT_PARAMS) {
    const int parts = get_num_groups(1), part = get_group_id(1), batch = get_group_id(2);
    if (row >= m || col >= n) return;
    if (parts > 1) partial[((batch * parts + part) * m + row) * CEIL_DIV(n, 4) + col / 4] = sum;
    else finish(c, sum, (batch * m + row) * n + col, col, n - col, n % 4 == 0 OPERAND_ARGS);
}

// Emits one quad from each of RUN rows, summed over the slices. The whole group calls it.
INLINE void emit_run(const float4 *sums, int row, int col, local float4 *room, RESULT_PARAMS) {
#if SLICES == 1
    UNROLL for (int i = 0; i < RUN; i++) emit(sums[i], row + i, col, RESULT_ARGS);
#else
    const int item = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < RUN; i++) room[i * GROUP + item] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item / TEAM; i < RUN; i += SLICES) {
        float4 sum = 0.0f;
        UNROLL for (int slice = 0; slice < SLICES; slice++) sum += room[i * GROUP + slice * TEAM + item % TEAM];
        emit(sum, row + i, col, RESULT_ARGS);
    }
#endif
}

kernel void gemm_reduce(const global float4 *restrict partial, OUTPUT c, int m, int n, int parts OPERAND_PARAMS) {
    const int quad = get_global_id(0), batch = get_global_id(2), across = CEIL_DIV(n, 4), quads = m * across;
    if (quad >= quads) return;
    partial += batch * parts * quads + quad;
    float4 sum = 0.0f;
    _Pragma("unroll 4") for (int part = 0; part < parts; part++) sum += partial[part * quads];
    const int row = quad / across, col = quad % across * 4;
    finish(c, sum, (batch * m + row) * n + col, col, n - col, n % 4 == 0 OPERAND_ARGS);
}
