"""Lists search spaces beside Kernel Tuner: python benchmarks/spaces.py gemm.T1.json hotspot.T1.json

Both start from the parameters' values and the constraints' text. Imports are not counted. Best of five.
"""

import json
import resource
import sys
import timeit
from pathlib import Path

from tunekit import Problem
from tunekit.problem.expressions import Expression
from tunekit.records import DeviceInfo
from tunekit.space.generator import Generator

BILLIONS = {
    "9 parameters, 3 constraints": ({n: range(1, 11) for n in "ABCDEFGHI"}, ["A == B", "C + D == 11", "E == I"]),
    "1 constraint on all": ({n: range(1000) for n in "ABC"}, ["(A + B + C) % 1000 == 0"]),
}


def listed(params, constraints):
    problem = Problem("kernel void k() {}", "k", [], 1, params=params, constraints=constraints, local_size="driver")
    space = Generator(problem, DeviceInfo("any")).space(None)
    assert space.complete
    return len(space)


def best(function, repeat=5):
    return function(), min(timeit.repeat(function, number=1, repeat=repeat))


def beside_kernel_tuner(path):
    from kernel_tuner.searchspace import Searchspace

    space = json.loads(path.read_text())["ConfigurationSpace"]
    params = {p["Name"]: Expression(p["Values"])({}) for p in space["TuningParameters"]}
    constraints = [condition["Expression"] for condition in space["Conditions"]]
    rows, ours = best(lambda: listed(params, constraints))
    same, theirs = best(lambda: Searchspace(params, constraints, max_threads=2**31).size)
    assert rows == same
    print(
        f"{path.name}: {rows:,} rows in {ours * 1e3:.1f} ms; Kernel Tuner {theirs * 1e3:.0f} ms; {theirs / ours:.1f}×"
    )


if __name__ == "__main__":
    for name, space in BILLIONS.items():
        rows, seconds = best(lambda space=space: listed(*space), repeat=1)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"10^9 points, {name}: {rows:,} rows in {seconds:.2f} s; peak {peak_mb:.0f} MB")
    for name in sys.argv[1:]:
        beside_kernel_tuner(Path(name))
