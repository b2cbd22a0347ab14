"""`tunekit profile`."""

import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tunekit.cli.program_options import chosen_kernels, parse, parser_for
from tunekit.errors import InputError

PURPOSE = "Run a pyopencl program as it is, and rank its kernels by their time on the device."
_MIB = 1 << 20


def main(words: Sequence[str]) -> None:
    options = parse(_parser(), words)

    from tunekit.runtime.programs.blocks import Report
    from tunekit.runtime.programs.execution import check_program, run_program
    from tunekit.runtime.programs.settings import RunSettings

    check_program(options.program, options.module)
    if options.capture_size < 1:
        raise InputError(f"--capture-size must be at least 1, not {options.capture_size}")
    if html := options.html:
        from tunekit.report.page import check_report, write_report

        html = check_report(html).absolute()
    if options.json:  # What the program prints goes to the standard error, so that the output is JSON alone.
        output = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)

    def tell(report: Report) -> None:
        if options.json:
            captures = list(map(str, report.captures))
            print(json.dumps(report.profile.to_dict() | {"captures": captures}, indent=2), file=output, flush=True)
        else:
            report.show()
        if html:
            print(f"Wrote {write_report((), html, profile=report.profile)}.", file=sys.stderr)

    chosen: Any = chosen_kernels(options)
    settings = RunSettings(capture_bytes=options.capture_size * _MIB if options.capture else 0, **chosen)
    run_program(options.program, options.module, settings, options.capture, tell)


def _parser() -> ArgumentParser:
    from tunekit.runtime.programs.settings import CAPTURE_BYTES  # It loads pyopencl, which other commands do without.

    parser = parser_for("profile", PURPOSE)
    add = parser.add_argument
    add("--capture", type=Path, metavar="FOLDER", help="Save the launches that matter here, as TOML problems.")
    most = "The most that they may hold. Default: %(default)s."
    add("--capture-size", type=int, default=CAPTURE_BYTES // _MIB, metavar="MIB", help=most)
    add("--html", type=Path, metavar="FILE", help="Write the profile as an HTML report too.")
    add("--json", action="store_true", help="Print JSON for scripts.")
    return parser
