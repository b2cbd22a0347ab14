#ifndef PER_ITEM
#define PER_ITEM 1
#endif

// Each work-item scales PER_ITEM neighbouring elements.
kernel void scale(global float *out, global const float *in, int factor) {
    for (int i = 0; i < PER_ITEM; i++) {
        size_t at = get_global_id(0) * PER_ITEM + i;
        out[at] = factor * in[at];
    }
}
