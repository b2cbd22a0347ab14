"""`tunekit run`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from tunekit.cli import options
from tunekit.errors import InputError

_LEVELS = ("", "rapid", "normal", "exhaustive")


class Command(TyperCommand):
    """Options after the program's name are its own, and `--enable-tuner` may have a value, as Arm's does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        valued = {name for p in self.params if not getattr(p, "is_flag", True) for name in p.opts}
        spelled = {"--enable-tuner=true": "--enable-tuner", "--enable-tuner=false": "--no-enable-tuner"}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] != "--":
            args[at] = spelled.get(args[at].lower(), args[at])
            at += 1 + (args[at] in valued)
        ctx.allow_interspersed_args = False
        return super().parse_args(ctx, args)


def run(
    program: options.Program,
    module: options.Module = False,
    tune_for: Annotated[
        float | None,
        Option(
            metavar="SECONDS", help="Time for tuning. Default: 2, or a quarter of the program's time if that is more."
        ),
    ] = None,
    only: options.Only = None,
    skip: options.Skip = None,
    any_local_size: options.AnyLocalSize = None,
    rewrite: Annotated[bool, Option(help="Whether kernels are rewritten, or only their local sizes chosen.")] = True,
    strategy: options.StrategyName = "",
    table: Annotated[
        Path | None,
        Option("--table", "--tuner-file", "--tuning-path", metavar="FILE", help="Default: the per-user table."),
    ] = None,
    enable: Annotated[
        bool | None,
        Option("--enable-tuner/--no-enable-tuner", help="Arm's: tune every launch on first sight, or none."),
    ] = None,
    level: Annotated[
        int | None,
        Option(
            "--tuning-level", min=0, max=3, help="Arm NN's: 0 uses the table only, 1 rapid, 2 normal, 3 exhaustive."
        ),
    ] = None,
    rules: Annotated[
        list[Path] | None, Option("--rules", "--mlgo-file", metavar="FILE", help="Rules for launches left untuned.")
    ] = None,
    budget: options.Budget = None,
    time_limit: options.TimeLimit = None,
    timeout: options.Timeout = 20.0,
    in_process: Annotated[
        bool, Option("--in-process", help="Run trials in the program's process, which a crashing candidate then ends.")
    ] = False,
) -> None:
    """Run a pyopencl program under the table's winners, and tune the launches that take the most time."""
    from tunekit.runtime.programs.blocks import Report, run_settings
    from tunekit.runtime.programs.execution import check_program, run_program

    if level is not None:
        if (strategy and strategy.lower() != _LEVELS[level]) or enable not in (None, level > 0):
            raise InputError(f"--tuning-level {level} contradicts the mode or --[no-]enable-tuner; give one of them")
        strategy, enable = _LEVELS[level], level > 0
    if tune_for is not None and enable is not None:
        raise InputError("--tune-for sets an allowance, which --[no-]enable-tuner and --tuning-level do without")
    check_program(program, module)
    in_memory = str(table) == options.IN_MEMORY
    if table and enable is False and not in_memory and not table.expanduser().exists():
        raise InputError(f"there is no table {table}, and tuning is off")
    # Through the environment, so that tuners which the program makes itself use them too.
    if table:
        os.environ["TUNEKIT_TABLE"] = str(table if in_memory else table.expanduser().absolute())
    if rules:
        os.environ["TUNEKIT_RULES"] = os.pathsep.join(str(path.expanduser().absolute()) for path in rules)
    settings = run_settings(
        None,
        strategy=strategy or "normal",
        on_sight=bool(enable) or (in_process and enable is None and tune_for is None),
        tunes=enable is not False,
        tune_for=tune_for,
        rewrite=rewrite,
        only=only or [],
        skip=skip or [],
        any_local_size=any_local_size or [],
        budget=budget,
        time_limit_s=time_limit,
        timeout_s=timeout,
        in_process=in_process,
    )
    run_program(program, module, settings, None, Report.show)
