"""`tunekit run`."""

import os
from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tunekit.cli.program_options import chosen_kernels, parse, parser_for
from tunekit.errors import InputError
from tunekit.files import IN_MEMORY, user_path
from tunekit.measure.timeouts import TIMEOUT_HELP, TIMEOUT_S

PURPOSE = "Run a pyopencl program with the winners found so far, and tune the launches that take the most time."
_LEVELS = ("", "rapid", "normal", "exhaustive")
_ARMS_SPELLINGS = {"--enable-tuner=true": "--enable-tuner", "--enable-tuner=false": "--no-enable-tuner"}


def main(words: Sequence[str]) -> None:
    options = parse(_parser(), [_ARMS_SPELLINGS.get(word.lower(), word) for word in words])
    program, (table, *others) = list(words[-len(options.program) :]), options.table or [None]

    from tunekit.runtime.programs.blocks import Report, run_settings
    from tunekit.runtime.programs.execution import check_program, run_program
    from tunekit.tables import ARMS_FILE_VARIABLE, READ_TABLES_VARIABLE

    strategy, enable = _mode(options)
    check_program(program, options.module)
    in_memory = str(table) == IN_MEMORY
    if table and enable is False and not (in_memory or others) and not user_path(table).exists():
        raise InputError(f"there is no table {table}, and tuning is off")
    # Through the environment, so that tuners which the program makes itself use them too.
    if table:
        os.environ["TUNEKIT_TABLE"] = str(table if in_memory else user_path(table).absolute())
    if table and options.is_arms_file:
        os.environ[ARMS_FILE_VARIABLE] = os.environ["TUNEKIT_TABLE"]
    if others:
        os.environ[READ_TABLES_VARIABLE] = os.pathsep.join(str(user_path(path).absolute()) for path in others)
    if options.rules:
        os.environ["TUNEKIT_RULES"] = os.pathsep.join(str(user_path(path).absolute()) for path in options.rules)
    settings = run_settings(
        None,
        strategy=strategy or "normal",
        on_sight=bool(enable) or (options.in_process and enable is None and options.tune_for is None),
        tunes=enable is not False,
        tune_for=options.tune_for,
        rewrite=options.rewrite is not False,
        budget=options.budget,
        time_limit_s=options.time_limit,
        timeout_s=options.timeout,
        in_process=options.in_process,
        objective=options.objective,
        limits=options.limit,
        cold_cache=options.cold_cache,
        **chosen_kernels(options),
    )
    run_program(program, options.module, settings, None, Report.show)


def _mode(options: Namespace) -> tuple[str, bool | None]:
    """The strategy, and whether every launch is tuned on sight or none is."""
    strategy, enable, level = options.mode, options.enable_tuner, options.tuning_level
    if level is not None:
        if (strategy and strategy.lower() != _LEVELS[level]) or enable not in (None, level > 0):
            raise InputError(f"--tuning-level {level} contradicts the mode or --[no-]enable-tuner; give one of them")
        strategy, enable = _LEVELS[level], level > 0
    if options.tune_for is not None and enable is not None:
        raise InputError("--tune-for sets an allowance, which --[no-]enable-tuner and --tuning-level do without")
    return strategy, enable


class _Tables(Action):
    """Arm's library writes its own file under any name, so whoever uses its options expects that."""

    def __call__(self, parser: ArgumentParser, options: Namespace, path: Any, option: str | None = None) -> None:
        if not options.table:
            options.is_arms_file = option != "--table"
        options.table = [*(options.table or ()), path]


def _parser() -> ArgumentParser:
    parser = parser_for("run", PURPOSE)
    add, default_allowance = parser.add_argument, "2, or a quarter of the program's time if that is more"
    add("--tune-for", type=float, metavar="SECONDS", help=f"Time for tuning. Default: {default_allowance}.")
    add("--rewrite", action=BooleanOptionalAction, help="Whether kernels are rewritten too. Default: yes.")
    sought = "Apply, and tune for, the winners of this objective. Default: time. May be repeated."
    add("--objective", action="append", default=[], metavar="FORMULA", help=sought)
    add("--limit", action="append", default=[], metavar="CONDITION", help="What winners must meet. May be repeated.")
    add("--cold-cache", action="store_true", help="Go by times taken with the device's caches emptied.")
    tables = "Where winners are kept. Default: the per-user table. If repeated, the first is written and all are read."
    add("--table", "--tuner-file", "--tuning-path", type=Path, action=_Tables, metavar="FILE", help=tables)
    add("--mode", "--strategy", "--tuner-mode", default="", metavar="NAME", help="The strategy. Default: normal.")
    add("--enable-tuner", action=BooleanOptionalAction, help="As in Arm's library: tune every new launch, or none.")
    levels = "As in Arm NN: 0 uses the table only, 1 rapid, 2 normal, 3 exhaustive."
    add("--tuning-level", type=int, choices=range(len(_LEVELS)), help=levels)
    add("--rules", "--mlgo-file", type=Path, action="append", metavar="FILE", help="Rules for launches left untuned.")
    add("--budget", type=int, metavar="N", help="Measure at most N configurations of each launch.")
    add("--time-limit", type=float, metavar="SECONDS", help="End each launch's search after about this long.")
    add("--timeout", type=float, default=TIMEOUT_S, metavar="SECONDS", help=TIMEOUT_HELP)
    add("--in-process", action="store_true", help="Run trials in the program's process, which a crash then ends.")
    return parser
