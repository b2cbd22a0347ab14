"""`tune_all` and `atune_all`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, Unpack

from anyio import to_thread

from tunekit.campaign.dispatch import Dispatcher
from tunekit.campaign.jobs import Job, NamedSizes, ProblemSource, at_home, jobs_of
from tunekit.campaign.local import LocalPool
from tunekit.campaign.outcomes import Campaign
from tunekit.campaign.pool import Pool
from tunekit.errors import InputError, needs_extra
from tunekit.measure.blocking import run_on_loop
from tunekit.measure.timeouts import TIMEOUT_S
from tunekit.search.options import Options, check_options, check_seconds, goal_of, strategy_of
from tunekit.search.strategy import Strategy
from tunekit.tables import borrowed
from tunekit.tables.goals import check_holds

PATIENCE = 40
"""The default `patience` of a campaign's searches."""


class CampaignOptions(Options, total=False):
    """The options of `tune`, which apply to each problem, and those of the campaign."""

    device: Any
    """As for `tune`; or a list of devices; or `all`."""
    scheduler: Any
    """The address of a Dask scheduler, or a `distributed.Client`, whose workers' devices are used."""
    timeout_s: float
    rewrite: bool | Collection[str] | None
    """As in `Problem`, for all of them. If it is left out, captures get rewrites and other problems keep their own."""
    any_local_size: bool
    """Whether the search may replace the local size of a captured kernel that sees its work-groups."""
    watch: Callable[[Campaign], None] | None
    """Called with the campaign so far, whenever a problem ends or a new kind of device is met."""


def tune_all(
    problems: ProblemSource | Iterable[ProblemSource],
    strategy: Strategy | str | None = None,
    *,
    sizes: Sequence[NamedSizes | str] = (),
    **options: Unpack[CampaignOptions],
) -> Campaign:
    """Tune each problem once on each kind of device. One that fails does not stop the rest: see `Campaign.failures`.

    >>> tune_all("gemm", sizes=["256x256x256", "512x512x512"], device="all", table="tuning.db")

    Args:
        problems: Problem files with their sweeps, folders of captures, bundled kernels' names, `Problem`s, or
            functions that return one.
        strategy: By default each file's own, or else `normal`.
        sizes: The shapes to tune each file, bundled kernel or function at.
        options: `device`, `scheduler`, `watch`, `rewrite`, `any_local_size`, and those of `tune`. `patience` is 40
            unless it is given.

    Raises:
        TunekitError: If an option is not valid, no device is found, or the table cannot be written.
    """
    return run_on_loop(partial(atune_all, problems, strategy, sizes=sizes, **options))


async def atune_all(
    problems: ProblemSource | Iterable[ProblemSource],
    strategy: Strategy | str | None = None,
    *,
    sizes: Sequence[NamedSizes | str] = (),
    **options: Unpack[CampaignOptions],
) -> Campaign:
    """`tune_all` for asyncio and trio. When cancelled it returns promptly, and the table holds what was measured."""
    rewrite, any_local_size = options.pop("rewrite", None), options.pop("any_local_size", False)
    jobs = await to_thread.run_sync(jobs_of, problems, sizes, rewrite, any_local_size)
    return await run_jobs(jobs, strategy, **options)


async def run_jobs(jobs: Sequence[Job], strategy: Strategy | str | None = None, **options: Any) -> Campaign:
    device, scheduler, watch = (options.pop(name, None) for name in ("device", "scheduler", "watch"))
    if watch and not callable(watch):
        raise InputError(f"watch must be a function that takes the campaign so far, not {watch!r}")
    check_seconds("the timeout", timeout_s := options.pop("timeout_s", TIMEOUT_S))
    check_options(options)  # type: ignore[arg-type]
    if strategy is not None:
        await to_thread.run_sync(strategy_of, strategy)
    if device is None and scheduler is None:
        jobs = await to_thread.run_sync(at_home, jobs)
        device = list(dict.fromkeys(job.device for job in jobs))
    given = {name: value for name, value in {**options, "strategy": strategy}.items() if value is not None}
    with borrowed(options.get("table")) as table:
        check_holds(table, str(goal_of(options)))  # type: ignore[arg-type]
        settings = given | {"table": table, "timeout_s": timeout_s, "patience": options.get("patience", PATIENCE)}
        async with _pool(device, scheduler) as pool:
            return await Dispatcher(jobs, pool, settings, watch).run()


def _pool(device: Any, scheduler: Any) -> AbstractAsyncContextManager[Pool]:
    listed = device if isinstance(device, list | tuple) else [] if device is None else [device]
    devices = [each.strip().lower() if isinstance(each, str) else each for each in listed]
    if scheduler is None:
        return nullcontext(LocalPool(devices or [None]))
    with needs_extra("cluster", "tuning on a cluster"):
        from tunekit.campaign.cluster import cluster_pool
    return cluster_pool(scheduler, devices)
