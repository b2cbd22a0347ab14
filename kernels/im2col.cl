// Copies each window into one row: (image, y, x) × (tap, channel). A work-item copies four channels of one window.
#include "window.h"

kernel void im2col(OUTPUT columns, INPUT images, SHAPE_PARAMS) {
    const int channel = get_global_id(0) * 4, x = get_global_id(1), line = get_global_id(2);
    if (channel >= channels || x >= across || line >= batch * down) return;
    const int image = line / down, top = line % down * STRIDE - PADDING, left = x * STRIDE - PADDING;
    columns += (line * across + x) * TAPS * channels + channel;
    UNROLL_TAPS for (int tap = 0; tap < TAPS; tap++) {
        const float4 quad = PIXEL(image, top + tap / KERNEL_WIDTH, left + tap % KERNEL_WIDTH, channel, 0.0f);
        store4(columns + tap * channels, quad, channels - channel, WHOLE);
    }
}
