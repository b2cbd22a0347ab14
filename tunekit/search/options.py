"""The options that every search takes, and their checks."""

import math
import numbers
from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, TypedDict

from tunekit import registry
from tunekit.errors import InputError, suggest
from tunekit.measure.observer import Observer
from tunekit.problem.objective import Goal
from tunekit.search.strategy import Strategy
from tunekit.tables.base import Table

if TYPE_CHECKING:
    from tunekit.search.result import Progress


class Options(TypedDict, total=False):
    """The keyword options of every search."""

    table: Table | str | PathLike[str] | None
    """Where trials and the winner are kept, and resumed from. By default nothing is kept."""
    budget: int | None
    """The most distinct configurations to hold, the baseline and resumed trials included."""
    time_limit_s: float | None
    """End after about this long, with a checked winner. Builds that are under way are given up."""
    seed: int | None
    warm_start: bool
    """Whether the table's trials on other sizes and devices may guide the strategy. They do by default."""
    patience: int | None
    """Where other sizes on this device guide the strategy, stop after this many configurations without a gain."""
    progress: Callable[["Progress"], None] | None
    race_launches: int | None
    """The most launches to spend on telling the leaders apart. By default that follows the noise."""
    retune: bool
    """Start over: reuse none of the table's trials and verdicts for this problem, and replace its winner."""
    objective: str | Sequence[str] | None
    """What to minimise: `time`, `energy`, a metric, or a formula of them. After `max:` it is maximised."""
    limits: str | Sequence[str] | None
    """Conditions on readings that a winner must meet, such as `time <= 1.1 * best_time`."""
    cold_cache: bool
    """Empty the device's caches before each timed launch."""
    observers: Sequence[Observer]
    """Asked for readings before the installed ones are."""


def goal_of(options: Options) -> Goal:
    return Goal.of(options.get("objective"), options.get("limits"), options.get("cold_cache", False))


def strategy_of(strategy: Strategy | str) -> Strategy:
    made = registry.load("strategies", strategy)() if isinstance(strategy, str) else strategy
    if not isinstance(made, Strategy):
        raise InputError(f"strategy must be a name or an instance of tunekit.Strategy, not {strategy!r}")
    return made


def check_options(options: Options) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        hint = suggest(name, [*Options.__annotations__, "strategy", "timeout_s", "device"])
        raise InputError(f"there is no option {name!r}; {hint}")
    for name, least in (("budget", 1), ("patience", 1), ("race_launches", 1), ("seed", 0)):
        value = options.get(name)
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if (limit := options.get("time_limit_s")) is not None:
        check_seconds("the time limit", limit)
    goal_of(options)
    observers = options.get("observers") or ()
    if not (isinstance(observers, list | tuple) and all(isinstance(each, Observer) for each in observers)):
        raise InputError(f"observers must be a list of instances of tunekit.plugin.Observer, not {observers!r}")
    if (report := options.get("progress")) and not callable(report):
        raise InputError(f"progress must be a function that takes each report, not {report!r}")


def check_seconds(what: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise InputError(f"{what} must be a number of seconds above 0, not {value!r}")
