// A window over channels-last images. Its geometry is compiled in; the images' shape is an argument.
// WHOLE says that the channels are a multiple of four.
#include "epilogue.h"

#define TAPS (KERNEL_HEIGHT * KERNEL_WIDTH)
#define SHAPE_PARAMS int batch, int height, int width, int channels, int down, int across

#if TAPS <= 49
#define UNROLL_TAPS UNROLL
#else
#define UNROLL_TAPS
#endif

// Four channels, of which `count` exist. The last stands in for the others, which are never stored.
INLINE float4 channels4(const global real *p, int count) {
    if (WHOLE) return LOAD_ALIGNED(p);
    return (float4)(LOAD1(p), LOAD1(p + min(count - 1, 1)), LOAD1(p + min(count - 1, 2)), LOAD1(p + min(count - 1, 3)));
}

// Four channels of a pixel, or `fill` outside the image. It loads either way, so that no branch parts the loads.
INLINE float4 pixel(const global real *images, int image, int y, int x, int channel, int height, int width,
                    int channels, float fill) {
    const int near_y = clamp(y, 0, height - 1), near_x = clamp(x, 0, width - 1);
    const int index = ((image * height + near_y) * width + near_x) * channels + channel;
    const float4 quad = channels4(images + index, channels - channel);
    return PADDING == 0 || (y == near_y && x == near_x) ? quad : (float4)(fill);
}
#define PIXEL(image, y, x, channel, fill) pixel(images, image, y, x, channel, height, width, channels, fill)
