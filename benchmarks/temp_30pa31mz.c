#define grid_size_x 8
#define grid_size_y 64
#define grid_size_z 1
#define BX 32
#define BY 4
#define block_size_z 1
#define TX 1
#define TY 1
#define BK 16
#define UNROLL 4
#define PAD 0
#define STRIDED 1
#define kernel_tuner 1
#line 1
#define GEMM
// Two kernels with compile-time parameters, written so that Kernel Tuner can run them too.
#ifdef GEMM
// c = a b, all n × n. A group of BX × BY work-items computes a tile; each work-item, TX × TY elements of it.
kernel void tiled(global const float *a, global const float *b, global float *c, int n)
{
    local float as[BK][BY * TY + PAD], bs[BK][BX * TX];
    const int lx = get_local_id(0), ly = get_local_id(1), id = ly * BX + lx;
    const int column = get_group_id(0) * BX * TX, row = get_group_id(1) * BY * TY;
    float sum[TY][TX] = {{0}};
    for (int k0 = 0; k0 < n; k0 += BK) {
        for (int i = id; i < BK * BY * TY; i += BX * BY) as[i % BK][i / BK] = a[(row + i / BK) * n + k0 + i % BK];
        for (int i = id; i < BK * BX * TX; i += BX * BY)
            bs[i / (BX * TX)][i % (BX * TX)] = b[(k0 + i / (BX * TX)) * n + column + i % (BX * TX)];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll UNROLL
        for (int k = 0; k < BK; k++)
#pragma unroll
            for (int y = 0; y < TY; y++)
#pragma unroll
                for (int x = 0; x < TX; x++)
                    sum[y][x] += as[k][ly * TY + y] * bs[k][STRIDED ? x * BX + lx : lx * TX + x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int y = 0; y < TY; y++)
        for (int x = 0; x < TX; x++)
            c[(row + ly * TY + y) * n + column + (STRIDED ? x * BX + lx : lx * TX + x)] = sum[y][x];
}
#else
// c = the (n + 6)² image a under the 7 × 7 filter b.
kernel void tiled(global const float *a, constant float *b, global float *c, int n)
{
    const int lx = get_local_id(0), ly = get_local_id(1);
    const int column = get_group_id(0) * BX * TX, row = get_group_id(1) * BY * TY;
#if STAGED
    local float tile[BY * TY + 6][BX * TX + 6 + PAD];
    for (int y = ly; y < BY * TY + 6; y += BY)
        for (int x = lx; x < BX * TX + 6; x += BX) tile[y][x] = a[(row + y) * (n + 6) + column + x];
    barrier(CLK_LOCAL_MEM_FENCE);
#define PIXEL(y, x) tile[y][x]
#else
#define PIXEL(y, x) a[(row + (y)) * (n + 6) + column + (x)]
#endif
    float sum[TY][TX] = {{0}};
#pragma unroll UNROLL
    for (int j = 0; j < 7; j++)
#pragma unroll
        for (int i = 0; i < 7; i++)
#pragma unroll
            for (int y = 0; y < TY; y++)
#pragma unroll
                for (int x = 0; x < TX; x++) sum[y][x] += PIXEL(ly * TY + y + j, x * BX + lx + i) * b[j * 7 + i];
    for (int y = 0; y < TY; y++)
        for (int x = 0; x < TX; x++) c[(row + ly * TY + y) * n + column + x * BX + lx] = sum[y][x];
}
#endif
