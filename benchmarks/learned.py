"""Learned GEMM rules on shapes left out of training: python benchmarks/learned.py TABLE [--live] [--device NAME]

From the table alone, each shape is compared with its fastest trial. That is the least of thousands of noisy samples,
so it overstates the loss. The figures are given with and without leaves that name the problem's defaults, which may
themselves have been chosen on the table's shapes.

--live tunes shapes that the table lacks, and times all the choices again side by side.
"""

import argparse
import random
import statistics
import time
import warnings

import numpy as np

import tunekit
from tunekit.kernels.gemm import Gemm
from tunekit.measure.blocking import run_inline
from tunekit.measure.hosts import WorkerHost
from tunekit.measure.live import LiveMeasurer
from tunekit.measure.timeouts import TIMEOUT_S
from tunekit.records import Status, Trial, Winner
from tunekit.rules.fitting import Fitter
from tunekit.rules.learning.lessons import learn
from tunekit.rules.learning.losses import losses_of, nearest_of, read_families
from tunekit.tables.base import Batch

NEW_SHAPES = [
    (640, 640, 640),
    (6272, 96, 288),
    (12, 3072, 768),
    (98, 1280, 320),
    (1200, 1800, 900),
    (320, 320, 5120),
    (1, 5120, 1280),
    (2304, 192, 96),
]
PASSES = 15


def gemm_family(table):
    return max(read_families(table, "gemm", lambda subject, config: True), key=len)


def fitter_of(subject):
    return Fitter(Gemm(**subject.sizes).sample(), subject.device)


def answer(lesson, fitter):
    """As the run-time tuner applies the rule."""
    fitted = (fitter.fitted(config, True) for config, _ in lesson.rule.answers(fitter.subject))
    return next(filter(None, fitted), fitter.baseline)


def taught(shapes, defaults):
    """Learns from these shapes, with today's defaults recorded as a search records its baseline, or with none."""
    with tunekit.open_table(None) as table:
        for subject, trials, default in shapes:
            baseline = Trial(default, Status.ok) if defaults else None
            table.store(subject, trials, Winner(min(trials, key=lambda trial: trial.time_ms), baseline))
        (lesson,) = learn(table)
    return lesson


def slowdown(shapes, configs):
    """The geometric mean over the shapes. A configuration that was not timed counts as the nearest that was."""
    ratios = []
    for (_, trials, _), config in zip(shapes, configs, strict=True):
        (nearest,) = nearest_of([config], [trial.config for trial in trials])
        ratios.append(trials[nearest].time_ms / min(trial.time_ms for trial in trials))
    return statistics.geometric_mean(ratios)


def recorded(shapes):
    """Prints the figures that need no device, and returns the lesson of all the shapes."""
    shapes = sorted(shapes, key=lambda shape: [shape.subject.sizes[name] for name in "mnk"])
    fitters = {shape.subject: fitter_of(shape.subject) for shape in shapes}
    shapes = [shape._replace(default=fitters[shape.subject].baseline) for shape in shapes]
    held = np.random.default_rng(0).permutation(len(shapes))[: len(shapes) // 3]
    aside, rest = [shapes[row] for row in held], [shape for row, shape in enumerate(shapes) if row not in held]

    def show(name, *slowdowns):
        print(f"{name:28}", *(f"{each - 1:20.1%}" for each in slowdowns))

    print(f"{'loss to the best trial':28} {f'{len(aside)} set aside':>20} {f'{len(shapes)} cross-validated':>20}")
    for name, defaults in (("rules without default leaves", False), ("rules with default leaves", True)):
        partial, lesson = taught(rest, defaults), taught(shapes, defaults)
        show(name, slowdown(aside, [answer(partial, fitters[shape.subject]) for shape in aside]), lesson.slowdown)
    show("the defaults alone", *(slowdown(some, [shape.default for shape in some]) for some in (aside, shapes)))
    show("best single configuration", slowdown(aside, [best_single(rest)] * len(aside)), lesson.single)
    print(f"\n{lesson}")
    return lesson


def best_single(shapes):
    losses = losses_of(shapes)
    return losses.configs[losses.best_single(np.ones(len(shapes), bool))]


def retime(problem, device, configs):
    """The median of interleaved samples of each configuration, after its output has been checked."""

    async def sample():
        measurer = LiveMeasurer(problem, WorkerHost(device), TIMEOUT_S)
        try:
            await measurer.open()
            order = [config for _ in range(PASSES) for config in random.sample(configs, len(configs))]
            return list(zip(order, await measurer.sample(order), strict=True))
        finally:
            measurer.close()

    readings = run_inline(sample())
    assert all(isinstance(reading, float) for _, reading in readings), readings
    return [statistics.median(reading for config, reading in readings if config == each) for each in configs]


def live(shapes, lesson, options):
    """Each search starts warm from the table, which makes it a harder rival than a cold one of this length."""
    single, priors = best_single(shapes), tunekit.open_table(None)
    priors.store_all(Batch(s.subject, sorted(s.trials, key=lambda trial: trial.time_ms)[:300]) for s in shapes)
    known, ratios, began = {tuple(s.subject.sizes[name] for name in "mnk") for s in shapes}, [], time.perf_counter()
    print(f"\n{'m, n, k':20} {'trials':>6} {'tuned µs':>9} {'learned':>8} {'single':>8} {'default':>8}")
    for shape in (shape for shape in NEW_SHAPES[: options.shapes] if shape not in known):
        if time.perf_counter() - began > options.seconds:
            print("(out of time)")
            break
        problem = Gemm(*shape, kinds=Gemm(*shape).possible_kinds[:-3]).sample()
        limit_s = options.each * (1 if ratios else 2)  # The first search also starts the builders.
        result = tunekit.tune(problem, "bayesian", device=options.device, table=priors, time_limit_s=limit_s)
        fitter = Fitter(problem, lesson.subject.device)
        configs = [result.best.config, answer(lesson, fitter), fitter.fitted(single, True), fitter.baseline]
        tuned, *others = retime(problem, options.device, configs)
        ratios.append([other / tuned for other in others])
        print(f"{shape!s:20} {len(result.trials):6} {tuned * 1e3:9.1f}", *(f"{ratio:8.3f}" for ratio in ratios[-1]))
    means = (f"{statistics.geometric_mean(column):8.3f}" for column in zip(*ratios, strict=True))
    print(f"{'geometric mean (target: learned 1.10)':37}", *means)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--device", default="")
    parser.add_argument("--shapes", type=int, default=len(NEW_SHAPES))
    parser.add_argument("--each", type=float, default=3, help="seconds of tuning per shape")
    parser.add_argument("--seconds", type=float, default=40, help="start no shape after this long")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tunekit.open_table(options.table) as table:
        shapes = gemm_family(table)
    lesson = recorded(shapes)
    if options.live:
        live(shapes, lesson, options)


if __name__ == "__main__":
    main()
