// Arm's three kinds. A work-item computes M0×N0 outputs on its own and walks k in steps of K0.
//
// A reshaped matrix is cut into panels, each stored one k after another and padded with zeros. A panel of B is H0
// interleaved blocks wide; a panel of A is V0 interleaved, transposed blocks high.

#define PANEL_M (M0 * V0)
#define PANEL_N (N0 * H0)

// Spelt out, because token pasting would hide from tunekit which parameters need a new build.
#if N0 == 4
#define floatN float4
#define vloadN vload4
#define vstoreN vstore4
#define vload_halfN vload_half4
#elif N0 == 8
#define floatN float8
#define vloadN vload8
#define vstoreN vstore8
#define vload_halfN vload_half8
#else
#define floatN float16
#define vloadN vload16
#define vstoreN vstore16
#define vload_halfN vload_half16
#endif

#if HALF
#define LOAD_ROW(p) vload_halfN(0, p)
#else
#define LOAD_ROW(p) vloadN(0, p)
#endif

#if KIND != native
kernel void gemm_pack_rhs(INPUT b, OUTPUT packed, int n, int k) {
    const int col = get_global_id(0) * 4, depth = get_global_id(1), batch = get_global_id(2);
    const int panels = CEIL_DIV(n, PANEL_N);
    if (col >= panels * PANEL_N || depth >= k) return;
    const float4 quad = load4(b + (batch * k + depth) * n + col, n - col, n % 4 == 0 && col < n);
    STORE_ALIGNED(packed + ((batch * panels + col / PANEL_N) * k + depth) * PANEL_N + col % PANEL_N, quad);
}
#endif

#if KIND == reshaped
kernel void gemm_pack_lhs(INPUT a, OUTPUT packed, int m, int k) {
    const int depth = get_global_id(0), panel = get_global_id(1), batch = get_global_id(2);
    const int panels = CEIL_DIV(m, PANEL_M);
    if (depth >= k || panel >= panels) return;
    packed += ((batch * panels + panel) * k + depth) * PANEL_M;
    UNROLL for (int i = 0; i < PANEL_M; i++) {
        const int row = panel * PANEL_M + i;
        STORE1(packed + i, row < m ? LOAD1(a + (batch * m + row) * k + depth) : 0.0f);
    }
}
#endif

kernel void gemm_blocks(INPUT a, INPUT b, INPUT packed_a, INPUT packed_b, OUTPUT c,
                        int m, int n, int k OPERAND_PARAMS) {
    const int col = get_global_id(0) * N0, row = get_global_id(1) * M0, batch = get_global_id(2);
    if (col >= n || row >= m) return;

#if KIND == reshaped
    packed_a += (batch * CEIL_DIV(m, PANEL_M) + row / PANEL_M) * k * PANEL_M + row % PANEL_M;
#define A1(i, depth) LOAD1(packed_a + (depth) * PANEL_M + (i))
#define A4(i, depth) (float4)(A1(i, depth), A1(i, depth + 1), A1(i, depth + 2), A1(i, depth + 3))
#else
    // Rows past the end repeat the last one, and are not stored.
    a += batch * m * k;
#define A1(i, depth) LOAD1(a + min(row + (i), m - 1) * k + (depth))
#define A4(i, depth) LOAD_UNALIGNED(a + min(row + (i), m - 1) * k + (depth))
#endif

#if KIND == native
    b += batch * k * n + col;
    const int pitch = n, inside = n - col;
#else
    b = packed_b + (batch * CEIL_DIV(n, PANEL_N) + col / PANEL_N) * k * PANEL_N + col % PANEL_N;
    const int pitch = PANEL_N, inside = N0;
#endif

    floatN sums[M0];
    float lanes[N0];
    UNROLL for (int i = 0; i < M0; i++) sums[i] = 0.0f;
    int depth = 0;
    for (; inside >= N0 && depth + K0 <= k; depth += K0) {
        UNROLL for (int step = 0; step < K0; step += 4) {
            float4 left[M0];
            UNROLL for (int i = 0; i < M0; i++) left[i] = A4(i, depth + step);
            UNROLL for (int e = 0; e < 4; e++) {
                const floatN right = LOAD_ROW(b + (depth + step + e) * pitch);
                UNROLL for (int i = 0; i < M0; i++) sums[i] += element(left[i], e) * right;
            }
        }
    }
    // The end of k, and all of it for a block that overhangs the last column.
    for (; depth < k; depth++) {
        UNROLL for (int j = 0; j < N0; j++) lanes[j] = LOAD1(b + depth * pitch + min(j, inside - 1));
        const floatN right = vloadN(0, lanes);
        UNROLL for (int i = 0; i < M0; i++) sums[i] += A1(i, depth) * right;
    }

    UNROLL for (int i = 0; i < M0; i++) {
        vstoreN(sums[i], 0, lanes);
        UNROLL for (int j = 0; j < N0; j += 4) {
            if (row + i < m && col + j < n) {
                const int index = (batch * m + row + i) * n + col + j;
                finish(c, vload4(0, lanes + j), index, col + j, n - col - j, n % 4 == 0 OPERAND_ARGS);
            }
        }
    }
}
