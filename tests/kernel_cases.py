"""Seeded random shapes and configurations of the bundled kernels. As a script, it runs small ones for Oclgrind."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyopencl as cl

from tunekit import Config, Problem, Scratch
from tunekit.devices import describe, select
from tunekit.kernels import col2im, depthwise, depthwise_im2col, elementwise, gemm, gemv, im2col, pooling
from tunekit.opencl.launcher import Launcher
from tunekit.opencl.program_cache import Programs
from tunekit.space.generator import Generator
from tunekit.space.legality import round_up
from tunekit.space.planner import Planner

PRIMES = [1, 2, 3, 5, 7, 13, 17, 31, 37, 67, 101, 131]


def extent(rng: random.Random, most: int) -> int:
    """As often a multiple of four, which takes the vector paths, as 1 or a prime."""
    return rng.choice([4 * rng.randint(1, most // 4), rng.choice([p for p in PRIMES if p <= most])])


def random_params(problem: Problem, device: cl.Device, rng: random.Random, **pinned: object) -> Mapping[str, object]:
    narrowed = replace(problem, params={**problem.values, **{k: [v] for k, v in pinned.items()}}, defaults={})
    space = Generator(narrowed, describe(device)).params
    return space.config(rng.randrange(len(space))).params


class Runner:
    """Launches a given configuration, whether or not the problem's constraints would offer it for this shape."""

    def __init__(self, device: cl.Device) -> None:
        self.context, self.device = cl.Context([device]), describe(device)
        self.queue, self.programs = cl.CommandQueue(self.context), Programs(self.context, device)

    def run(self, problem: Problem, params: Mapping[str, object]) -> np.ndarray:
        context, flags = self.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        # One local size for all shapes spares PoCL a compilation for each, and tests the bounds checks.
        plan = Planner(Generator(problem, self.device)).plan(Config(params))
        sized = [(launch, launch.local_size or (4, 2, 1)[: len(launch.global_size)]) for launch in plan.launches]
        launches = (s._replace(global_size=round_up(s.global_size, size), local_size=size) for s, size in sized)
        plan = plan._replace(launches=tuple(launches))
        out, values = np.full_like(problem.args[0], np.nan), []
        for argument in [out, *problem.args[1:]]:
            if isinstance(argument, Scratch):  # NaN as float and as half: nothing may count on its contents.
                argument = np.full(argument.nbytes, 0xFF, np.uint8)
            values.append(cl.Buffer(context, flags, hostbuf=argument) if np.ndim(argument) else argument)
        launcher = Launcher(self.programs.load(plan.build), plan, problem.args, self.queue.device)
        launcher.aim(plan)
        launcher.bind(values)
        launcher.enqueue(self.queue, None)
        cl.enqueue_copy(self.queue, out, values[0])
        return out

    def check(self, problem: Problem, params: Mapping[str, object]) -> None:
        got, close = self.run(problem, params), 2e-3 if problem.sizes["dtype"] == "float16" else 2e-5
        label = f"{problem.config_id} {params}"
        np.testing.assert_allclose(got, problem.expected[0], rtol=close, atol=close * 4, err_msg=label, strict=True)


def gemm_cases(runner: Runner, seed: int, kind: str, most: int, count: int, **sizes: object) -> Iterable[tuple]:
    """One random build, which is then given several shapes and splits."""
    rng = random.Random(seed)
    pinned = {name: sizes.pop(name) for name in list(sizes) if name.isupper()}
    roomy = gemm.Gemm(32, 64, 64, rhs_constant=bool(sizes.get("rhs_constant"))).sample()
    params = random_params(roomy, runner.queue.device, rng, KIND=kind, **pinned)
    for index in range(count):
        shape = (1, 1, 1) if index == 2 else (extent(rng, min(most, 64)), extent(rng, most), extent(rng, 2 * most))
        split = (1, 3, 2, 1)[index % 4] if kind in ("tiled", "skinny") else 1
        yield gemm.problem(*shape, batch=rng.choice([1, 2]), **sizes), {**params, "SPLIT": split}


WINDOWED: dict[str, Callable[..., Problem]] = {
    "im2col": im2col.problem,
    "col2im": col2im.problem,
    "depthwise_im2col": depthwise_im2col.problem,
    "depthwise": lambda **sizes: depthwise.problem(**sizes, epilogue="bias+relu6"),
    "max": lambda **sizes: pooling.problem(**sizes, mode="max"),
    "average": lambda **sizes: pooling.problem(**sizes, mode="average"),
}


def window_cases(runner: Runner, seed: int, name: str, whole: bool, dtype: str, count: int) -> Iterable[tuple]:
    """One random window and build, which is then given several shapes of images."""
    rng = random.Random(f"{name}{seed}")
    tall, wide = rng.randint(2, 4), rng.randint(2, 3)
    window = {"kernel_height": tall, "kernel_width": wide, "stride": 1 + seed % 2, "padding": rng.randint(0, 1)}
    params = random_params(WINDOWED[name](height=16, width=16, channels=4, **window), runner.queue.device, rng)
    for index in range(count):
        height, width = (size + (extent(rng, 8) if index else 0) for size in (tall, wide))
        channels = rng.choice([4, 8, 20] if whole else [1, 3, 7, 18])
        sizes = {"height": height, "width": width, "channels": channels, "batch": rng.randint(1, 2)}
        yield WINDOWED[name](**sizes, **window, dtype=dtype), params


def gemv_cases(runner: Runner, seed: int, lanes: int, dtype: str, count: int) -> Iterable[tuple]:
    rng = random.Random(seed)
    params = random_params(gemv.problem(1, 1024), runner.queue.device, rng, LANES=lanes, STEPS=2)
    for _ in range(count):
        yield gemv.problem(extent(rng, 20), extent(rng, 300), rng.randint(1, 2), dtype), params


def elementwise_cases(seed: int, epilogue: str, dtype: str, count: int) -> Iterable[tuple]:
    rng = random.Random(seed)
    for _ in range(count):
        yield elementwise.problem(extent(rng, 20), extent(rng, 40), dtype, epilogue), {}


def main() -> None:
    runner = Runner(select("Oclgrind"))
    small = {"M0": 4, "N0": 4, "K0": 4}
    groups = [
        gemm_cases(runner, 0, "tiled", 36, 4, **small, TILE_M=16, TILE_N=32, SLICES=2, epilogue="bias+add"),
        gemm_cases(runner, 1, "tiled", 36, 2, M0=4, N0=4, K0=8, TILE_M=32, TILE_N=32, SLICES=1, dtype="float16"),
        gemm_cases(runner, 2, "skinny", 36, 4, **small, TILE_N=32, SLICES=16),
        *(gemm_cases(runner, 3, kind, 20, 3, K0=4) for kind in ("native", "reshaped", "reshaped_only_rhs")),
        *(window_cases(runner, seed, name, not seed, "float32", 2) for name in WINDOWED for seed in (0, 1)),
        *(gemv_cases(runner, 0, lanes, "float32", 3) for lanes in (1, 8)),
        elementwise_cases(0, "bias+multiply", "float32", 3),
    ]
    cases = [case for group in groups for case in group]
    for case in cases:
        runner.check(*case)
    print(f"{len(cases)} cases on {runner.device.name}")


if __name__ == "__main__":
    main()
