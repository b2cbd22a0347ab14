"""Tunes compile-time parameters beside Kernel Tuner, as whole processes with empty caches.

    python benchmarks/builds.py exhaustive gemm convolution big-tiles   # Both build every variant.
    python benchmarks/builds.py sooner large-gemm unrolled              # Both are timed to the same mark.

The mark is the moment at which a tool has first measured a configuration within 5% of the fastest. A neutral timer says
which those are. tunekit's `normal` runs to its end, and Kernel Tuner until it reads a time within 3% of the fastest.
A search that never reaches the mark counts as reaching it at its end.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np
from build_spaces import SPACES
from harness import Timer
from searches import PEERS, Task, run

MARK, PEER_STOPS, RETIMED = 1.05, 1.03, 1.15


class Neutral:
    """Times configurations side by side. Each is built once."""

    def __init__(self, space, address):
        self.space, self.timer, self.launches = space, Timer(address), {}
        self.buffers = self.timer.upload(space.args())

    def times(self, configs):
        for params in configs:
            if key_of(params) not in self.launches:
                self.launches[key_of(params)] = self.space.launch(self.timer, self.buffers, params)
        return self.timer.medians(self.launches, 21)


def key_of(params):
    return tuple(sorted(params.items()))


def exhaustive(name, common, neutral, options):
    tools = [("tunekit", "exhaustive"), ("tunekit", "normal"), *[("peer", "brute_force")] * (not options.alone)]
    runs = [run(Task(tool, strategy, name, *common)) for tool, strategy in tools]
    times = neutral.times([each.winner for each in runs])
    for each in runs:
        print(
            f"{name}, {each.task.strategy}: {each.seconds:.1f} s for {len(each.log)} working, "
            f"winner {times[key_of(each.winner)]:.4f} ms, {runs[-1].seconds / each.seconds:.1f}× as quick as the last",
            flush=True,
        )


def sooner(name, common, neutral, options):
    seeds = range(options.seeds)
    runs = [run(Task("tunekit", "normal", name, *common, seed)) for seed in seeds]
    fastest = min(neutral.times([*(each.winner for each in runs), *filter(None, [neutral.space.fastest])]).values())
    stop = {"enough_ms": PEER_STOPS * fastest, "most_s": options.peer_seconds}
    tasks = [Task("peer", peer, name, *common, seed, **stop) for peer in PEERS for seed in seeds if not options.alone]
    with ThreadPoolExecutor(options.together) as pool:
        runs += pool.map(run, tasks)
    near = []
    for each in runs:  # A tool's own reading only says what is worth timing again, up to its first sure hit.
        for params, _, time_ms in each.log:
            near += [params] * (time_ms < RETIMED * fastest)
            if time_ms < PEER_STOPS * fastest:
                break
    times = neutral.times([*near, *(each.winner for each in runs if each.task.tool == "tunekit")])
    fastest, moments = min(times.values()), {}
    for each in runs:
        moment = each.reached(lambda params: times.get(key_of(params), np.inf) <= MARK * fastest)
        moments.setdefault(each.task.strategy, []).append(min(moment, each.seconds))
        reached = f"within 5% after {moment:.1f} s" if moment < np.inf else "never within 5%"
        loss = f", winner {times[key_of(each.winner)] / fastest:.3f}" if key_of(each.winner) in times else ""
        whole = f"{len(each.log)} measured in {each.seconds:.1f} s{loss}"
        print(f"{name}, {each.task.strategy}, seed {each.task.seed}: {reached}; {whole}")
    ours = median(moments.pop("normal"))
    for peer, seconds in moments.items():
        print(f"{name}: median {ours:.1f} s, {median(seconds) / ours:.1f}× sooner than {peer}")
    print(f"{name}: the fastest takes {fastest:.4f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["exhaustive", "sooner"])
    parser.add_argument("spaces", nargs="+", choices=list(SPACES))
    parser.add_argument("--device", default="")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave Kernel Tuner out")
    parser.add_argument("--peer-seconds", type=float, help="stop Kernel Tuner's searches after this long")
    parser.add_argument("--together", type=int, default=1, help="of those, run so many at once; each uses one core")
    options = parser.parse_args()
    from tunekit import devices

    device = devices.describe(devices.select(options.device))
    print(device.identity, flush=True)
    for name in options.spaces:
        common = device.address, device.kind == "cpu"
        neutral = Neutral(SPACES[name].on(common[1]), device.address)
        {"exhaustive": exhaustive, "sooner": sooner}[options.part](name, common, neutral, options)


if __name__ == "__main__":
    main()
