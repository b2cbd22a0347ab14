"""`tunekit run`."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from tunekit.cli import options
from tunekit.errors import InputError

if TYPE_CHECKING:
    from tunekit.runtime import Answer

_LEVELS = ("", "rapid", "normal", "exhaustive")
_SHOWN_SIZES = 8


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
    program: Annotated[list[str], Argument(metavar="SCRIPT [ARGS]...", help="A Python script and its arguments.")],
    module: Annotated[bool, Option("-m", help="Run a module, as 'python -m' does.")] = False,
    strategy: options.StrategyName = "",
    table: Annotated[
        Path | None,
        Option("--table", "--tuner-file", "--tuning-path", metavar="FILE", help="Default: the per-user table."),
    ] = None,
    enable: Annotated[
        bool | None,
        Option("--enable-tuner/--no-enable-tuner", help="Whether to tune launches that the table lacks. Default: yes."),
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
    """Run a pyopencl program, tuning the launches that leave the local size open. The default mode is normal."""
    import atexit

    from tunekit.runtime import Tuner
    from tunekit.runtime.intercept import Interception
    from tunekit.tables import default_table_path

    if level is not None:
        if (strategy and strategy.lower() != _LEVELS[level]) or enable not in (None, level > 0):
            raise InputError(f"--tuning-level {level} contradicts the mode or --[no-]enable-tuner; give one of them")
        strategy, enable = _LEVELS[level], level > 0
    if not module and not Path(program[0]).exists():
        raise InputError(f"there is no script {program[0]}; to run a module, put -m before its name")
    in_memory = str(table) == options.IN_MEMORY
    if table and enable is False and not in_memory and not table.expanduser().exists():
        raise InputError(f"there is no table {table}, and tuning is off")
    # Through the environment, so that tuners which the program makes itself use them too.
    if table:
        os.environ["TUNEKIT_TABLE"] = str(table if in_memory else table.expanduser().absolute())
    if rules:
        os.environ["TUNEKIT_RULES"] = os.pathsep.join(str(path.expanduser().absolute()) for path in rules)
    path = str(default_table_path())
    limits: dict[str, Any] = {"budget": budget, "time_limit_s": time_limit, "timeout_s": timeout}
    tuner = Tuner(path, strategy or "normal", enable is not False, in_process=in_process, **limits)
    interception = Interception(tuner)
    interception.install()

    def finish() -> None:
        tuner.close()
        _summarise(tuner.answers, interception.explicit, path)

    atexit.register(finish)  # After the program's threads and its own exit handlers.
    try:
        _execute(program, module)
    except InputError:
        atexit.unregister(finish)
        raise


def _execute(program: Sequence[str], module: bool) -> None:
    import runpy

    sys.argv = list(program)
    sys.path[0] = str(Path.cwd() if module else Path(program[0]).resolve().parent)
    try:
        if module:
            runpy.run_module(program[0], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program[0], run_name="__main__")
    except (Exception, KeyboardInterrupt) as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        if trace is None and isinstance(error, ImportError | OSError):
            raise InputError(f"cannot run {program[0]}: {error}") from None
        if isinstance(error, KeyboardInterrupt):
            _end_at_the_launch(trace)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(130 if isinstance(error, KeyboardInterrupt) else 1)


def _end_at_the_launch(trace: TracebackType | None) -> None:
    """Where the tuner had got to is of no interest to the program's author."""
    while trace and (inner := trace.tb_next):
        if inner.tb_frame.f_globals.get("__name__", "").startswith("tunekit."):
            trace.tb_next = None
        trace = trace.tb_next


def _summarise(answers: Sequence["Answer"], explicit: Collection[str], table: str) -> None:
    from collections import Counter
    from contextlib import redirect_stdout, suppress

    from tunekit.cli.display import print_rows
    from tunekit.runtime.answers import Origin, shown

    rows, sizes = [], Counter[str]()
    for answer in sorted(answers, key=lambda answer: (answer.kernel, not answer.measured)):
        sizes[answer.kernel] += 1
        before, after, local = answer.before_ms, answer.after_ms, answer.config.local_size
        times = (f"{before:.4g}", f"{after:.4g}", f"{before / after:.2f}×") if before and after else ("", "", "")
        spent = f"{answer.spent_s:.3f}" if answer.spent_s else ""
        origin = answer.origin if answer.origin is Origin.stored else f"{answer.origin}: {answer.why}"
        if sizes[answer.kernel] <= _SHOWN_SIZES:
            rows.append(
                (answer.kernel, shown(answer.global_size), shown(local or ()) or "driver", *times, spent, origin)
            )
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    with redirect_stdout(sys.stderr):
        if rows:
            print_rows(("Kernel", "Global", "Local", "Before ms", "After ms", "Speed-up", "Tuning s", "From"), rows)
        for kernel, count in sizes.items():
            if count > _SHOWN_SIZES:
                print(f"{kernel} ran at {count - _SHOWN_SIZES:,} more sizes.")
        if explicit:
            print(f"Launched with their own local size, and left alone: {', '.join(sorted(explicit))}.")
        if tuned := sum(answer.origin is Origin.tuned for answer in answers):
            spent_s = sum(answer.spent_s for answer in answers)
            print(
                f"tunekit: tuned {tuned} of {len(answers)} distinct launches in {spent_s:.2f} s; the table is {table}"
            )
        elif answers:
            found = sum(answer.measured for answer in answers)
            print(f"tunekit: tuned nothing; {found} of {len(answers)} distinct launches were in {table}")
        else:
            print("tunekit: tuned nothing, as this process completed no launch that left its local size to the driver")
