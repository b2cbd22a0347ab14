"""Search quality on recorded spaces, beside Kernel Tuner's strategies, and the cost of choosing.

    python benchmarks/search.py FOLDER [cold] [warm] [peers] [cost] [seconds]
    python benchmarks/search.py TABLE campaign

FOLDER holds Kernel Tuner caches (*.json.gz); for `cold` and `seconds`, also tables of one problem (*.jsonl).
TABLE holds one kernel, fully measured on many shapes.
Quality is the mean of (optimum / best found) after so many distinct configurations, failures included.
"""

import argparse
import json
import random
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np

import tunekit
from tunekit.comparison import Run
from tunekit.formats.recorded import read_bytes
from tunekit.measure.blocking import run_inline
from tunekit.measure.replay import ParallelReplayMeasurer, Recording
from tunekit.plugin import Config, DeviceInfo, Search, Space, Status, Subject, Trial
from tunekit.search.loop import search
from tunekit.strategies.bayesian import Bayesian

POINTS = np.array([10, 25, 50, 70, 100, 200])
LIVE_PENDING = 24
LIVE_BUILDERS = 15
PEERS = [
    *("adaptive_tabu_greywolf", "hybrid_vndx", "genetic_algorithm", "pso", "dual_annealing", "simulated_annealing"),
    *("random_sample", "bayes_opt", "skopt"),
]


def quality(recording, configs):
    times = [recording.trials[config].time_ms for config in dict.fromkeys(configs)]
    return Run.scored(times, recording.best_ms, np.zeros(len(times))).at("measurements", POINTS)


def replayed(recording, strategy="bayesian", *, priors=(), budget=200, **options):
    table = tunekit.open_table(None)
    for subject, trials in priors:
        table.store(subject, trials)
    result = tunekit.replay(recording, strategy, table=table, budget=budget, **options)
    return np.where(budget >= POINTS, quality(recording, [trial.config for trial in result.trials]), np.nan)


def report(name, recordings, seeds, run, by_kernel=False):
    """One line of means, each with the standard error that the seeds leave."""
    scores = np.array([[run(recording, seed) for seed in seeds] for recording in recordings])
    kernels = np.array([recording.subject.kernel for recording in recordings])
    groups = {name: scores} | {f"  {kernel[:30]}": scores[kernels == kernel] for kernel in kernels if by_kernel}
    for label, group in groups.items():
        errors = np.sqrt(group.var(axis=1, ddof=1).mean(axis=0) / len(seeds) / len(group))
        cells = [f"{m:.3f}±{e:.3f}" for m, e in zip(group.mean(axis=(0, 1)), errors, strict=True) if m == m]
        print(f"{label:40}", *cells, flush=True)


def cold(recordings, seeds):
    report("bayesian", recordings, seeds, lambda r, seed: replayed(r, seed=seed), by_kernel=True)
    name = f"bayesian, {LIVE_PENDING} pending"
    report(name, recordings, seeds, lambda r, seed: replayed(r, seed=seed, pending=LIVE_PENDING), by_kernel=True)
    report("random", recordings, seeds, lambda r, seed: replayed(r, "random", seed=seed))


def seconds(paths, recordings, seeds):
    """`normal` with no budget, on simulated builders that take the recorded costs."""
    for path, recording in zip(paths, recordings, strict=True):
        runs = []
        for seed in seeds:
            measurer = ParallelReplayMeasurer(recording, seed=seed, builders=LIVE_BUILDERS)
            result = run_inline(search(measurer, "normal", seed=seed))
            behind = recording.trials[result.best.config].time_ms / recording.best_ms
            runs.append((measurer.clock(), len(result.trials), behind))
        took, counts, behind = np.array(runs).T
        print(
            f"{path.name:40} {np.median(took):.1f} s ({took.min():.1f} to {took.max():.1f}), {counts.mean():.0f} rows;",
            f"{(behind <= 1.01).sum()} of {len(seeds)} within 1% of the best, {behind.max():.3f} at worst",
            flush=True,
        )


def warm(recordings, seeds):
    def others(recording):
        return [r for r in recordings if r is not recording and r.subject.kernel == recording.subject.kernel]

    def full(recording, seed, pending=1):
        priors = [(other.subject, list(other.trials.values())) for other in others(recording)]
        return replayed(recording, priors=priors, budget=50, seed=seed, pending=pending)

    def searched(recording, seed):
        other = random.Random(seed).choice(others(recording))
        trials = tunekit.replay(other, "bayesian", budget=200, seed=seed + 10_000).trials
        return replayed(recording, priors=[(other.subject, trials)], budget=100, seed=seed)

    def misleading(recording, seed):
        other = random.Random(seed).choice(others(recording))
        reversed_ = [Trial(t.config, Status.ok, (1 / t.time_ms,)) for t in other.trials.values() if t.ok]
        return replayed(recording, priors=[(other.subject, reversed_)], budget=100, seed=seed)

    paired = [recording for recording in recordings if others(recording)]
    report("warm: the other devices in full", paired, seeds, full)
    report(f"  with {LIVE_PENDING} pending", paired, seeds, lambda r, seed: full(r, seed, LIVE_PENDING))
    report("warm: 200 trials on one other device", paired, seeds, searched)
    report("warm: another device's order reversed", paired, seeds, misleading)


def campaign(path, seeds):
    """Each shape in turn, warm from the searches before it, with a third of the cold budget."""
    with tunekit.open_table(path) as table:
        recordings = [Recording(entry.subject, table.trials(entry.subject)) for entry in table.entries()]
    for pending in (1, LIVE_PENDING):
        tables = {seed: tunekit.open_table(None) for seed in seeds}

        def in_turn(recording, seed, pending=pending, tables=tables):
            result = tunekit.replay(recording, "bayesian", table=tables[seed], budget=66, seed=seed, pending=pending)
            return quality(recording, [trial.config for trial in result.trials])[:4]

        report(f"cold, {pending} pending", recordings, seeds, lambda r, s, p=pending: replayed(r, seed=s, pending=p))
        report(f"in turn, 66 each, {pending} pending", recordings, seeds, in_turn)


class KernelTuner:
    """Its simulation mode on one cache. The cache's rows are the legal set, failures included."""

    def __init__(self, path, folder):
        self.file = Path(folder, path.stem)
        self.file.write_bytes(read_bytes(path))
        self.cache = json.loads(self.file.read_bytes())
        self.kept = {}

    def run(self, recording, strategy, seed):
        from kernel_tuner import interface, tune_kernel, util

        names, rows = self.cache["tune_params_keys"], self.cache["cache"]

        def legal(params):
            return ",".join(str(params[name]) for name in names) in rows

        random.seed(seed)
        np.random.seed(seed)
        with self.once(interface, "Searchspace"), self.once(util, "read_cache"):
            results, _ = tune_kernel(
                *(self.cache["kernel_name"], "", self.cache["problem_size"], [], self.cache["tune_params"]),
                restrictions=legal,
                lang="CUDA",
                cache=str(self.file),
                simulation_mode=True,
                quiet=True,
                strategy=strategy,
                strategy_options={"max_fevals": 200},
            )
        return quality(recording, [Config({name: row[name] for name in names}) for row in results if legal(row)])

    def once(self, module, name):
        """Listing the space and reading the file give the same in every run, and take most of its time."""
        original = getattr(module, name)

        def remembered(*args, **options):
            if name not in self.kept:
                self.kept[name] = original(*args, **options)
            return self.kept[name]

        return patch.object(module, name, remembered)


def peers(paths, recordings, seeds, strategies):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        tuners = {recording: KernelTuner(path, folder) for path, recording in zip(paths, recordings, strict=True)}
        for name in strategies:
            if name.startswith("optuna-"):
                sampler = name.removeprefix("optuna-")
                report(name, recordings, seeds, lambda r, seed, s=sampler: replayed(r, Bayesian(s), seed=seed))
            else:
                report(f"Kernel Tuner {name}", recordings, seeds, lambda r, seed, n=name: tuners[r].run(r, n, seed))


def cost():
    """Process CPU time of `ask` and `tell`, one row at a time, on a rugged made-up landscape."""
    import optuna  # noqa: F401 - its import is not a cost per configuration

    for axes, marks in ((5, (200, 2000)), (6, (200,))):
        rng = np.random.default_rng(0)
        codes = np.indices((10,) * axes).reshape(axes, -1).T
        values = {f"P{axis}": (1, 2, 3, 4, 6, 8, 12, 16, 24, 32) for axis in range(axes)}
        space = Space(values, codes, np.empty((len(codes), 0), int))
        times = 1 + ((codes - rng.integers(10, size=axes)) ** 2).sum(axis=1) / 50 + 0.2 * rng.random(len(codes))
        state = Search(space, Subject("", "", "", "", "made-up", DeviceInfo("none")), marks[-1], rng, spend_all=True)
        strategy, clock, row = Bayesian(), [time.process_time()], 0
        strategy.start(state)
        for _ in range(marks[-1]):
            state.taken[row], state.time_ms[row] = True, times[row]
            strategy.tell(row, Trial(space.config(row), Status.ok, (times[row],)))
            [row] = strategy.ask(1)
            clock.append(time.process_time())
        for mark in marks:
            whole, late = (clock[mark] - clock[0]) / mark, (clock[mark] - clock[mark * 3 // 4]) / (mark / 4)
            print(
                f"{len(space):,} rows, {mark:,} trials: {whole * 1e3:.2f} ms each; {late * 1e3:.2f} in the last quarter"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("parts", nargs="*", default=["cold", "warm", "peers", "cost"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--peers", nargs="+", default=[*PEERS, "optuna-tpe", "optuna-cmaes"])
    args = parser.parse_args()
    seeds = range(1000, 1000 + args.seeds)  # None of these served to choose the strategy's settings.
    paths = sorted([*args.source.glob("*.json.gz"), *args.source.glob("*.jsonl")])
    if not paths and args.parts != ["campaign"]:
        parser.error(f"{args.source} holds no *.json.gz or *.jsonl file")
    recordings = [Recording.load(path) for path in paths]
    parts = {
        "cold": lambda: cold(recordings, seeds),
        "warm": lambda: warm(recordings, seeds),
        "peers": lambda: peers(paths, recordings, seeds, args.peers),
        "campaign": lambda: campaign(args.source, seeds),
        "cost": cost,
        "seconds": lambda: seconds(paths, recordings, seeds),
    }
    print(f"{'After':40}", *(f"{point:<11}" for point in POINTS))
    for part in args.parts:
        parts[part]()


if __name__ == "__main__":
    main()
