"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tunekit.measure.timeouts import TIMEOUT_HELP

StrategyName = Annotated[
    str,
    Option(
        "--mode",
        "--strategy",
        "--tuner-mode",
        metavar="NAME",
        help="The search strategy: exhaustive, normal, rapid, bayesian, random, "
        "acl-exhaustive, acl-normal, acl-rapid or a plug-in.",
    ),
]
Budget = Annotated[int | None, Option(metavar="N", help="Measure at most N distinct configurations.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="End each search after about this long.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help=TIMEOUT_HELP)]
Seed = Annotated[int | None, Option(metavar="N", help="Makes the strategy's choices repeatable.")]
TablePath = Annotated[
    Path | None, Option("--table", metavar="FILE", help="Where results are kept. Default: the per-user table.")
]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="Part of a name, 'gpu', 'cpu', or PLATFORM:DEVICE from 'tunekit devices'."),
]
Sizes = Annotated[
    list[str] | None, Option("--size", metavar="SIZES", help="The problem's sizes: 1024x768, or m=64,n=32.")
]
Rtol = Annotated[
    float | None, Option(metavar="SHARE", help="The relative tolerance of the output check, in place of the problem's.")
]
Atol = Annotated[
    float | None, Option(metavar="GAP", help="The absolute tolerance of the output check, in place of the problem's.")
]
Objectives = Annotated[
    list[str] | None,
    Option(
        "--objective",
        metavar="FORMULA",
        help="What to minimise: time (the default), energy, a metric or a formula of them. "
        "To maximise it, write max:FORMULA. May be repeated.",
    ),
]
Limits = Annotated[
    list[str] | None,
    Option(
        "--limit",
        metavar="CONDITION",
        help="What the winner must meet, such as 'time<=1.1*best_time'. May be repeated.",
    ),
]
ColdCache = Annotated[bool, Option("--cold-cache", help="Go by times taken with the device's caches emptied.")]
Json = Annotated[bool, Option("--json", help="Print JSON for scripts.")]
