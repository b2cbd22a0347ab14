"""How often `tunekit verify` raises a false alarm, and how often it catches a real slowdown.

    python benchmarks/verify.py [--runs 100] [--tunings 10] [--load PROCESSES] [--load-while-tuning] [--update]

Each problem is tuned afresh several times, as the stored times are noisy too. The runs take turns on those tables.

- Unchanged: the bundled transpose, examples/blur.toml, and a kernel that loops.
- Slowed: the kernel that loops reads each variant's number of rounds from an array. Data is no part of a table's keys,
  so half as many rounds again for the winner alone is a real slowdown that only timing can notice.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import tunekit

SLOWDOWN, ITEMS, ROUNDS = 1.5, 1 << 14, (600, 200)
LOOP = """
kernel void loop(global uint *out, global const uint *in, global const int *rounds) {
    uint x = in[get_global_id(0)], mixed = x;
    for (int i = 0; i < rounds[VARIANT]; i++) mixed = ((mixed ^ mixed >> 7) * 77777 + i) | 1;
    out[get_global_id(0)] = x + (mixed == rounds[2]);  // Never true, which the compiler cannot know.
}"""
# Load that comes and goes disturbs a comparison more than steady load does.
BURSTS = """
import random, time
while True:
    end = time.monotonic() + random.expovariate(5)
    while time.monotonic() < end: pass
    time.sleep(random.expovariate(10))
"""


def loop(slowdown=1.0):
    data = np.random.default_rng(0).integers(1, 1 << 30, ITEMS, np.uint32)
    rounds = np.array([ROUNDS[0], ROUNDS[1] * slowdown, 0], np.int32)
    return tunekit.Problem(LOOP, "loop", [0 * data, data, rounds], ITEMS, local_size=64, params={"VARIANT": [0, 1]})


BLUR = Path(__file__).parents[1] / "examples" / "blur.toml"
CASES = {
    "transpose": (partial(tunekit.load_problem, "transpose"),) * 2,
    "blur": (partial(tunekit.load_problem, BLUR),) * 2,
    "loop": (loop, loop),
    f"loop, {SLOWDOWN}× slower": (loop, partial(loop, SLOWDOWN)),
}
"""What is tuned, and what is then verified."""


@contextmanager
def load(processes):
    with ExitStack() as stack:
        for _ in range(processes):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", BURSTS])).kill)
        yield


def measure(tuned, verified, options):
    """Each run's finding, and the seconds that it took."""
    tables = [tunekit.open_table(None) for _ in range(min(options.tunings, options.runs))]
    with load(options.load * options.load_while_tuning):
        for seed, table in enumerate(tables):
            tunekit.tune(tuned, "random", budget=8, seed=seed, table=table, device=options.device)
            if options.update:
                tunekit.verify(tuned, table, device=options.device, update=True)
    with load(options.load):
        for run in range(options.runs):
            began = time.perf_counter()
            (finding,) = tunekit.verify(verified, tables[run % len(tables)], device=options.device).findings
            yield finding, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100, help="of verify, for each case")
    parser.add_argument("--tunings", type=int, default=10, help="for each case")
    parser.add_argument("--load", type=int, default=0, help="processes that keep the CPU busy in bursts")
    parser.add_argument("--load-while-tuning", action="store_true", help="and not only while verifying")
    parser.add_argument("--update", action="store_true", help="follow each tuning with verify --update")
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--device")
    options = parser.parse_args()
    print("| Case | Outcomes | Slowdown seen: least, median, most | Median seconds |\n|---|---|---|---|")
    for name, (tuned, verified) in ((name, case) for name, case in CASES.items() if options.only in name):
        findings, seconds = zip(*measure(tuned(), verified(), options), strict=True)
        states = ", ".join(f"{count} {state}" for state, count in Counter(f.state for f in findings).items())
        seen = [finding.slowdown for finding in findings if finding.slowdown]
        spread = ", ".join(f"{pick(seen):.2f}" for pick in (min, statistics.median, max)) if seen else ""
        print(f"| {name} | {states} | {spread} | {statistics.median(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
