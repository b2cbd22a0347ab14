// A 2-D convolution, written the obvious way: one work-item for each pixel, and no thought of speed.
kernel void convolve(global const float *image, global const float *weights, global float *result,
                     int width, int height, int radius) {
    const int x = get_global_id(0), y = get_global_id(1);
    float sum = 0.0f;
    for (int j = -radius; j <= radius; j++)
        for (int i = -radius; i <= radius; i++)
            if (x + i >= 0 && x + i < width && y + j >= 0 && y + j < height)
                sum += image[(y + j) * width + x + i] * weights[(j + radius) * (2 * radius + 1) + i + radius];
    result[y * width + x] = sum;
}
