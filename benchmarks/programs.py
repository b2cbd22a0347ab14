"""What `tunekit run` does for real libraries, unmodified, on the workloads in `workloads/`.

    python benchmarks/programs.py small            # On a CPU. Use `large` on a GPU.

For each library it compares the digests of all outputs with those of plain Python, in the run that tunes and in every
later one. Kernel times before and after come from the same recorder, in alternating runs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads")
LIBRARIES = ["gputools", "silx", "pyfai", "sasmodels", "reikna", "xobjects"]
RECORDED = """
import json, os, runpy, sys, tunekit
table, skip, *sys.argv = sys.argv[1:]
sys.path[0] = os.path.dirname(sys.argv[0])
with tunekit.run(table, tune_for=0, skip=skip.split(), quiet=True) as report:
    runpy.run_path(sys.argv[0], run_name="__main__")
print(json.dumps(report.profile.to_dict()), file=sys.stderr)
"""


class Library:
    def __init__(self, name, size, folder, verbose):
        self.program = [str(WORKLOADS / f"{name}_work.py"), size]
        self.table, self.verbose = str(folder / f"{name}.db"), verbose
        self.environment = os.environ | {
            "TUNEKIT_CACHE": str(folder / "cache"),
            "PYTHONWARNINGS": "ignore::UserWarning",
        }
        self.digests = self.python()[1].stdout  # It also fills the driver's and pyopencl's caches.
        self.differences = []

    def python(self, *words, same=""):
        began = time.perf_counter()
        command = [sys.executable, *words, *self.program]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{words[:3]} ended with {done.returncode}:\n{done.stderr[-2000:]}")
        if same and done.stdout != self.digests:
            self.differences.append((same, sorted(set(done.stdout.splitlines()) - set(self.digests.splitlines()))))
        return time.perf_counter() - began, done

    def run(self, *options):
        seconds, done = self.python("-m", "tunekit", "run", "--table", self.table, *options, same="run")
        if self.verbose:
            print(f"$ tunekit run {' '.join(options)}\n{done.stderr}", flush=True)
        return seconds

    def kernel_ms(self, skip):
        profile = json.loads(self.python("-c", RECORDED, self.table, skip, same="recorded")[1].stderr.splitlines()[-1])
        if self.verbose:
            print(
                skip or "tuned",
                [(kernel["kernel"], round(kernel["device_ms"], 1)) for kernel in profile["kernels"][:12]],
            )
        return profile["kernel_ms"]

    def open_share(self):
        profile = json.loads(self.python("-m", "tunekit", "profile", "--json")[1].stdout)
        return sum(kernel["share"] for kernel in profile["kernels"] if kernel["tunable"])


def measure(library, tune_for, repeats):
    row = {"open": library.open_share(), "tuning run s": library.run("--tune-for", str(tune_for))}
    runs = {"before ms": [], "after ms": [], "plain s": [], "applied s": []}
    for _ in range(repeats):
        runs["before ms"].append(library.kernel_ms("*"))
        runs["after ms"].append(library.kernel_ms(""))
        runs["plain s"].append(library.python(same="plain")[0])
        runs["applied s"].append(library.run("--tune-for", "0"))
    row |= {name: statistics.median(values) for name, values in runs.items()}
    return row | {"speed-up": row["before ms"] / row["after ms"], "differences": library.differences, "runs": runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=["small", "large"])
    parser.add_argument("--only", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--tune-for", type=float, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the tables.")
    parser.add_argument("--verbose", action="store_true", help="Print each run's summary.")
    options, speedups = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        for name in options.only:
            try:
                row = measure(Library(name, options.size, folder, options.verbose), options.tune_for, options.repeats)
            except RuntimeError as error:
                print(name, "failed:", error, flush=True)
                continue
            speedups.append(row["speed-up"])
            print(
                name,
                json.dumps(json.loads(json.dumps(row), parse_float=lambda text: round(float(text), 3))),
                flush=True,
            )
    print(f"Geometric mean of {len(speedups)} speed-ups in kernel time: {statistics.geometric_mean(speedups):.2f}×")


if __name__ == "__main__":
    main()
