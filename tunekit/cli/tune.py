"""`tunekit tune`."""

import json
import sys
from typing import Annotated, Any

from typer import Argument

from tunekit.cli import options


def tune(
    problem: Annotated[str, Argument(help="A TOML problem file, a T1 file, or a bundled kernel such as transpose.")],
    strategy: options.StrategyName = "",
    size: options.Sizes = None,
    budget: options.Budget = None,
    time_limit: options.TimeLimit = None,
    timeout: options.Timeout = 20.0,
    seed: options.Seed = None,
    table: options.TablePath = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> None:
    """Tune a kernel and store the winner. The default mode is normal. An interrupted search resumes."""
    from tunekit.measure.process import Worker

    Worker.acquire(device or "", "bench").release()  # It starts while the problem loads.

    from tunekit import api
    from tunekit.cli.display import print_result, progress_bar
    from tunekit.formats.problems import file_options, load_problem, parse_sizes
    from tunekit.tables import default_table_path

    given: dict[str, Any] = {"strategy": strategy or None, "budget": budget, "time_limit_s": time_limit, "seed": seed}
    settings = file_options(problem) | {name: value for name, value in given.items() if value is not None}
    loaded, table = load_problem(problem, parse_sizes(size, problem)), table or default_table_path()
    try:
        with progress_bar() as progress:
            result = api.tune(loaded, device=device, timeout_s=timeout, table=table, progress=progress, **settings)
    except KeyboardInterrupt:
        print(f"tunekit: interrupted; what was measured is in {table}, and the same command resumes", file=sys.stderr)
        raise
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_result(result)
        print(f"Stored in {table}.")
