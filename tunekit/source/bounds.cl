// 64-bit integers are optional in the embedded profile, where addresses then have 32 bits.
#if defined(__EMBEDDED_PROFILE__) && !defined(cles_khr_int64) && !defined(__opencl_c_int64)
typedef int tunekit_long;
typedef uint tunekit_ulong;
typedef int4 tunekit_long4;
#else
typedef long tunekit_long;
typedef ulong tunekit_ulong;
typedef long4 tunekit_long4;
#endif

// A span describes one array: its address, its bytes, its number, and the bytes of an element. Number 0 is unknown.
typedef tunekit_long4 tunekit_span;

// A pointer's integer value may change with its address space, so all are compared in the generic one where it exists.
// No macro says that reliably: PoCL accepts OpenCL C 2.0 without it. `like` has the pointer's type and is not evaluated.
#define TUNEKIT_COMMON(like) \
    __typeof__(__builtin_choose_expr(__builtin_types_compatible_p(void *, __private void *), like + 0, (void *)0))
#define TUNEKIT_ADDRESS(like, pointer) ((size_t)(TUNEKIT_COMMON(like))(pointer))
#define TUNEKIT_POINTER(like, address) ((__typeof__(like + 0))(TUNEKIT_COMMON(like))(address))

// The shifted term is zero. Without it the vector is a constant, and Intel's CPU runtime (2026.2) then loses track of
// the local array whose address it holds: the kernel reads other memory, or crashes.
#define TUNEKIT_SPAN(start, bytes, number, element) \
    ((tunekit_span)((tunekit_long)TUNEKIT_ADDRESS(start, start) + (get_work_dim() >> 8), \
                    (tunekit_long)(bytes), number, element))
#define TUNEKIT_INSIDE(like, span, bytes, alignment, pointer) \
    TUNEKIT_POINTER(like, tunekit_inside(span, bytes, alignment, TUNEKIT_ADDRESS(like, pointer), tunekit_bounds))

// Only the first report is kept, so that its number and its index belong together.
void tunekit_report(tunekit_long number, tunekit_long index, __global int *bounds) {
    if (!bounds[0] && atomic_cmpxchg(bounds, 0, (int)number) == 0) bounds[1] = (int)index;
}

// Whether 0 <= value < limit, for a limit that is not negative. llvmpipe 22.3 gets signed 64-bit comparisons wrong.
bool tunekit_is_below(tunekit_ulong value, tunekit_ulong limit) { return value < limit; }

bool tunekit_fits(tunekit_span span, tunekit_long offset, tunekit_long bytes) {
    return tunekit_is_below(bytes, span.y + 1) && tunekit_is_below(offset, span.y - bytes + 1);
}

tunekit_long tunekit_index(tunekit_long length, int number, __global int *bounds, tunekit_long index) {
    if (tunekit_is_below(index, length)) return index;
    tunekit_report(number, index, bounds);
    return 0;
}

// An access that leaves its array is moved to the array's start, and kept aligned if there is room.
size_t tunekit_inside(tunekit_span span, tunekit_long bytes, tunekit_long alignment, size_t address,
                      __global int *bounds) {
    tunekit_long offset = (ptrdiff_t)(address - (size_t)span.x);
    if (!span.z || tunekit_fits(span, offset, bytes)) return address;
    // Local and private addresses may have only 32 bits, as on llvmpipe. One before an array at 0 then wraps around.
    if (address == (uint)address) offset = (int)offset;
    bool is_before = !tunekit_is_below(offset, (tunekit_ulong)-1 / 2);
    tunekit_report(span.z, (is_before ? offset - span.w + 1 : max(offset, span.y)) / span.w, bounds);
    offset &= alignment - 1;
    return (size_t)span.x + (tunekit_fits(span, offset, bytes) ? offset : 0);
}

// An access that is wider than the whole array fits nowhere, and is left out.
bool tunekit_has_room(tunekit_span span, tunekit_long bytes, __global int *bounds) {
    if (!span.z || tunekit_fits(span, 0, bytes)) return true;
    tunekit_report(span.z, span.y / span.w, bounds);
    return false;
}
