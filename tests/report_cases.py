"""Made-up results, for the tests of reports."""

import itertools
import math
import re
from dataclasses import replace
from html import unescape

from tunekit.problem.formulas import Formula
from tunekit.records import Config, DeviceInfo, Status, Subject, Trial
from tunekit.search.result import Result


def text_of(path):
    return " ".join(unescape(re.sub(r"<style.*</style>|<[^>]*>", " ", path.read_text("utf-8"), flags=re.S)).split())


def made_up(kernel="blur", device="Abacus", param="TILE", log="1:2:3: error: no such thing", repeats=2):
    """`param` sets most of the time, the local size some, and IDLE none. One trial in seven fails."""
    trials = []
    for i, (idle, tile, x, y) in enumerate(itertools.product(range(repeats), (1, 2, 8), (4, 8, 16), (1, 2))):
        config = Config({param: tile, "IDLE": idle}, (x, y))
        time_ms = 8 / tile * (1 + abs(math.log2(x / 8)) / 4) * (1 + y / 20)
        ok = Trial(config, Status.ok, (time_ms,), elapsed_s=0.1 * (i + 1))
        trials.append(Trial(config, Status.build_failed, message=log) if i % 7 == 3 else ok)
    leaders = sorted(trials, key=lambda trial: trial.time_ms)[:3]
    finalists = tuple(replace(t, samples_ms=tuple(t.time_ms * f for f in (0.99, 1, 1.02))) for t in leaders)
    info = DeviceInfo(device, platform="Beads", driver="7.1")
    subject = Subject(f"{kernel}{device}{repeats}", "", "", kernel, kernel, info, (64, 64), {"n": 64})
    figures = {"per ms": Formula("1 / time_ms", "metric", [], {}, ["time_ms"])}
    return Result(subject, finalists[0], trials[0], tuple(trials), finalists, len(trials), 1.0, (), figures)
