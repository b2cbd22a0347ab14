"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

IN_MEMORY = ":memory:"

StrategyName = Annotated[
    str,
    Option(
        "--mode",
        "--strategy",
        "--tuner-mode",
        metavar="NAME",
        help="exhaustive, normal, rapid, bayesian, random, acl-exhaustive, acl-normal, acl-rapid or a plug-in.",
    ),
]
Budget = Annotated[int | None, Option(metavar="N", help="Measure at most N distinct configurations.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="Propose nothing new after this long.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The longest that one build or launch may take.")]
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
Json = Annotated[bool, Option("--json", help="Print JSON for scripts.")]
Program = Annotated[
    list[str], Argument(metavar="PROGRAM [ARGS]...", help="A Python script or an installed command, and its arguments.")
]
Module = Annotated[bool, Option("-m", help="Run a module, as 'python -m' does.")]
Only = Annotated[
    list[str] | None, Option(metavar="KERNEL", help="Only this kernel; * matches any text. May be repeated.")
]
Skip = Annotated[list[str] | None, Option(metavar="KERNEL", help="Leave this kernel as it is. May be repeated.")]
AnyLocalSize = Annotated[
    list[str] | None,
    Option(metavar="KERNEL", help="Declare this kernel right at every local size, although it uses work-groups."),
]
