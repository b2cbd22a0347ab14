// Copies each channel's windows into a matrix of its own: channel × (image, y, x) × tap.
// A work-item writes RUN neighbouring elements in each of 4 * QUADS matrices.
#include "window.h"

kernel void depthwise_im2col(OUTPUT columns, INPUT images, SHAPE_PARAMS) {
    const uint plane = batch * down * across * TAPS, start = get_global_id(0) * RUN;
    const int first = get_global_id(1) * 4 * QUADS;
    if (start >= plane || first >= channels) return;

    float4 quads[QUADS][RUN];
    UNROLL for (int i = 0; i < RUN; i++) {
        const uint at = min(start + i, plane - 1), tap = at % TAPS, line = at / TAPS / across;
        const int image = line / down, y = line % down * STRIDE + tap / KERNEL_WIDTH - PADDING;
        const int x = at / TAPS % across * STRIDE + tap % KERNEL_WIDTH - PADDING;
        UNROLL for (int q = 0; q < QUADS; q++)
            quads[q][i] = PIXEL(image, y, x, min(first + 4 * q, (channels - 1) & ~3), 0.0f);
    }
    UNROLL for (int c = 0; c < 4 * QUADS; c++) {
        if (first + c >= channels) break;
        global real *to = columns + (first + c) * plane + start;
#define VALUE(i) element(quads[c / 4][i], c % 4)
#if RUN == 1
        STORE1(to, VALUE(0));
#else
        store4(to, (float4)(VALUE(0), VALUE(1), VALUE(2), VALUE(3)), plane - start, plane % 4 == 0);
#endif
    }
}
