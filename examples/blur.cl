// A horizontal three-point blur. Each work-item computes PER_ITEM neighbouring pixels.
__kernel void blur(__global const float *src, __global float *dst, int width, int height) {
    const int first = get_global_id(0) * PER_ITEM, y = get_global_id(1);
    if (y >= height) return;
    __global const float *row = src + y * width;
    for (int x = first; x < first + PER_ITEM && x < width; x++)
        dst[y * width + x] = (row[max(x - 1, 0)] + row[x] + row[min(x + 1, width - 1)]) / 3.0f;
}
