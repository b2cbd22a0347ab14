kernel void transpose(global const float *in, global float *out, int width, int height)
{
    const size_t x = get_global_id(0), y = get_global_id(1);
    out[x * height + y] = in[y * width + x];
}
