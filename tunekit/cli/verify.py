"""`tunekit verify`."""

import json
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tunekit.cli import options
from tunekit.measure.timeouts import TIMEOUT_S

_Problems = Annotated[list[str], Argument(help="The problems, as 'tunekit tune' takes them.", show_default=False)]
_Rewrite = Annotated[
    bool | None,
    Option(
        "--rewrite/--no-rewrite", help="Only the winners of searches with, or without, rewrites.", show_default=False
    ),
]
_Threshold = Annotated[
    float | None, Option(metavar="FACTOR", help="By how many times a speed-up may have fallen. Default: 1.22.")
]
_Absolute = Annotated[
    bool, Option("--absolute", help="Hold times to the threshold too. For a machine that is idle at times.")
]
_Exact = Annotated[bool, Option("--exact", help="Fail after a driver update or an edit to comments as well.")]
_Update = Annotated[bool, Option("--update", help="Store today's times, as those to compare later ones with.")]


def verify(
    problems: _Problems,
    table: options.TablePath = None,
    size: options.Sizes = None,
    device: options.Device = None,
    rewrite: _Rewrite = None,
    any_local_size: Annotated[
        bool, Option("--any-local-size", help="Give this if the captures were tuned with it.")
    ] = False,
    objective: options.Objectives = None,
    limit: options.Limits = None,
    cold_cache: options.ColdCache = False,
    threshold: _Threshold = None,
    absolute: _Absolute = False,
    exact: _Exact = False,
    update: _Update = False,
    rtol: options.Rtol = None,
    atol: options.Atol = None,
    timeout: options.Timeout = TIMEOUT_S,
    as_json: options.Json = False,
) -> None:
    """Check and time stored winners again. Exits with 1 if one is missing, stale, wrong or slower.

    A problem's winners for every objective are verified, unless one is named as it was for tuning.
    """
    from tunekit.measure.process import Worker

    Worker.start_early(wanted := (device or "").strip().lower())  # It starts while the problem loads.

    from tunekit.campaign import verifying
    from tunekit.problem.arguments import Tolerance

    settings: dict[str, Any] = {"absolute": absolute, "exact": exact, "update": update, "timeout_s": timeout}
    settings |= {"tolerance": Tolerance(rtol, atol), "any_local_size": any_local_size}
    settings |= {"objective": objective, "limits": limit, "cold_cache": cold_cache}
    settings |= {} if threshold is None else {"threshold": threshold}
    found = verifying.verify(problems, table, sizes=size or (), device=wanted, rewrite=rewrite, **settings)
    print(json.dumps(found.to_dict()) if as_json else found)
    if not found.ok:
        raise Exit(1)
