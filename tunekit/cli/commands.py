"""The list of commands. Each one's module imports its heavy parts inside the function that needs them."""

from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import tunekit
from tunekit.cli import compare, devices, learn, profile, report, run, table, tune, verify

app = typer.Typer(
    help="Make OpenCL kernels faster without changing their results.",
    epilog="To speed up a pyopencl program, try 'tunekit run program.py'. To see tunekit at work on a bundled kernel, "
    "try 'tunekit tune transpose'. Every command explains itself with --help.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tunekit {tunekit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Typer takes the options that come before a command from this signature."""


def _handing_over(main: Callable[[Sequence[str]], None]) -> Callable[[typer.Context], None]:
    def command(context: typer.Context) -> None:
        main(context.args)

    return command


_UNPARSED = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}
for name, module, brief in (
    ("run", run, "Run a pyopencl program, and speed up its kernels."),
    ("profile", profile, "Show which of a program's kernels take the time."),
):
    app.command(name, help=module.PURPOSE, short_help=brief, context_settings=_UNPARSED, add_help_option=False)(
        _handing_over(module.main)
    )
app.command()(devices.devices)
app.command()(tune.tune)
app.command()(verify.verify)
app.command(short_help="Compare search strategies on one problem.")(compare.compare)
app.add_typer(table.app, name="table", short_help="Show, merge, export and tidy stored results.")
app.command(short_help="Learn rules for sizes that were never tuned.")(learn.learn)
app.command(short_help="Write stored results as an HTML page.")(report.report)
