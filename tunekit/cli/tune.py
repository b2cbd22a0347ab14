"""`tunekit tune`."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tunekit.cli import options
from tunekit.errors import InputError

if TYPE_CHECKING:
    from tunekit.campaign.jobs import Job
    from tunekit.problem.problem import Problem

_Problems = Annotated[
    list[str], Argument(help="TOML problem files, T1 files, or bundled kernels such as transpose.", show_default=False)
]
_Devices = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Part of a name, 'gpu', 'cpu', PLATFORM:DEVICE from 'tunekit devices', or 'all'. May be repeated.",
    ),
]
_Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use the devices of this Dask scheduler's workers.")]
_Patience = Annotated[
    int | None,
    Option(
        metavar="N",
        help="End a search that other sizes guide after N configurations without a gain. 0 never does. "
        "Default: only in a campaign.",
    ),
]


def tune(
    problems: _Problems,
    strategy: options.StrategyName = "",
    size: options.Sizes = None,
    budget: options.Budget = None,
    time_limit: options.TimeLimit = None,
    patience: _Patience = None,
    timeout: options.Timeout = 20.0,
    seed: options.Seed = None,
    table: options.TablePath = None,
    device: _Devices = None,
    scheduler: _Scheduler = None,
    rewrite: Annotated[bool, Option("--rewrite", help="Search rewrites of the kernel's source too.")] = False,
    rewrites: Annotated[
        str, Option("--rewrites", metavar="NAMES", help="Search only these rewrites, such as restrict,unroll.")
    ] = "",
    save_source: Annotated[
        Path | None, Option("--save-source", metavar="FILE", help="Write the winner as OpenCL C, with its ranges.")
    ] = None,
    retune: Annotated[bool, Option("--retune", help="Start over, whatever the table holds for the problem.")] = False,
    as_json: options.Json = False,
) -> None:
    """Tune kernels and store the winners. The default mode is normal. An interrupted search resumes.

    Several problems, a sweep, several values of --size or several devices make a campaign.
    """
    devices = [name.strip().lower() for name in device or [""]]
    one_device = scheduler is None and len(devices) == 1 and devices != ["all"]
    if one_device:
        from tunekit.measure.process import Worker

        Worker.start_early(devices[0])  # It starts while the problem loads.

    from tunekit.campaign.jobs import jobs_of
    from tunekit.problem.problem import rewrite_names
    from tunekit.tables import default_table_path

    given = {"strategy": strategy or None, "budget": budget, "time_limit_s": time_limit, "seed": seed}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings |= {"timeout_s": timeout, "table": str(table or default_table_path()), "retune": retune}
    settings |= {} if patience is None else {"patience": patience or None}
    jobs = jobs_of(problems, size or ())
    if chosen := rewrite_names([name.strip() for name in rewrites.split(",")] if rewrites else rewrite):
        jobs = [replace(job, load=partial(_with_rewrites, job.load, chosen)) for job in jobs]
    if save_source:
        _check_target(save_source, single=one_device and len(jobs) == 1)
    try:
        if one_device and len(jobs) == 1:
            _single(jobs[0], settings | {"device": devices[0]}, as_json, save_source)
        else:
            _campaign(jobs, settings | {"device": device, "scheduler": scheduler}, as_json)
    except KeyboardInterrupt:
        kept = f"; what was measured is in {settings['table']}, and the same command resumes"
        print("tunekit: interrupted" + kept * (settings["table"] != options.IN_MEMORY), file=sys.stderr)
        raise


def _with_rewrites(load: "Callable[[], Problem]", names: frozenset[str]) -> "Problem":
    return replace(load(), rewrite=names)


def _check_target(path: Path, single: bool) -> None:
    """Before any time goes into the search. Above all, the kernel's own file must not be lost."""
    from tunekit.space.export import is_saved_source

    if not single:
        raise InputError("--save-source takes the winner of one problem, at one size and on one device")
    if os.path.lexists(path) and not is_saved_source(path):
        raise InputError(f"{path} exists and was not written by --save-source; remove it or name another file")
    if not os.access(path.absolute().parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")


def _single(job: "Job", settings: dict[str, Any], as_json: bool, save_source: Path | None) -> None:
    from tunekit import api
    from tunekit.cli.display import print_result, progress_bar
    from tunekit.tables.disk import replace_file

    problem = job.load()
    with progress_bar() as progress:
        result = api.tune(problem, progress=progress, **{**job.options, **settings})
    if save_source:
        replace_file(save_source, result.source)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_result(result)
        if save_source:
            print(f"The winner's source is in {save_source}.")
        _say_stored(settings["table"])


def _campaign(jobs: "list[Job]", settings: dict[str, Any], as_json: bool) -> None:
    from tunekit.campaign.api import run_jobs
    from tunekit.cli.display import campaign_progress, print_campaign
    from tunekit.measure.blocking import run_on_loop

    with campaign_progress() as (watch, progress):
        campaign = run_on_loop(partial(run_jobs, jobs, watch=watch, progress=progress, **settings))
    if as_json:
        print(json.dumps(campaign.to_dict()))
    else:
        print_campaign(campaign)
        if campaign.results:
            _say_stored(settings["table"])
    if campaign.failures:
        raise Exit(1)


def _say_stored(table: str) -> None:
    if table != options.IN_MEMORY:
        print(f"Stored in {table}.")
