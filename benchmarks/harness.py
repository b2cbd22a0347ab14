"""What the side-by-side benchmarks share: cold processes, Kernel Tuner's call, and a timer that favours no tool."""

import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time


def cold(script, *args):
    """Run a script with empty driver caches. Returns its last line, as JSON, and the process's wall time."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), folder)
        began = time.perf_counter()
        command = [sys.executable, "-W", "ignore", script, *map(str, args)]
        output = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, check=True).stdout
        return json.loads(output.splitlines()[-1]), time.perf_counter() - began


def kernel_tuner(address, *args, **options):
    """Kernel Tuner's working results, the fastest first."""
    from kernel_tuner import tune_kernel

    import tunekit  # noqa: F401 - makes the same drivers visible

    platform, device = map(int, address.split(":"))
    results, _ = tune_kernel(*args, lang="OpenCL", platform=platform, device=device, quiet=True, **options)
    return sorted((row for row in results if isinstance(row.get("time"), float)), key=lambda row: row["time"])


class Timer:
    """Plain pyopencl: an in-order queue, launches back to back, and the median of shuffled passes."""

    def __init__(self, address):
        import pyopencl as cl

        from tunekit.devices import select

        self.cl, self.device = cl, select(address)
        self.context = cl.Context([self.device])
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

        # A GPU that runs dry adds the host's jitter to short launches, so it is held while they are submitted.
        self.wait, self.sink = None, cl.Buffer(self.context, cl.mem_flags.READ_WRITE, 4)
        if self.device.type & cl.device_type.GPU:
            body = "uint x = *p; for (int i = 0; i < 400000; i++) x = (x ^ x >> 7) * 77777 + i; *p = x;"
            self.wait = self.kernel(f"kernel void hold(global uint *p) {{ {body} }}", "hold", [self.sink])

    def upload(self, args):
        """The same array twice is one buffer."""
        made = {}
        return [made[id(arg)] if id(arg) in made else made.setdefault(id(arg), self._made(arg, made)) for arg in args]

    def download(self, args):
        """The bytes of each buffer and image."""
        found = []
        for arg in args:
            if isinstance(arg, self.cl.Image):
                found.append(bytearray(math.prod(arg.shape) * arg.element_size))
                self.cl.enqueue_copy(self.queue, found[-1], arg, origin=(0,), region=arg.shape)
            elif isinstance(arg, self.cl.Buffer):
                found.append(bytearray(arg.size))
                self.cl.enqueue_copy(self.queue, found[-1], arg)
        return found

    def _made(self, arg, made):
        import tunekit
        from tunekit.opencl import images

        cl, flags = self.cl, self.cl.mem_flags.READ_WRITE | self.cl.mem_flags.COPY_HOST_PTR
        if isinstance(arg, tunekit.Image):
            image = images.make_image(self.context, 0, images.form_for(0, arg))
            cl.enqueue_copy(self.queue, image, arg.data, origin=(0,), region=image.shape)
            return image
        if isinstance(arg, tunekit.Sampler):
            return images.make_sampler(self.context, arg)
        if isinstance(arg, tunekit.SubBuffer):
            whole = made.get(id(arg.array)) or made.setdefault(id(arg.array), self._made(arg.array, made))
            return whole.get_sub_region(arg.start * arg.dtype.itemsize, arg.size * arg.dtype.itemsize)
        if isinstance(arg, tunekit.Local):
            return cl.LocalMemory(int(arg.nbytes))
        return cl.Buffer(self.context, flags, hostbuf=arg) if getattr(arg, "ndim", 0) else arg

    def kernel(self, source, name, args, params=None, options=()):
        macros = "".join(f"#define {key} {value}\n" for key, value in (params or {}).items())
        kernel = self.cl.Kernel(self.cl.Program(self.context, macros + source).build(list(options)), name)
        kernel.set_args(*args)
        return kernel

    def medians(self, launches, passes):
        """`launches` maps any key to (kernel, global size, local size). Refused launches are left out."""
        events = {key: [] for key in launches}
        order = [key for _ in range(passes) for key in random.sample(list(events), len(events))]
        for count, key in enumerate(order):
            if self.wait and len(order) > 1 and count % 200 == 0:
                self.queue.finish()
                self.wait(self.queue, (1,), (1,), self.sink)
            try:
                events.get(key, []).append(self.cl.enqueue_nd_range_kernel(self.queue, *launches[key]))
            except self.cl.Error:
                events.pop(key, None)
        self.queue.finish()
        return {
            key: statistics.median((e.profile.end - e.profile.start) / 1e6 for e in es) for key, es in events.items()
        }
