"""`tunekit compare`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tunekit.cli import options
from tunekit.errors import InputError
from tunekit.files import user_path
from tunekit.measure.timeouts import TIMEOUT_S

if TYPE_CHECKING:
    from tunekit.comparison import Comparison


def compare(
    source: Annotated[
        str,
        Argument(help="A problem to tune live, as for 'tune'; or a Kernel Tuner, KTT or T4 file or table to replay."),
    ],
    strategy: Annotated[
        list[str] | None,
        Option("--strategy", "--mode", metavar="NAME", help="Repeat it, or use commas. Default: bayesian,random."),
    ] = None,
    budget: Annotated[int, Option(metavar="N", help="Distinct configurations per search.")] = 100,
    seeds: Annotated[int, Option(metavar="N", help="Searches per strategy.")] = 5,
    objective: options.Objectives = None,
    limit: options.Limits = None,
    cold_cache: options.ColdCache = False,
    size: options.Sizes = None,
    device: options.Device = None,
    timeout: options.Timeout = TIMEOUT_S,
    rtol: options.Rtol = None,
    atol: options.Atol = None,
    select: Annotated[str, Option("--problem", metavar="TEXT", help="Which of a table's problems to replay.")] = "",
    pending: Annotated[int, Option(metavar="N", help="In a replay, keep N configurations under way at once.")] = 1,
    plot: Annotated[Path, Option(metavar="FILE", help="Where to save the plot.")] = Path("compare.png"),
    no_plot: Annotated[bool, Option("--no-plot", help="Save no plot.")] = False,
    as_json: options.Json = False,
) -> None:
    """Compare strategies on one problem, live or replayed, over several seeds."""
    from tunekit import comparison
    from tunekit.formats.problems import load_problem, parse_sizes, with_tolerance
    from tunekit.measure.replay import Recording
    from tunekit.problem.arguments import Tolerance
    from tunekit.problem.objective import Goal
    from tunekit.report.comparison_plot import check_plot, save_plot

    if not no_plot:
        check_plot(plot)
    names = [name.strip() for text in strategy or ["bayesian,random"] for name in text.split(",") if name.strip()]

    def watch(name: str, seed: int) -> None:
        if sys.stderr.isatty():
            print(f"{name}, seed {seed + 1} of {seeds}", file=sys.stderr)

    common: dict[str, Any] = {"budget": budget, "seeds": seeds, "watch": watch}
    common |= {"objective": objective or None, "limits": limit or None} | ({"cold_cache": True} if cold_cache else {})
    if _is_recording(user_path(source)):
        if size:
            raise InputError(f"{source} is a recording, so --size cannot change it")
        if rtol is not None or atol is not None:
            raise InputError(f"--rtol and --atol apply to problems that are tuned live, and {source} is a recording")
        recording = Recording.load(source, select, device, Goal.of(objective, limit, cold_cache))
        compared = comparison.compare(recording, names, pending=pending, **common)
    else:
        if select or pending != 1:
            raise InputError(f"--problem and --pending apply to recordings, and {source} is tuned live")
        problem = with_tolerance(load_problem(source, parse_sizes(size, source)), Tolerance(rtol, atol))
        compared = comparison.compare(problem, names, device=device, timeout_s=timeout, **common)
    if as_json:
        print(json.dumps(compared.to_dict()))
    else:
        _print(compared, seeds)
    if not no_plot:
        save_plot(compared, plot)
        print(f"Saved the plot as {plot}.", file=sys.stderr if as_json else sys.stdout)


def _is_recording(path: Path) -> bool:
    from tunekit.formats.recorded import read_bytes

    if path.suffix.lower() == ".json":  # T1 problems share the suffix.
        return b'"ConfigurationSpace"' not in read_bytes(path)
    return path.suffix.lower() not in ("", ".toml", ".t1", ".cl")


def _print(compared: "Comparison", seeds: int) -> None:
    from tunekit.cli.display import print_rows

    best = compared.wording.amount(compared.best)
    print(f"{compared.title}; the best {'recorded' if compared.replayed else 'seen'} is {best}.")
    print(f"{compared.quality_label}: mean ± standard deviation over {seeds} seed{'s' * (seeds > 1)}.")
    strategies = compared.to_dict()["strategies"]
    for against in ("measurements", "seconds"):
        summaries = {name: strategy[against] for name, strategy in strategies.items()}
        points = [cell["after"] for cell in next(iter(summaries.values()))]
        header = [f"{point:.0f}" if point >= 100 else f"{point:.3g}" for point in points]
        rows = [[name, *(f"{c['mean']:.3f} ± {c['std']:.3f}" for c in cells)] for name, cells in summaries.items()]
        print()
        print_rows([f"After {against}", *header], rows)
    if compared.replayed:
        print("Seconds are the recorded costs, one after another, plus the time spent choosing.")
