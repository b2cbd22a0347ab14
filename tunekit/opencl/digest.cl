// 64-bit integers are optional in the embedded profile, so the host's arrive as two halves.
size_t joined(uint2 halves) { return (size_t)halves.y << 16 << 16 | halves.x; }

// Adds a 64-bit digest of data[start:stop] to sums[slot]. It is a sum over positions, so order does not matter.
// `mask` selects the bytes of the first vector that count.
// The hint spares a CPU's compiler from vectorising it again, which takes longer than all the rest.
__attribute__((vec_type_hint(uint4)))
kernel void digest(global const uint4 *data, uint2 start, uint2 stop, uint4 mask, global uint *sums, uint slot)
{
    const size_t first = joined(start), last = joined(stop);
#ifdef CONTIGUOUS  // A CPU wants one long run per work-item; a GPU wants neighbours side by side.
    const size_t share = (last - first + get_global_size(0) - 1) / get_global_size(0), step = 1;
    const size_t begin = first + share * get_global_id(0), end = min(last, begin + share);
#else
    const size_t begin = first + get_global_id(0), end = last, step = get_global_size(0);
#endif
    uint4 sum = 0;
    for (size_t i = begin; i < end; i += step) {
        uint4 x = (i == first ? data[i] & mask : data[i]) ^ (uint)i * 0x9E3779B1u;
        x = (x ^ x >> 16) * 0x85EBCA6Bu;
        x = (x ^ x >> 13) * 0xC2B2AE35u;
        sum += x ^ x >> 16;
    }
    const uint2 folded = sum.lo + sum.hi * 0x27D4EB2Fu;
#ifdef CONTIGUOUS
    atomic_add(sums + 2 * slot, folded.x);
    atomic_add(sums + 2 * slot + 1, folded.y);
#else
    local uint group[2];
    if (get_local_id(0) == 0) group[0] = group[1] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(group, folded.x);
    atomic_add(group + 1, folded.y);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        atomic_add(sums + 2 * slot, group[0]);
        atomic_add(sums + 2 * slot + 1, group[1]);
    }
#endif
}

// `mixed` holds poison. Where a kernel that started from it left it in `output`, this puts the original back.
// It goes byte by byte, as the kernel may write only a part of a number. A null `original` stands for zeros.
kernel void unpoison(global uchar *mixed, global const uchar *output, global const uchar *original, uint2 offset,
                     uint width)
{
    const size_t at = get_global_id(0) * width;
    for (uint i = 0; i < width; i++)
        if (mixed[at + i] == output[at + i]) mixed[at + i] = original ? original[joined(offset) + at + i] : 0;
}

// Keeps the device waiting for a time that is proportional to `steps`.
__attribute__((vec_type_hint(uint4)))
kernel void linger(global uint *sink, uint steps)
{
    uint x = steps;
    for (uint i = 0; i < steps; i++) x = (x ^ x >> 7) * 0x85EBCA6Bu + i;
    *sink = x;
}
