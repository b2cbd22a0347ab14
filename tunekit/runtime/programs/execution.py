"""Runs a program as its own command line would: a script or module in this process, any other command as a child."""

import atexit
import builtins
import pkgutil
import runpy
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from tunekit.errors import InputError
from tunekit.runtime.programs.blocks import Report, session_for
from tunekit.runtime.programs.farewells import before_any_exit
from tunekit.runtime.programs.session import ProgramSession
from tunekit.runtime.programs.settings import RunSettings

_LOADED_ON_DEMAND = ("programs.spending", "programs.keeper", "programs.saving", "trials")
_replaced: list[ModuleType] = []
"""The command's own `__main__`, which is still running."""
_SIGNALLED = 128
"""A shell adds this to the number of the signal that ended a command."""


def check_program(program: Sequence[str], module: bool) -> None:
    if not module and Path(program[0]).suffix.lower() in (".toml", ".cl"):
        raise InputError(f"{program[0]} is not a program; to tune a kernel by itself: tunekit tune PROBLEM.toml")
    if not (module or Path(program[0]).exists() or shutil.which(program[0])):
        raise InputError(
            f"there is no script {program[0]}, nor such a command; to run a module, put -m before its name"
        )


def run_program(
    program: Sequence[str], module: bool, settings: RunSettings, capture: Path | None, tell: Callable[[Report], None]
) -> None:
    """`tell` comes last, after the program's own exit handlers. Raises `SystemExit` if the program does, or fails."""
    report = Report()

    def end_at_once(status: int) -> None:
        if not session.is_child:
            stack.__exit__(SystemExit, SystemExit(status), None)
            tell(report)

    atexit.register(lambda: tell(report) if report.text else None)
    with ExitStack() as stack:
        session = stack.enter_context(session_for(settings, report, capture))
        before_any_exit(end_at_once)
        _execute(program, module, session)


def _execute(program: Sequence[str], module: bool, session: ProgramSession) -> None:
    if not module and _is_command(program[0]):
        _run_command(program)
        return
    script = Path(program[0])
    is_package = not module and pkgutil.get_importer(program[0]) is not None  # A folder or a zip file.
    folder = str(Path.cwd() if module else script.absolute() if is_package else script.resolve().parent)
    own = [] if sys.flags.safe_path else [sys.path.pop(0)]
    session.attach()
    _load_ahead_of(folder)
    sys.argv, sys.path[:] = list(program), [folder, *sys.path]
    try:
        _run_python("__main__" if is_package else program[0], module or is_package)
    finally:
        if not session.is_child:
            _wait_for_threads(threading)
            sys.path[:] = [*(each for each in sys.path if each != folder), *own, folder]


def _is_command(name: str) -> bool:
    """A file that can be executed is, unless it is named as Python scripts are."""
    return (
        bool(shutil.which(name))
        and not (name.endswith(".py") and Path(name).exists())
        and ("/" in name or not Path(name).exists())
    )


def _run_command(program: Sequence[str]) -> None:
    import subprocess

    try:
        process = subprocess.Popen(program, close_fds=False)
    except OSError as error:
        raise InputError(f"cannot run {program[0]}: {error.strerror}") from None
    # The terminal sends it Ctrl-C too, and it decides what that means.
    handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: process.terminate()}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    status = process.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    if status:
        sys.exit(status if status > 0 else _SIGNALLED - status)


def _load_ahead_of(folder: str) -> None:
    """If a file beside the script has a library's name, such as `queue.py`, tunekit must not come to import it."""
    local = [each.name for each in pkgutil.iter_modules([folder]) if each.name not in sys.modules]
    if shadowing := [name for name in local if folder not in sys.path and find_spec(name)]:
        for name in _LOADED_ON_DEMAND:
            import_module(f"tunekit.runtime.{name}")
        for name in shadowing:
            sys.modules.pop(name, None)


def _wait_for_threads(module: Any) -> None:
    """As Python's exit would, but without barring the imports and the threads that tuning needs."""
    module._shutdown()
    module._SHUTTING_DOWN = False


def _run_python(name: str, module: bool) -> None:
    """`runpy`'s public calls take the program's `__main__` away before its threads and exit handlers have run."""
    _replaced.append(sys.modules.pop("__main__"))
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    try:
        if module and find_spec(name) is None:
            raise InputError(f"cannot run {name}: No module named {name}")
        sys.modules["__main__"] = main
        if module:
            runpy._run_module_as_main(name, name != "__main__")  # type: ignore[attr-defined]
        else:
            vars(main).update(__file__=(path := str(Path(name).absolute())), __cached__=None)
            exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(main))
    except (Exception, KeyboardInterrupt) as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy", "importlib.util"):
            trace = trace.tb_next
        sys.modules.setdefault("__main__", main)
        if trace is None and isinstance(error, InputError):
            raise
        if trace is None and isinstance(error, ImportError | OSError):
            raise InputError(f"cannot run {name}: {error}") from None
        if isinstance(error, KeyboardInterrupt):
            _end_at_the_launch(trace)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(_SIGNALLED + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1)


def _end_at_the_launch(trace: TracebackType | None) -> None:
    """Where the tuner had got to is of no interest to the program's author."""
    while trace and (inner := trace.tb_next):
        if inner.tb_frame.f_globals.get("__name__", "").startswith("tunekit."):
            trace.tb_next = None
        trace = trace.tb_next
