"""A campaign of GEMM shapes against tuning each from cold, and what scheduling costs.

    python benchmarks/campaign.py --device H100
    python benchmarks/campaign.py --device H100 --part overhead

`speed`: both sides get the same strategy and the same budget per shape. A cold shape has an empty table and source
text that no compiler has seen, so it shares neither builds nor the driver's cache. The campaign starts as cold, once.
Starting the worker and the builders is counted on neither side; separate commands would pay it for each shape.
Each shape's two winners are then timed again, taking turns.

`overhead`: finished problems are resumed, which is fixed work, by `tune` in a loop, by a campaign, and by a campaign on
a one-worker Dask cluster. The differences are what scheduling and sending cost per problem.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio

import tunekit
from tunekit.api import host_of
from tunekit.measure.live import LiveMeasurer
from tunekit.measure.timeouts import TIMEOUT_S

# Layers of MobileNet, ResNet and transformers, squares, and odd sizes, in no helpful order.
SHAPES = [
    (1024, 1024, 1024), (12544, 64, 147), (3136, 128, 576), (196, 512, 2304), (49, 2048, 512), (16, 1024, 1024),
    (512, 512, 512), (256, 256, 256), (1536, 1536, 1536), (768, 768, 768), (12544, 64, 32), (3136, 128, 64),
    (3136, 128, 128), (784, 256, 128), (784, 256, 256), (196, 512, 256), (196, 512, 512), (49, 1024, 512),
    (49, 1024, 1024), (1, 1000, 1024), (4, 4096, 1024), (8, 2048, 2048), (64, 4096, 1024), (128, 1024, 4096),
    (128, 3072, 768), (384, 768, 3072), (1024, 4096, 512), (4096, 1024, 256), (777, 555, 333), (400, 2400, 1200),
]  # fmt: skip

Shape = tuple[int, ...]


def gemm(salt: str, m: int, n: int, k: int) -> tunekit.Problem:
    """The empty kernel changes the source and the intermediate code, on both of which drivers key their caches."""
    problem = tunekit.load_problem("gemm", {"m": m, "n": n, "k": k})
    return replace(problem, source=f"{problem.text({})}\n__kernel void salt_{salt}(__global int *p) {{}}\n")


def fresh() -> str:
    return uuid.uuid4().hex[:12]


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(), time.perf_counter() - began


async def retime(problem: tunekit.Problem, device: str, ours: tunekit.Trial, theirs: tunekit.Trial) -> list[float]:
    rounds = int(min(max(10 / ours.time_ms, 10), 100))
    order = [ours.config, theirs.config, theirs.config, ours.config] * rounds
    with closing(LiveMeasurer(problem, host_of(device), TIMEOUT_S)) as measurer:
        await measurer.open()
        samples = list(zip(order, await measurer.sample(order), strict=True))
    return [
        statistics.median(time_ms for config, time_ms in samples if config == wanted and isinstance(time_ms, float))
        for wanted in order[:2]
    ]


def speed(shapes: Sequence[Shape], args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    deadline = time.perf_counter() + args.deadline
    options = {"device": args.device, "budget": args.budget, "seed": args.seed}
    _, start_s = timed(lambda: tunekit.tune(gemm(fresh(), *shapes[0]), **options | {"budget": min(args.budget, 60)}))
    print(f"a first search started the processes, in {start_s:.1f} s (not counted)", flush=True)

    spent_s: dict[str, float] = {}

    def watch(campaign: tunekit.Campaign) -> None:
        if campaign.outcomes:
            last = campaign.outcomes[-1]
            spent_s[last.name] = campaign.elapsed_s - sum(spent_s.values())
            print(f"{campaign.elapsed_s:5.1f} s  {last.name}: {last.error or len(last.result.trials)}", flush=True)

    patience = {"patience": args.patience} if args.patience else {}
    sizes = [dict(zip("mnk", shape, strict=True)) for shape in shapes]
    campaign = tunekit.tune_all(
        partial(gemm, fresh()), sizes=sizes, table=folder / "campaign.db", watch=watch, **options, **patience
    )
    assert not campaign.failures, campaign.failures
    outside = 1 - sum(result.elapsed_s for result in campaign.results) / campaign.elapsed_s
    print(f"campaign: {campaign.elapsed_s:.1f} s, {outside:.1%} of it outside the searches", flush=True)

    print("m×n×k               campaign: s, trials, µs      cold: s, trials, µs   time ratio", flush=True)
    rows: list[dict[str, Any]] = []
    for shape, outcome, ours in zip(shapes, campaign.outcomes, campaign.results, strict=True):
        if time.perf_counter() > deadline:
            print(f"out of time: the totals cover the first {len(rows)} shapes")
            break
        problem, load_s = timed(partial(gemm, fresh(), *shape))
        cold, cold_s = timed(partial(tunekit.tune, problem, table=folder / f"{fresh()}.db", **options))
        ours_ms, cold_ms = anyio.run(retime, problem, args.device, ours.best, cold.best)
        sides = {
            "campaign": {"s": spent_s[outcome.name], "trials": len(ours.trials), "us": 1e3 * ours_ms},
            "cold": {"s": load_s + cold_s, "trials": len(cold.trials), "us": 1e3 * cold_ms},
        }
        rows.append({"shape": shape, **sides, "ratio": ours_ms / cold_ms})
        cells = "".join(f"{side['s']:11.2f}{side['trials']:6}{side['us']:9.1f}" for side in sides.values())
        print(f"{'×'.join(map(str, shape)):18}{cells}{ours_ms / cold_ms:10.3f}", flush=True)

    ours_s, cold_s = (sum(row[side]["s"] for row in rows) for side in ("campaign", "cold"))
    ratios = [row["ratio"] for row in rows]
    print(
        f"{len(rows)} shapes on {campaign.outcomes[0].device.name}, budget {args.budget}: campaign {ours_s:.1f} s, "
        f"cold {cold_s:.1f} s, {cold_s / ours_s:.2f}× sooner\n"
        f"kernel time, campaign / cold: geometric mean {statistics.geometric_mean(ratios):.3f}, "
        f"from {min(ratios):.3f} to {max(ratios):.3f}; {sum(r > 1.02 for r in ratios)} over 2% slower, "
        f"{sum(r < 1 / 1.02 for r in ratios)} over 2% faster"
    )
    return {"start_s": start_s, "outside_searches": outside, "shapes": rows}


def overhead(shapes: Sequence[Shape], args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    import dask
    from distributed import Client, LocalCluster

    dask.config.set(
        {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    )  # as docs/campaigns.md advises
    problems = [gemm("shared", *shape) for shape in shapes]
    options = {"device": args.device, "budget": min(args.budget, 30), "seed": args.seed, "table": folder / "t.db"}
    private = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, **private) as cluster, Client(cluster) as client:
        ways: dict[str, Callable[[], object]] = {
            "tune": lambda: [tunekit.tune(problem, **options) for problem in problems],
            "campaign": lambda: tunekit.tune_all(problems, **options),
            "dask": lambda: tunekit.tune_all(problems, scheduler=client, **options),
        }
        rounds = [{name: timed(way)[1] / len(problems) for name, way in ways.items()} for _ in range(4)][1:]
    each = {name: statistics.median(times[name] for times in rounds) for name in ways}
    print(f"resuming a finished problem with tune: {1e3 * each['tune']:.0f} ms")
    for name in ("campaign", "dask"):
        extra_s = each[name] - each["tune"]
        print(f"{name}: {1e3 * extra_s:+.0f} ms per problem, {extra_s:.1%} of a problem that takes one second")
    return each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="")
    parser.add_argument("--part", choices=["speed", "overhead"], default="speed")
    parser.add_argument("--shapes", type=int, help="Only the first few. Default: 30 for speed, 8 for overhead.")
    parser.add_argument("--shrink", type=int, default=1, help="Divide each size by this, for a CPU.")
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--patience", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deadline", type=float, default=143, help="Start no cold shape after this many seconds.")
    parser.add_argument("--out", type=Path, help="A folder for the figures, as JSON, and the campaign's table.")
    args = parser.parse_args()
    count = args.shapes or (len(SHAPES) if args.part == "speed" else 8)
    shapes = list(dict.fromkeys(tuple(max(size // args.shrink, 1) for size in shape) for shape in SHAPES[:count]))
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"CUDA_CACHE_PATH": f"{folder}/cuda", "POCL_CACHE_DIR": f"{folder}/pocl"}
        figures = {"speed": speed, "overhead": overhead}[args.part](shapes, args, Path(folder))
        if args.out:
            args.out.mkdir(parents=True, exist_ok=True)
            (args.out / f"campaign-{args.part}.json").write_text(json.dumps(figures))
            for table in Path(folder).glob("campaign.db"):
                (args.out / table.name).write_bytes(table.read_bytes())


if __name__ == "__main__":
    main()
