// Two kernels of kinds that are awkward to tune, written so that Kernel Tuner can run them too.
#ifdef UNROLLED
// c = the (n + 16)² image a under the 17 × 17 filter b. Every loop is unrolled, so large tiles take long to build.
#define SIDE 17
kernel void tiled(global const float *a, constant float *b, global float *c, int n)
{
    const int lx = get_local_id(0), ly = get_local_id(1);
    const int column = get_group_id(0) * BX * TX, row = get_group_id(1) * BY * TY;
    local float tile[BY * TY + SIDE - 1][BX * TX + SIDE - 1 + PAD];
#pragma unroll
    for (int y = 0; y < BY * TY + SIDE - 1; y += BY)
#pragma unroll
        for (int x = 0; x < BX * TX + SIDE - 1; x += BX)
            if (y + ly < BY * TY + SIDE - 1 && x + lx < BX * TX + SIDE - 1)
                tile[y + ly][x + lx] = a[(row + y + ly) * (n + SIDE - 1) + column + x + lx];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum[TY][TX] = {{0}};
#pragma unroll
    for (int j = 0; j < SIDE; j++)
#pragma unroll
        for (int i = 0; i < SIDE; i++)
#pragma unroll
            for (int y = 0; y < TY; y++)
#pragma unroll
                for (int x = 0; x < TX; x++)
                    sum[y][x] += tile[(STRIDED ? y * BY + ly : ly * TY + y) + j][x * BX + lx + i] * b[j * SIDE + i];
#pragma unroll
    for (int y = 0; y < TY; y++)
#pragma unroll
        for (int x = 0; x < TX; x++)
            c[(row + (STRIDED ? y * BY + ly : ly * TY + y)) * n + column + x * BX + lx] = sum[y][x];
}
#else
// c = a b, all n × n, in square steps of BX. The largest tiles need 144 KiB of local memory.
kernel void tiled(global const float *a, global const float *b, global float *c, int n)
{
    local float left[BX][BX], right[BX][BX * TX];
    const int lx = get_local_id(0), ly = get_local_id(1);
    const int column = get_group_id(0) * BX * TX + lx, row = get_group_id(1) * BX + ly;
    float sum[TY][TX] = {{0}};
    for (int k0 = 0; k0 < n; k0 += BX) {
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int y = 0; y < TY; y++) {
            left[y * BY + ly][lx] = a[(row + y * BY) * n + k0 + lx];
#pragma unroll
            for (int x = 0; x < TX; x++) right[y * BY + ly][x * BX + lx] = b[(k0 + y * BY + ly) * n + column + x * BX];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int k = 0; k < BX; k++)
#pragma unroll
            for (int y = 0; y < TY; y++)
#pragma unroll
                for (int x = 0; x < TX; x++) sum[y][x] += left[y * BY + ly][k] * right[k][x * BX + lx];
    }
    for (int y = 0; y < TY; y++)
        for (int x = 0; x < TX; x++) c[(row + y * BY) * n + column + x * BX] = sum[y][x];
}
#endif
