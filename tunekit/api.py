"""`tune`, `atune` and `replay`."""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tunekit.errors import InputError
from tunekit.measure.blocking import off_loop, run_inline
from tunekit.measure.process import Worker
from tunekit.measure.timeouts import TIMEOUT_S
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo
from tunekit.search.options import Options, check_options, check_seconds
from tunekit.search.strategy import Strategy
from tunekit.tables.base import Table

if TYPE_CHECKING:
    from tunekit.measure.hosts import Host
    from tunekit.measure.replay import Recording
    from tunekit.measure.staging import Snapshot
    from tunekit.search.result import Result

_EARLY_BUILDERS, _MANY_BUILDS = 3, 16
"""Later builders have time to start while these open the device, which some drivers let one process do at a time."""


def tune(
    problem: Problem,
    strategy: Strategy | str = "normal",
    *,
    device: Any = None,
    timeout_s: float = TIMEOUT_S,
    **options: Unpack[Options],
) -> "Result":
    """Find the fastest correct configuration of `problem`.

    Args:
        problem: What to tune. Its arguments are never changed.
        strategy: A name, such as `rapid`, `normal`, `exhaustive` or `bayesian`, or an instance.
        device: Part of a name, `gpu`, `cpu`, `PLATFORM:DEVICE`, or a device. Kernels then run in a worker process.
            Given a pyopencl queue, they run in its context instead: arguments may be pyopencl arrays and buffers,
            but a crash or a hang is not survived.
        timeout_s: The longest that one launch may take. A build may take 15 times as long.
        options: `table`, `budget`, `time_limit_s`, `seed`, `warm_start`, `patience`, `progress`, `race_launches`,
            `retune`, `objective`, `limits`, `cold_cache` and `observers`.

    Raises:
        TunekitError: If the input is not valid, or if no configuration works.
    """
    return run_inline(atune(problem, strategy, device=device, timeout_s=timeout_s, **options))


async def atune(
    problem: Problem,
    strategy: Strategy | str = "normal",
    *,
    device: Any = None,
    timeout_s: float = TIMEOUT_S,
    **options: Unpack[Options],
) -> "Result":
    """`tune` for asyncio and trio. When cancelled it returns promptly, and the table holds what was measured."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"the first argument must be a tunekit.Problem, not {type(problem).__name__}; "
            "tunekit.load_problem reads one from a file"
        )
    check_options(options)
    check_seconds("the timeout", timeout_s)
    if not _is_queue(device):
        Worker.start_early(_selector(device))  # It starts while the search's modules load.
        if _repays_builders(problem, options):
            Worker.start_builders_early(_EARLY_BUILDERS)
    from tunekit.measure.live import LiveMeasurer
    from tunekit.search.loop import search

    snapshot = await off_loop(_snapshot, problem, device) if _is_queue(device) else None
    result = await search(LiveMeasurer(problem, host_of(device), timeout_s, snapshot), strategy, **options)
    return replace(result, figures=problem.figures)


def replay(
    source: "str | Path | Table | Recording",
    strategy: Strategy | str = "normal",
    *,
    problem: str | None = None,
    device: str | None = None,
    pending: int = 1,
    **options: Unpack[Options],
) -> "Result":
    """Run a search on a recorded space, with no device.

    Args:
        source: A Kernel Tuner, KTT or T4 file or a table, gzipped or not; or a `Recording`, to read it only once.
        strategy: A name or an instance.
        problem: In a table of several problems, one's kernel, label or id.
        device: Likewise, part of its device's name.
        pending: How many configurations are under way at once, as with that many builders.
        options: Those of `tune`. `table` is where the warm start comes from, and where the replayed trials go.
            `objective`, `limits` and `cold_cache` are by default the recording's own.
    """
    from tunekit.measure.replay import Recording  # It loads the readers of recorded files.
    from tunekit.search.options import goal_of
    from tunekit.search.replaying import replay_of

    check_options(options)
    recording = source if isinstance(source, Recording) else Recording.load(source, problem, device, goal_of(options))
    return run_inline(replay_of(recording, options).run(strategy, pending, options))


def _repays_builders(problem: Problem, options: Options) -> bool:
    from tunekit.measure.builders import usable_cores

    variants = math.inf if problem.rewrites else math.prod(map(len, problem.values.values()))
    return min(variants, options.get("budget") or math.inf) >= _MANY_BUILDS and usable_cores() > 2 * _EARLY_BUILDERS


def _is_queue(device: Any) -> bool:
    return "pyopencl" in sys.modules and isinstance(device, sys.modules["pyopencl"].CommandQueue)


def _snapshot(problem: Problem, queue: Any) -> "Snapshot":
    from tunekit.runtime.snapshot import take_snapshot

    queue.finish()  # Pending work may still be producing the inputs, and would disturb the timings.
    return take_snapshot(problem.args, queue, in_process=True)


def host_of(device: Any) -> "Host":
    from tunekit.measure.hosts import ContextHost, WorkerHost

    return ContextHost(device) if _is_queue(device) else WorkerHost(_selector(device))


def _selector(device: Any) -> str:
    if (cl := sys.modules.get("pyopencl")) and isinstance(device, cl.Device):
        from tunekit.devices import describe

        device = describe(device)
    if isinstance(device, DeviceInfo):
        return device.selector
    if not isinstance(device, str | int | None):
        raise InputError(f"device must be a name, a device or a pyopencl queue, not {type(device).__name__}")
    return "" if device is None else str(device)
