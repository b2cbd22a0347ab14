"""`tunekit report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    file: Annotated[Path | None, Argument(help="The table. Default: the per-user table.", show_default=False)] = None,
    table: Annotated[Path | None, Option(hidden=True)] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")] = Path("report.html"),
    problem: Annotated[str, Option(metavar="NAME", help="Only this kernel, Arm key, or id (or its start).")] = "",
    device: Annotated[str, Option(metavar="NAME", help="Only devices whose names hold this.")] = "",
    profile: Annotated[
        Path | None, Option(metavar="FILE", help="Add a section for this output of 'tunekit profile --json'.")
    ] = None,
) -> None:
    """Write a table's speed-ups, plots and failures as one HTML file."""
    from tunekit.report.page import write_report
    from tunekit.runtime.programs.profile import load_profile
    from tunekit.tables import default_table_path

    source, section = file or table or default_table_path(), load_profile(profile) if profile else None
    print(f"Wrote {write_report(source, output, problem=problem, device=device, profile=section)}.")
