"""`tunekit tune`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tunekit.cli import options
from tunekit.errors import InputError, TuningError
from tunekit.files import IN_MEMORY
from tunekit.measure.timeouts import TIMEOUT_S

if TYPE_CHECKING:
    from tunekit.campaign.jobs import Job
    from tunekit.campaign.outcomes import Campaign

_Problems = Annotated[
    list[str],
    Argument(
        help="TOML problem files, T1 files, folders of captures, or bundled kernels such as transpose.",
        show_default=False,
    ),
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
_Rewrite = Annotated[
    bool | None,
    Option(
        "--rewrite/--no-rewrite",
        help="Search rewrites of the kernel's source too. Default: for captures, and where a problem file says so.",
        show_default=False,
    ),
]
_AnyLocalSize = Annotated[
    bool,
    Option("--any-local-size", help="Search the local size of a captured kernel even if it sees its work-groups."),
]
_SaveSource = Annotated[
    Path | None,
    Option(
        "--save-source",
        metavar="PATH",
        help="Write the winner as OpenCL C, with its ranges. For several captures, name a folder.",
    ),
]


def tune(
    problems: _Problems,
    strategy: options.StrategyName = "",
    size: options.Sizes = None,
    objective: options.Objectives = None,
    limit: options.Limits = None,
    cold_cache: options.ColdCache = False,
    budget: options.Budget = None,
    time_limit: options.TimeLimit = None,
    patience: _Patience = None,
    timeout: options.Timeout = TIMEOUT_S,
    rtol: options.Rtol = None,
    atol: options.Atol = None,
    seed: options.Seed = None,
    table: options.TablePath = None,
    device: _Devices = None,
    scheduler: _Scheduler = None,
    rewrite: _Rewrite = None,
    rewrites: Annotated[
        str, Option("--rewrites", metavar="NAMES", help="Search only these rewrites, such as restrict,unroll.")
    ] = "",
    any_local_size: _AnyLocalSize = False,
    save_source: _SaveSource = None,
    retune: Annotated[bool, Option("--retune", help="Start over, whatever the table holds for the problem.")] = False,
    as_json: options.Json = False,
) -> None:
    """Tune kernels and store the winners. The default mode is normal. An interrupted search resumes.

    Several problems, a folder of captures, a sweep, several values of --size or several devices make a campaign.
    """
    devices = [name.strip().lower() for name in device or [""]]
    one_device = scheduler is None and len(devices) == 1 and devices != ["all"]
    if one_device:
        from tunekit.measure.process import Worker

        Worker.start_early(devices[0])  # It starts while the problem loads.

    from tunekit.campaign.jobs import at_home, jobs_of
    from tunekit.cli.saved_sources import source_files
    from tunekit.problem.arguments import Tolerance
    from tunekit.tables import default_table_path

    given = {"strategy": strategy or None, "budget": budget, "time_limit_s": time_limit, "seed": seed}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings |= {"timeout_s": timeout, "table": str(table or default_table_path()), "retune": retune}
    settings |= {"objective": objective, "limits": limit, "cold_cache": cold_cache}
    settings |= {} if patience is None else {"patience": patience or None}
    if rewrites and rewrite is False:
        raise InputError("give --rewrites or --no-rewrite, not both")
    chosen = [name.strip() for name in rewrites.split(",")] if rewrites else rewrite
    jobs = jobs_of(problems, size or (), chosen, any_local_size, Tolerance(rtol, atol))
    files = source_files(save_source, jobs, one_device) if save_source else {}
    try:
        if one_device and len(jobs) == 1:
            home = None if device else at_home(jobs)[0].device
            _single(jobs[0], settings | {"device": home or devices[0]}, as_json, files.get(jobs[0].name))
        else:
            _campaign(jobs, settings | {"device": device, "scheduler": scheduler}, as_json, files)
    except KeyboardInterrupt:
        kept = f"; what was measured is in {settings['table']}, and the same command resumes"
        print("tunekit: interrupted" + kept * (settings["table"] != IN_MEMORY), file=sys.stderr)
        raise


def _single(job: "Job", settings: dict[str, Any], as_json: bool, save_source: Path | None) -> None:
    from tunekit import api
    from tunekit.cli.display import print_result, progress_bar
    from tunekit.tables.disk import replace_file

    problem = job.load()
    try:
        with progress_bar() as progress:
            result = api.tune(problem, progress=progress, **{**job.options, **settings})
    except TuningError as error:
        raise job.advised(error) from None
    if save_source:
        replace_file(save_source, result.source)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_result(result)
        if save_source:
            print(f"The winner's source is in {save_source}.")
        _say_stored(settings["table"])


def _campaign(jobs: "list[Job]", settings: dict[str, Any], as_json: bool, files: dict[str, Path]) -> None:
    from tunekit.campaign.api import run_jobs
    from tunekit.cli.display import campaign_progress, print_campaign
    from tunekit.measure.blocking import run_on_loop
    from tunekit.tables.disk import replace_file

    saved: list[Path] = []

    def watch(so_far: "Campaign") -> None:
        """Each source is written as its search ends, so that an interruption loses none."""
        for outcome in so_far.outcomes[-1:]:
            if outcome.result and outcome.name in files:
                replace_file(files[outcome.name], outcome.result.source)
                saved.append(files[outcome.name])
        show(so_far)

    with campaign_progress() as (show, progress):
        campaign = run_on_loop(partial(run_jobs, jobs, watch=watch, progress=progress, **settings))
    if as_json:
        print(json.dumps(campaign.to_dict()))
    else:
        print_campaign(campaign)
        if saved:
            print(f"The winners' sources are in {saved[0].parent}.")
        if campaign.results:
            _say_stored(settings["table"])
    if campaign.failures:
        raise Exit(1)


def _say_stored(table: str) -> None:
    if table != IN_MEMORY:
        print(f"Stored in {table}.")
