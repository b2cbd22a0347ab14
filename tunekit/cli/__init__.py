"""The `tunekit` command. Each command's module imports its heavy parts inside the function that needs them."""

import sys
import warnings

import typer

from tunekit.cli import compare, devices, learn, profile, report, run, table, tune
from tunekit.errors import TunekitError, TunekitWarning

app = typer.Typer(
    help="Find the fastest correct way to launch an OpenCL kernel.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command(cls=run.Command)(run.run)
app.command(cls=run.Command)(profile.profile)
app.command()(devices.devices)
app.command()(tune.tune)
app.command()(compare.compare)
app.add_typer(table.app, name="table")
app.command()(learn.learn)
app.command()(report.report)


def main() -> None:
    shown = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *rest: (
        f"tunekit: warning: {message}\n" if issubclass(category, TunekitWarning) else shown(message, category, *rest)
    )
    try:
        app(prog_name="tunekit")
    except TunekitError as error:
        print(f"tunekit: {error}", file=sys.stderr)
        sys.exit(1)
