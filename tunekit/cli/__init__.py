"""The `tunekit` command. It imports nothing until Ctrl-C can be caught."""

import sys
import warnings
from importlib import import_module

_PROGRAM_COMMANDS = ("run", "profile")
"""They read their own options, and start without Typer. Signals and the output are left to the user's program."""
_INTERRUPTED = 130


def main() -> None:
    try:
        _run_command()
    except BaseException as error:
        cause: BaseException | None = None if isinstance(error, SystemExit) else error
        while cause and not isinstance(cause, KeyboardInterrupt):  # An import that it breaks may raise its own error.
            cause = cause.__context__
        if cause is None:
            raise
        sys.exit(_INTERRUPTED)


def _run_command() -> None:
    from tunekit.cli import endings
    from tunekit.errors import TunekitWarning
    from tunekit.kills import orderly_kills

    shown = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *rest: (
        f"tunekit: warning: {message}\n" if issubclass(category, TunekitWarning) else shown(message, category, *rest)
    )
    with endings.explained_faults():
        if (name := "".join(sys.argv[1:2])) in _PROGRAM_COMMANDS:
            import_module(f"tunekit.cli.{name}").main(sys.argv[2:])
            return
        with endings.any_output(), orderly_kills():
            from tunekit.cli.commands import app

            app(prog_name="tunekit")
