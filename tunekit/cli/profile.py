"""`tunekit profile`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from tunekit.cli import options

_MIB = 1 << 20


def profile(
    program: options.Program,
    module: options.Module = False,
    capture: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save the launches that matter here, as TOML problems.")
    ] = None,
    capture_size: Annotated[int, Option(metavar="MIB", min=1, help="The most that the captures may hold.")] = 1024,
    only: options.Only = None,
    skip: options.Skip = None,
    any_local_size: options.AnyLocalSize = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write the profile as an HTML report too.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run a pyopencl program as it is, and rank its kernels by their time on the device."""
    import json

    from tunekit.runtime.programs.blocks import Report
    from tunekit.runtime.programs.execution import check_program, run_program
    from tunekit.runtime.programs.settings import RunSettings

    check_program(program, module)
    if html:
        from tunekit.report.page import check_report, write_report

        html = check_report(html).absolute()
    chosen = {"only": only or [], "skip": skip or [], "any_local_size": any_local_size or []}
    settings = RunSettings(capture_bytes=capture_size * _MIB if capture else 0, **chosen)  # type: ignore[arg-type]
    if as_json:  # What the program prints goes to the standard error, so that the output is JSON alone.
        output = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)

    def tell(report: Report) -> None:
        if as_json:
            captures = list(map(str, report.captures))
            print(json.dumps(report.profile.to_dict() | {"captures": captures}, indent=2), file=output, flush=True)
        else:
            report.show()
        if html:
            print(f"Wrote {write_report((), html, profile=report.profile)}.", file=sys.stderr)

    run_program(program, module, settings, capture, tell)
