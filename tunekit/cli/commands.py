"""The list of commands. Each one's module imports its heavy parts inside the function that needs them."""

from collections.abc import Callable, Sequence

import typer

from tunekit.cli import compare, devices, learn, profile, report, run, table, tune, verify

app = typer.Typer(
    help="Find the fastest correct way to launch an OpenCL kernel.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _handing_over(main: Callable[[Sequence[str]], None]) -> Callable[[typer.Context], None]:
    def command(context: typer.Context) -> None:
        main(context.args)

    return command


_UNPARSED = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}
for name, module in (("run", run), ("profile", profile)):
    app.command(name, help=module.PURPOSE, context_settings=_UNPARSED, add_help_option=False)(
        _handing_over(module.main)
    )
app.command()(devices.devices)
app.command()(tune.tune)
app.command()(verify.verify)
app.command()(compare.compare)
app.add_typer(table.app, name="table")
app.command()(learn.learn)
app.command()(report.report)
