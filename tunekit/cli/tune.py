"""`tunekit tune`."""

import json
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tunekit.cli import options

if TYPE_CHECKING:
    from tunekit.campaign.jobs import Job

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
    from tunekit.tables import default_table_path

    given = {"strategy": strategy or None, "budget": budget, "time_limit_s": time_limit, "seed": seed}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings |= {"timeout_s": timeout, "table": str(table or default_table_path()), "retune": retune}
    settings |= {} if patience is None else {"patience": patience or None}
    jobs = jobs_of(problems, size or ())
    try:
        if one_device and len(jobs) == 1:
            _single(jobs[0], settings | {"device": devices[0]}, as_json)
        else:
            _campaign(jobs, settings | {"device": device, "scheduler": scheduler}, as_json)
    except KeyboardInterrupt:
        kept = f"; what was measured is in {settings['table']}, and the same command resumes"
        print("tunekit: interrupted" + kept * (settings["table"] != options.IN_MEMORY), file=sys.stderr)
        raise


def _single(job: "Job", settings: dict[str, Any], as_json: bool) -> None:
    from tunekit import api
    from tunekit.cli.display import print_result, progress_bar

    problem = job.load()
    with progress_bar() as progress:
        result = api.tune(problem, progress=progress, **{**job.options, **settings})
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_result(result)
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
