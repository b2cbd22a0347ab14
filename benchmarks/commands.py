"""Times the commands as whole processes, on small and large inputs: python benchmarks/commands.py [--device NAME]"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GIGABYTE = """
import resource, sys, time, numpy as np, psutil, tunekit
x = np.ones(1 << 28, np.float32)
source = "kernel void k(global const float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
problem, worker = tunekit.Problem(source, "k", [x, np.zeros(x.shape, x.dtype)], x.size), [0]
note = lambda progress: worker.append(sum(child.memory_info().rss for child in psutil.Process().children()))
tunekit.tune(problem, "rapid", device=sys.argv[1], progress=note)
own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"the caller peaks at {own:.2f} GiB and the worker holds {max(worker) / 2**30:.2f} GiB", file=sys.stderr)
"""
MANY = """
import sys, numpy as np, tunekit
source = "kernel void k(global int *y) { y[get_global_id(0)] = 1; }"
params = {"GROUPS": range(1, int(sys.argv[2]) // 10 + 1), "SIZE": range(1, 11)}
problem = tunekit.Problem(source, "k", [np.ones(10**5, "i4")], "GROUPS * SIZE", params=params, local_size="SIZE",
                          check=lambda got, want: True)
tunekit.tune(problem, "exhaustive", device=sys.argv[1], table=sys.argv[3])
"""


def run(title, *args, repeat=1):
    times = []
    for _ in range(repeat):
        began = time.perf_counter()
        done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True)
        times.append(time.perf_counter() - began)
        assert done.returncode == 0, done.stderr
    print(f"{title:48}{statistics.median(times):8.2f} s  {done.stderr.strip()[-100:] * (args[0] == '-c')}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TUNEKIT_TABLE"] = str(Path("default.db").absolute())
        cli, on = ("-m", "tunekit"), ("--device", device)
        run("tunekit --help", *cli, "--help", repeat=9)
        run("import tunekit", "-c", "import tunekit", repeat=9)
        run("tunekit devices", *cli, "devices", repeat=3)
        run("tune transpose 600x350", *cli, "tune", "transpose", "--size", "600x350", *on)
        run("the same again, from the table", *cli, "tune", "transpose", "--size", "600x350", *on, repeat=3)
        run("tune transpose 6000x3500", *cli, "tune", "transpose", "--size", "6000x3500", *on)
        run("tune(), rapid, two arrays of 1 GiB", "-c", GIGABYTE, device)
        for trials, table in ((1000, "few.db"), (10_000, "some.db"), (100_000, "many.db"), (100_000, "many.jsonl")):
            run(f"tune(), {trials:,} live trials into {table}", "-c", MANY, device, trials, table)
        for size in ("few", "many"):
            run(f"table show {size}.db", *cli, "table", "show", f"{size}.db")
            run(f"table export {size}.db to T4", *cli, "table", "export", f"{size}.json", "--table", f"{size}.db")
            run("table import of that", *cli, "table", "import", f"{size}.json", "--into", f"{size}-imported.db")
            run(f"table merge {size}.db", *cli, "table", "merge", f"{size}.db", "--into", f"{size}-merged.db")
            run(f"report {size}.db", *cli, "report", f"{size}.db")


if __name__ == "__main__":
    main()
