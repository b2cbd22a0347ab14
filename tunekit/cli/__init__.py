"""The `tunekit` command."""

import sys
import warnings
from typing import Any

from tunekit.cli import profile, run
from tunekit.errors import TunekitError, TunekitWarning

_PROGRAM_COMMANDS: dict[str, Any] = {"run": run, "profile": profile}
"""They read their own options, and start without Typer."""


def main() -> None:
    shown = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *rest: (
        f"tunekit: warning: {message}\n" if issubclass(category, TunekitWarning) else shown(message, category, *rest)
    )
    try:
        if command := _PROGRAM_COMMANDS.get("".join(sys.argv[1:2])):
            command.main(sys.argv[2:])
        else:
            from tunekit.cli.commands import app

            app(prog_name="tunekit")
    except TunekitError as error:
        print(f"tunekit: {error}", file=sys.stderr)
        sys.exit(1)


def __getattr__(name: str) -> Any:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tunekit.cli.commands import app

    return app
