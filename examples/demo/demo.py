"""What `make demo` runs: an ordinary kernel, the rewrite of it that won, and the gain.

Usage: python examples/demo/demo.py [FILE]    The rewritten kernel goes to FILE, by default convolve.tuned.cl.
"""

import sys
from pathlib import Path
from textwrap import indent

import tunekit

HERE = Path(__file__).parent
VERSIONS = 10
"""Few enough to build in seconds. A longer search usually gains more."""


def show_gain(result: tunekit.Result) -> None:
    print(f"\n3. The gain, on {result.subject.device.name}\n")
    print(f"    As written  {result.baseline.time_ms:8.3f} ms")
    print(f"    Tuned       {result.best.time_ms:8.3f} ms    {result.speedup:.1f} times as fast")


def show_winner(result: tunekit.Result) -> None:
    print(f"\n2. What won, of {len(result.trials)} versions tried in {result.elapsed_s:.0f} seconds\n")
    for change in result.changes:
        print(f"    - {change.text}")
    if group := result.best.config.local_size:
        print(f"    - Launched it in work-groups of {' by '.join(map(str, group))}.")
    print("\n    Its output is the same as the original's, bit for bit.")


def main() -> None:
    saved = Path(sys.argv[1] if len(sys.argv) > 1 else "convolve.tuned.cl")
    print("1. An ordinary OpenCL kernel, with nothing added for tuning\n")
    print(indent((HERE / "convolve.cl").read_text(), "    "))
    print("tunekit now rewrites it in several ways, and checks and times each version...", flush=True)

    result = tunekit.tune(tunekit.load_problem(HERE / "convolve.toml"), "rapid", budget=VERSIONS)

    show_winner(result)
    show_gain(result)
    saved.write_text(result.source)
    print(f"\nThe tuned kernel is in {saved}, under a comment that says how to launch it.")
    print("To do the same for the kernels of a pyopencl program: tunekit run your_program.py")


if __name__ == "__main__":
    main()
