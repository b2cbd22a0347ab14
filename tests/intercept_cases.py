"""Writes capture folders as Intel's Intercept Layer does."""

import numpy as np

SOURCE = """
kernel void scale(global const float *a, global float *b, int n, float by) {
    int i = get_global_id(0);
    b[i] = by * a[i % n] + STEP;
}
kernel void mirror(global float *data, local float *tile) {
    int l = get_local_id(0);
    tile[l] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = tile[get_local_size(0) - 1 - l];
}
kernel void copy(read_only image2d_t a, sampler_t s, write_only image2d_t b, int2 by) {
    int2 p = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(b, p, read_imagef(a, s, p + by));
}
"""
DATA = np.arange(64, dtype="f4")


def write_capture(parent, kernel, sizes, files, number=0, source=SOURCE):
    folder = parent / f"Enqueue_{number}_{kernel}"
    common = {"kernel.cl": source + "\0", "kernelName.txt": kernel, "enqueueNumber.txt": f"{number}\n"}
    common |= {"buildOptions.txt": "-DSTEP=1 -cl-mad-enable\n", "worksizes.txt": sizes, "ArgumentDataTypes.txt": ""}
    for name, contents in (common | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if contents is not None:
            (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents.tobytes())
    return folder


def memory(position, before, after=None, handle=None, kind="Buffer_0000.bin"):
    name = f"Enqueue_0000_Kernel_k_Arg_9_Arg_{position}_{kind}"
    value = np.uint64(0x1000 + position if handle is None else handle)
    return {f"Argument{position}.bin": value, f"Pre/{name}": before, f"Post/{name}": after}


def scale_capture(parent, output=2 * DATA + 1, sizes="64 \n8 \n0 \n", number=0, **changed):
    files = memory(0, DATA, None if output is None else DATA) | memory(1, 0 * DATA, output)
    files |= {"Argument2.bin": np.int32(64), "Argument3.bin": np.float32(2)}
    return write_capture(parent, "scale", sizes, files | changed, number)


def mirror_capture(parent, sizes="32 \n16 \n16 \n", number=1):
    after = np.r_[DATA[:16], DATA[31:15:-1], DATA[47:31:-1], DATA[48:]]
    return write_capture(parent, "mirror", sizes, memory(0, DATA, after) | {"Local1.txt": "128"}, number)
