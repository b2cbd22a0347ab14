"""`Tuner`, the run-time tuner's front door."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.files import user_path
from tunekit.measure.observer import Observer
from tunekit.measure.timeouts import TIMEOUT_S
from tunekit.problem.problem import Problem, rewrite_names
from tunekit.records import Value
from tunekit.rules.rules import Rule
from tunekit.runtime.answers import Answer
from tunekit.runtime.builds import KernelBuilds
from tunekit.runtime.chooser import Chooser, TunerSettings
from tunekit.runtime.introspection import keep_programs
from tunekit.runtime.kernel_call import WrapOptions
from tunekit.runtime.prepared import PreparedLaunch
from tunekit.runtime.wrapped import TunedKernel
from tunekit.search.options import Options, check_options, check_seconds, goal_of, strategy_of
from tunekit.search.strategy import Strategy
from tunekit.tables import TableSpec, is_callers, named_tables, open_table
from tunekit.tables.goals import check_holds

RuleSpec = Rule | str | os.PathLike[str]


class Tuner:
    """Launches kernels in the caller's context under the best configuration known, tuning those that are new.

    >>> tuner = Tuner("tuning.db", strategy="rapid")
    >>> blur = tuner.wrap(cl.Kernel(program, "blur"))
    >>> event = blur(queue, (width, height), None, source, target)

    Args:
        table: Where winners are found and kept. By default the per-user table; `":memory:"` keeps nothing.
            Of a list, the first is written and all are read.
        strategy: A name or an instance, as for `tune`.
        tune_new: Whether a launch that is not in the table is tuned. If not, it gets the winner of the nearest
            shape or of a similar device, a rule's answer or the driver's choice.
        rules: Rule files, MLGO files or `Rule`s, asked before those in TUNEKIT_RULES and the built-in ones.
        max_shapes: How many shapes of one kernel are tuned on sight. A further one must first be launched often.
        budget: The most configurations to measure for one launch.
        time_limit_s: End the search for one launch after about this long.
        timeout_s: The longest that one trial's launch may take. Its build may take 15 times as long.
        in_process: Run trials in this process, not in a worker. A candidate that crashes or hangs then takes the
            program with it.
        objective, limits, cold_cache: As for `tune`. Only the winners that were tuned with the same are used, and new
            launches are tuned with them. By default that is the least time, with warm caches.
        observers: As for `tune`. Only tuning needs them.
    """

    def __init__(
        self,
        table: TableSpec | Sequence[TableSpec] = None,
        strategy: Strategy | str = "normal",
        tune_new: bool = True,
        *,
        rules: RuleSpec | Iterable[RuleSpec] = (),
        max_shapes: int = 32,
        budget: int | None = None,
        time_limit_s: float | None = None,
        timeout_s: float = TIMEOUT_S,
        in_process: bool = False,
        objective: str | Sequence[str] | None = None,
        limits: str | Sequence[str] | None = None,
        cold_cache: bool = False,
        observers: Sequence[Observer] = (),
    ) -> None:
        if not isinstance(max_shapes, int) or max_shapes < 0:
            raise InputError(f"max_shapes must be a whole number of at least 0, not {max_shapes!r}")
        options: Options = {"budget": budget, "time_limit_s": time_limit_s, "observers": observers}
        options |= {"objective": objective, "limits": limits, "cold_cache": cold_cache}
        check_options(options)
        check_seconds("the timeout", timeout_s)
        chosen = strategy_of(strategy) if tune_new else None
        loaded = _rules(rules) + _rules(filter(None, os.environ.get("TUNEKIT_RULES", "").split(os.pathsep)))
        keep_programs()
        self.table = open_table(named_tables(table))
        self._owns_table = not is_callers(self.table, table)
        check_holds(self.table, goal := str(goal_of(options)))
        self.chooser = Chooser(
            self.table, loaded, TunerSettings(chosen, max_shapes, options, goal, timeout_s, in_process)
        )
        self.builds = KernelBuilds(self.chooser)

    def wrap(
        self,
        kernel: cl.Kernel,
        *,
        config_id: str | None = None,
        operation: str = "",
        sizes: Mapping[str, Value] | None = None,
        tune: bool = True,
        any_local_size: bool = False,
        bounds_checked: bool = False,
        harmless_scalars: Iterable[int] = (),
        rewrite: bool | Collection[str] = False,
    ) -> TunedKernel:
        """The kernel, with the local size chosen wherever a call leaves it as None.

        Args:
            config_id: Its name in Arm's table files. Launches with different ids are tuned apart.
            operation: What it computes, such as `gemm`, for rules.
            sizes: Named sizes that rules read, such as `m`.
            tune: False leaves every launch to the driver.
            any_local_size: Declares that it is right at every local size. Without this, a kernel that uses local
                ids, group ids, barriers or local memory is not tuned on launch.
            bounds_checked: Declares that it ignores work-items past the global size, which may then be rounded up.
            harmless_scalars: Positions of integer arguments, such as a seed, whose value cannot make a right answer
                wrong. A new value then needs no new check.
            rewrite: Whether rewrites of its source are searched too: all of them, or those named. A call that gives a
                local size then keeps it, and gets the rewrites.
        """
        if not isinstance(kernel, cl.Kernel):
            raise InputError(f"wrap takes a pyopencl.Kernel, not {type(kernel).__name__}; a Problem goes to prepare")
        harmless = tuple(harmless_scalars) if isinstance(harmless_scalars, Iterable) else (harmless_scalars,)
        if not all(isinstance(index, int) and 0 <= index < kernel.num_args for index in harmless):
            raise InputError(f"harmless_scalars takes positions among the {kernel.num_args} arguments, not {harmless}")
        rewrites = tuple(sorted(rewrite_names(rewrite)))
        with suppress(cl.Error):  # Intel's CPU runtime forgets a context that only its kernels hold.
            if tune and len(devices := kernel.context.devices) == 1:
                self.chooser.warm_up(devices[0])
        declared = WrapOptions(
            config_id, operation, dict(sizes or {}), tune, any_local_size, bounds_checked, harmless, rewrites
        )
        return TunedKernel(kernel, self.builds, declared)

    def prepare(
        self, queue: cl.CommandQueue, problem: Problem, *, wait_for: Sequence[cl.Event] | None = None
    ) -> PreparedLaunch:
        """Choose and build a configuration of `problem` for this queue's context and device.

        On a miss it is tuned now, on copies of the problem's arguments, so they should hold real data once the
        queue, the arrays' events and `wait_for` have completed. Nothing is launched on the arguments themselves.
        """
        if not (isinstance(queue, cl.CommandQueue) and isinstance(problem, Problem)):
            given = f"{type(queue).__name__} and {type(problem).__name__}"
            raise InputError(f"prepare takes a pyopencl queue and a tunekit.Problem, not {given}")
        return PreparedLaunch(self.chooser, queue, problem, wait_for)

    @property
    def answers(self) -> list[Answer]:
        """What each distinct launch so far has been given, and why."""
        return self.chooser.answers

    def close(self) -> None:
        """Stop tuning and release the table. Results are stored as they arrive, so nothing is lost without this."""
        self.chooser.close()
        if self._owns_table:
            self.table.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _rules(given: RuleSpec | Iterable[RuleSpec]) -> list[Rule]:
    rules = []
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(each, Rule):
            rules.append(each)
        elif isinstance(each, str | os.PathLike):
            from tunekit.rules.files import load_rules

            rules += load_rules(user_path(each))
        else:
            raise InputError(f"rules must be paths or Rules, not {type(each).__name__}")
    return rules
