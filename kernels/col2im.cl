// The adjoint of im2col. A work-item gathers four channels of one pixel from every window that covers it.
#include "window.h"

kernel void col2im(OUTPUT images, INPUT columns, SHAPE_PARAMS) {
    const int channel = get_global_id(0) * 4, x = get_global_id(1), line = get_global_id(2);
    if (channel >= channels || x >= width || line >= batch * height) return;
    const int image = line / height, padded_y = line % height + PADDING, padded_x = x + PADDING;
    float4 sum = 0.0f;
    UNROLL_TAPS for (int i = 0; i < CEIL_DIV(KERNEL_HEIGHT, STRIDE); i++) {
        UNROLL_TAPS for (int j = 0; j < CEIL_DIV(KERNEL_WIDTH, STRIDE); j++) {
            const int window_y = padded_y / STRIDE - i, tap_y = padded_y % STRIDE + i * STRIDE;
            const int window_x = padded_x / STRIDE - j, tap_x = padded_x % STRIDE + j * STRIDE;
            const bool covers = window_y >= 0 && window_y < down && tap_y < KERNEL_HEIGHT &&
                                window_x >= 0 && window_x < across && tap_x < KERNEL_WIDTH;
            // It loads either way, so that no branch parts the loads.
            const int tap = tap_y * KERNEL_WIDTH + tap_x;
            const int at = covers ? ((image * down + window_y) * across + window_x) * TAPS + tap : 0;
            const float4 quad = channels4(columns + at * channels + channel, channels - channel);
            sum += covers ? quad : (float4)(0.0f);
        }
    }
    store4(images + (line * width + x) * channels + channel, sum, channels - channel, WHOLE);
}
