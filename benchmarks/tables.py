"""The cost of tables as they grow: python benchmarks/tables.py [--trials 1000000] [--winners 100000]"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunekit.records import Config, DeviceInfo, Status, Subject, Trial, Winner
from tunekit.source.text import digest
from tunekit.tables import open_table
from tunekit.tables.base import Batch

KINDS = (".db", ".jsonl")
BATCH = 4
TRIALS_PER_PROBLEM = 10_000
LOOK_UP = """
import sys, time
start = time.perf_counter()
import tunekit
open_table = tunekit.open_table
imported = time.perf_counter()
assert open_table(sys.argv[1]).entries(**{sys.argv[2]: sys.argv[3]})
print(f"{(time.perf_counter() - imported) * 1e3:.1f} ms, after {(imported - start) * 1e3:.1f} ms of imports")
"""


def subject(number: int) -> Subject:
    keys = digest("id", number), digest("launch", number), digest("code")
    return Subject(*keys, f"gemm_{number}_g76_MP10", "gemm", DeviceInfo("Mali-G76"), (number + 1, 64), {"m": number})


def trial(number: int) -> Trial:
    params = {f"P{digit}": number // 10**digit % 10 for digit in range(6)}
    return Trial(Config(params, (16, 8)), Status.ok, (0.123456, 0.124567, 0.125678), "", 0.1, number / 7, "random")


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"  {what}: {time.perf_counter() - start:.2f} s", flush=True)


def overhead(folder: Path) -> None:
    print(f"Microseconds per trial, stored {BATCH} at a time")
    for kind in KINDS:
        for count in (100, 1_000, 10_000, 100_000):
            one, trials = subject(0), [trial(number) for number in range(count)]
            with open_table(folder / f"overhead{count}{kind}") as table:
                table.store(one)
                start = time.perf_counter()
                for first in range(0, count, BATCH):
                    table.store(one, trials[first : first + BATCH])
                print(f"  {kind} {count:,}: {(time.perf_counter() - start) / count * 1e6:.0f}", flush=True)


def look_up(folder: Path, count: int) -> None:
    print(f"Opening {count:,} winners and answering the first look-up, in a new process")
    winner = Winner(Trial(Config({}, (16, 8)), Status.ok, (0.1,)), Trial(Config(), Status.ok, (0.2,)))
    for kind, key in ((".db", "launch"), (".jsonl", "launch"), (".csv", "label")):
        with open_table(path := folder / f"winners{kind}") as table:
            table.store_all(Batch(subject(number), (), winner) for number in range(count))
        command = [sys.executable, "-c", LOOK_UP, str(path), key, getattr(subject(count // 2), key)]
        print(f"  {kind}: {subprocess.check_output(command, text=True).strip()}", flush=True)
    for output in ("export.csv", "export.h"):
        run(folder, f"export {output} --table winners.db")


def run(folder: Path, words: str) -> None:
    with timed(f"tunekit table {words}"):
        command = [sys.executable, "-m", "tunekit", "table", *words.split()]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def large(folder: Path, count: int) -> None:
    problems, trials = max(count // TRIALS_PER_PROBLEM, 1), [trial(number) for number in range(TRIALS_PER_PROBLEM)]
    print(f"{problems * len(trials):,} trials of {problems:,} problems")
    for kind, other in (KINDS, KINDS[::-1]):
        path = folder / f"large{kind}"
        with timed(f"write {path.name}"), open_table(path) as table:
            for number in range(problems):
                table.store(subject(number), trials, Winner(trials[1], trials[0]))
        print(f"  size: {path.stat().st_size / 1e6:.0f} MB")
        with timed("open, and read one problem's trials"), open_table(path) as table:
            assert len(table.trials(subject(0))) == len(trials)
        run(folder, f"show {path.name}")
        run(folder, f"merge {path.name} --into merged{other}")
        run(folder, f"export t4.json --force --table {path.name} --problem {subject(0).id}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--winners", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        overhead(Path(folder))
        look_up(Path(folder), options.winners)
        large(Path(folder), options.trials)


if __name__ == "__main__":
    main()
