// Depthwise convolution and pooling: each channel of an output pixel comes from that channel of one window.
// A work-item computes four channels of OUT_Y×OUT_X pixels, and loads what their windows share once.
#include "window.h"

#ifdef MAX_POOLING
#define FILL (-INFINITY)
#define COMBINE(result, quad, tap) result = select(result, quad, (quad > result) | isnan(quad))
#elif defined AVERAGE_POOLING
#define FILL 0.0f
#define COMBINE(result, quad, tap) result += quad
#else
#define FILL 0.0f
#define COMBINE(result, quad, tap) result += quad * channels4(weights + (tap) * channels + channel, channels - channel)
#endif

// How much of a window that starts at `start` lies inside the image.
INLINE int overlap(int start, int size, int extent) { return min(start + size, extent) - max(start, 0); }

#if defined MAX_POOLING || defined AVERAGE_POOLING
kernel void pooling(OUTPUT out, INPUT images OPERAND_PARAMS, SHAPE_PARAMS) {
#else
kernel void depthwise(OUTPUT out, INPUT images, INPUT weights OPERAND_PARAMS, SHAPE_PARAMS) {
#endif
    const int bands = CEIL_DIV(down, OUT_Y), band = get_global_id(2), image = band / bands;
    const int channel = get_global_id(0) * 4, x = get_global_id(1) * OUT_X, y = band % bands * OUT_Y;
    if (channel >= channels || x >= across || image >= batch) return;
    const int top = y * STRIDE - PADDING, left = x * STRIDE - PADDING;

    float4 results[OUT_Y][OUT_X];
    UNROLL for (int i = 0; i < OUT_Y; i++)
        UNROLL for (int j = 0; j < OUT_X; j++) results[i][j] = FILL;
    UNROLL_TAPS for (int dy = 0; dy < (OUT_Y - 1) * STRIDE + KERNEL_HEIGHT; dy++) {
        UNROLL_TAPS for (int dx = 0; dx < (OUT_X - 1) * STRIDE + KERNEL_WIDTH; dx++) {
            const float4 quad = PIXEL(image, top + dy, left + dx, channel, FILL);
            UNROLL for (int i = 0; i < OUT_Y; i++) {
                UNROLL for (int j = 0; j < OUT_X; j++) {
                    const int tap_y = dy - i * STRIDE, tap_x = dx - j * STRIDE;
                    if (tap_y >= 0 && tap_y < KERNEL_HEIGHT && tap_x >= 0 && tap_x < KERNEL_WIDTH)
                        COMBINE(results[i][j], quad, tap_y * KERNEL_WIDTH + tap_x);
                }
            }
        }
    }

    UNROLL for (int i = 0; i < OUT_Y; i++) {
        UNROLL for (int j = 0; j < OUT_X; j++) {
            if (y + i >= down || x + j >= across) continue;
#ifdef AVERAGE_POOLING
            const int rows = overlap(top + i * STRIDE, KERNEL_HEIGHT, height);
            results[i][j] *= 1.0f / (rows * overlap(left + j * STRIDE, KERNEL_WIDTH, width));
#endif
            const int index = ((image * down + y + i) * across + x + j) * channels + channel;
            finish(out, results[i][j], index, channel, channels - channel, WHOLE OPERAND_ARGS);
        }
    }
}
