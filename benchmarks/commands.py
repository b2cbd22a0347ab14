"""Times the commands as whole processes, on small and large inputs: python benchmarks/commands.py [--device NAME]"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tunekit  # noqa: F401 - makes the same drivers visible to a plain program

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
SHAPES = """
import itertools, math, random, sys, tunekit
from tunekit.plugin import Config, DeviceInfo, Status, Subject, Trial, Winner
sides = [16, 32, 64, 128, 256]
tiles = itertools.product(sides, sides, [4, 8, 16, 32], [1, 2, 4, 8], [1, 2, 4, 8, 16])
configs = [Config(dict(zip(("TILE_M", "TILE_N", "K0", "M0", "SPLIT"), values))) for values in tiles]
random.seed(0)
with tunekit.open_table(sys.argv[1]) as table:
    for shape in range(int(sys.argv[2])):  # Made-up times: each size prefers a tile in proportion to it.
        sizes = {name: 2 ** random.randint(5, 13) for name in "mnk"}
        misfit = lambda c: sum(math.log2(32 * c.params[p] / sizes[s]) ** 2 for p, s in zip(c.params, "mnk"))
        trials = [Trial(c, Status.ok, (1 + misfit(c) / 20 + random.random() / 10,)) for c in configs]
        subject = Subject(f"i{shape}", f"l{shape}", "code", f"s{shape}", "product", DeviceInfo("made up"), (), sizes)
        table.store(subject, trials, Winner(min(trials, key=lambda trial: trial.time_ms), trials[0]))
"""
PROGRAM = Path(__file__).parents[1] / "examples" / "pipeline.py"
BLUR = PROGRAM.with_name("blur.toml")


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
            run(f"table diff {size}.db with its merge", *cli, "table", "diff", f"{size}.db", f"{size}-merged.db")
            run(f"table prune {size}.db", *cli, "table", "prune", f"{size}.db")
            run(f"table export {size}.db to a header", *cli, "table", "export", f"{size}.h", "--table", f"{size}.db")
        for shapes in (6, 48):
            subprocess.run([sys.executable, "-c", SHAPES, f"{shapes}.db", str(shapes)], check=True)
            run(f"learn from {shapes} shapes of 2,000 trials", *cli, "learn", f"{shapes}.db")
        for size in ("256x256", "2048x2048"):
            blur = BLUR, "--size", size, "--table", "blur.db", *on
            for words in ((), ("--cold-cache",), ("--objective", "max:GB/s")):
                run(f"tune blur {size} {' '.join(words)}", *cli, "tune", *blur, "--mode", "rapid", *words)
            run(f"verify blur {size}", *cli, "verify", *blur)
        os.environ.update({"PYOPENCL_CTX": device} if device else {})
        for side in (128, 2048):
            run(f"python pipeline.py {side}", PROGRAM, side, repeat=3)
            run("  under profile", *cli, "profile", PROGRAM, side, repeat=3)
            run("  under profile --capture", *cli, "profile", "--capture", f"captures{side}", PROGRAM, side)
            run("  under run, cold", *cli, "run", PROGRAM, side)
            run("  under run --tune-for 0", *cli, "run", "--tune-for", 0, PROGRAM, side, repeat=3)


if __name__ == "__main__":
    main()
