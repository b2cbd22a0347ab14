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
) -> None:
    """Write a table's speed-ups, plots and failures as one HTML file."""
    from tunekit.report.page import write_report
    from tunekit.tables import default_table_path

    print(f"Wrote {write_report(file or table or default_table_path(), output, problem=problem, device=device)}.")
