"""Compares random kernels with their rewrites, bit for bit. As a program it takes the first seed and the last."""

import math
import random
import sys
from dataclasses import replace

import numpy as np
import pyopencl as cl
from random_kernels import INPUT_LENGTH, SLOTS, source

from tunekit.opencl.programs import build_program
from tunekit.source.code import Code
from tunekit.source.rewrites.interface import Situation, launch_range, without
from tunekit.source.rewrites.rewriter import combinations, obstacle, rewrite

MARGIN = 256
"""Elements after those of the range, which must stay as they are."""
OUT, ALIAS, FIRST_SCALAR = 0, 3, 7
SIZES = ((16,), (37,), (24, 8), (13, 7), (9, 12), (8, 4, 4), (7, 5, 3))
COLUMNS = {
    **{column: [True] for column in ("restrict", "accumulate", "constants", "constant_sizes", "align")},
    **{column: [True, None, None] for column in ("pin", "swap", "pad", "apart_x", "apart_y", "apart_z")},
    "coarsen_x": [2, 3, 4],
    "coarsen_y": [2, 3],
    "coarsen_z": [2, None],
    "interleave": [True] * 4,
    "interior": ["tested", "masked", "both", None, None],
    "unroll": [2, 8, None],
}


class Case:
    def __init__(self, queue, seed):
        self.queue, self.chance = queue, random.Random(seed)
        pick = self.chance.choice
        # PoCL 3.1 lets the work-items of a group share a structure that is passed by value.
        text = source(seed, changes_structure="Portable" not in queue.device.platform.name)
        self.code = Code(text, (f"-DLENGTH={INPUT_LENGTH}",), (("SLOTS", str(SLOTS)),))
        self.sees_groups = "barrier" in self.code.text
        size = pick(SIZES)
        self.scalars = [np.int32(size[0] - pick([0, 0, 2])), np.int32(pick([0, 1, 2])), np.uint32(2**31 + seed)]
        self.scalars.append(np.int16(-3))
        self.situation = Situation(
            size,
            offset=pick([None, tuple(self.chance.randrange(5) for _ in size)]),
            offset_varies=pick([False, False, True]),
            scalars=tuple((FIRST_SCALAR + i, int(v)) for i, v in enumerate(self.scalars) if pick([True] * 7 + [False])),
            overlapping=pick([(), (), ((OUT, ALIAS),)]),
            device_kind="gpu",
        )

    def check(self, count):
        """Tries `count` settings: half of them as they are offered, and the rest at random."""
        assert obstacle(self.code, "k") is None
        size, offered = self.situation.global_size, combinations(self.code, "k", self.situation)
        own_groups = self.dividing(size) if self.sees_groups else None
        original = self.build(self.code.define_lines + self.code.text, self.code.options)
        expected = self.run(original, size, own_groups, self.situation.offset)
        for number in range(count):
            settings = self.chance.choice(offered[:200]) if number % 2 else self.any_settings()
            launched, may_round = launch_range(settings, size)
            local_size = own_groups or self.dividing(launched)
            if may_round:
                local_size = tuple(self.chance.choice([1, 2, 4, 5]) for _ in size)
                launched = tuple(
                    -(-length // group) * group for length, group in zip(launched, local_size, strict=True)
                )
            rewritten = rewrite(self.code, "k", settings, replace(self.situation, local_size=local_size))
            if not (own_groups or "pin" in settings) and self.chance.random() < 0.2:
                local_size = None
            found = self.run(self.build(rewritten.text, rewritten.options), launched, local_size, rewritten.offset)
            assert found == expected, f"{settings} differs, in groups of {local_size}:\n{rewritten.text}"

    def any_settings(self):
        chosen = {column: self.chance.choice([*values, None]) for column, values in COLUMNS.items()}
        settings = {column: value for column, value in chosen.items() if value}
        for name in ("swap", "pad", "coarsen", "interior") if self.sees_groups else ():
            settings = without(settings, name)
        return settings

    def dividing(self, size):
        return tuple(self.chance.choice([d for d in (1, 2, 3, 4, 5) if length % d == 0]) for length in size)

    def build(self, text, options):
        return build_program(self.queue.context, self.queue.device, text, options)

    def run(self, program, size, local_size, offset):
        context, data, copied = self.queue.context, np.random.default_rng(0), cl.mem_flags.COPY_HOST_PTR
        length = math.prod(self.situation.global_size) * SLOTS + MARGIN
        arrays = [data.integers(0, 2**32, count, np.uint32) for count in (length, length, INPUT_LENGTH, length, 4)]
        arrays[1] = data.random(length, np.float32)
        buffers = [cl.Buffer(context, copied, hostbuf=array) for array in arrays]
        if self.situation.overlapping:
            buffers[ALIAS] = buffers[OUT]
        pixels = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
        image = cl.create_image(context, copied, pixels, (8, 4), hostbuf=data.random((4, 8, 4), np.float32))
        kernel = cl.Kernel(program, "k")
        kernel.set_args(*buffers, image, np.array([5, 0, 0], np.uint32).tobytes(), *self.scalars)
        cl.enqueue_nd_range_kernel(self.queue, kernel, size, local_size, offset)
        for array, buffer in zip(arrays, buffers, strict=True):
            cl.enqueue_copy(self.queue, array, buffer)
        return [array.tobytes() for array in arrays]


if __name__ == "__main__":
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    for seed in seeds:
        Case(queue, seed).check(4)
    print(f"{len(seeds)} kernels on {queue.device.name}")
