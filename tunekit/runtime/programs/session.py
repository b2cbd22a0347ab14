"""One run of a program, over all of its processes.

Each process leaves its profile and its captures in one temporary folder. The process that began the run owns that
folder, and ends the run: it adds the profiles up, and tunes or saves the captures. A child that outlives it ends a
run of its own.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tunekit.runtime.programs.farewells import keep_reporting
from tunekit.runtime.programs.minor import MinorLaunches
from tunekit.runtime.programs.profile import Profile, combined, load_profile
from tunekit.runtime.programs.settings import VARIABLE, RunSettings
from tunekit.tidier import if_killed

if TYPE_CHECKING:
    from tunekit.runtime.programs.process import ProcessRun

_PREFIX, _STALE_S = "tunekit-run-", 7 * 86400
_HOOK = Path(__file__).with_name("hook")

_current: "ProgramSession | None" = None


class ProgramSession:
    def __init__(self, settings: RunSettings, owns: bool = True) -> None:
        global _current
        self._outer = _current
        """A block within a run takes over from it until the block ends."""
        self.settings, self._owns, self._began = settings, owns, time.perf_counter()
        self._process: ProcessRun | None = None
        self._environment: dict[str, str | None] = {}
        self._ended, self._lock, self._pid = False, threading.RLock(), os.getpid()
        self._tidying = ExitStack()
        if owns:
            self._make_folder()
        if self._outer and self._outer._process:
            self._outer._process.interception.uninstall()
        _current = self

    def attach(self) -> None:
        """Take in this process's own launches."""
        from tunekit.runtime.programs.process import ProcessRun

        self._process = ProcessRun(self.settings, self._folder)
        self._process.interception.install()
        if not self._owns:
            self._report_until_exit()

    def include_children(self) -> None:
        path = os.pathsep.join([str(_HOOK), *filter(None, [os.environ.get("PYTHONPATH")])])
        for name, value in ((VARIABLE, self.settings.dumps()), ("PYTHONPATH", path)):
            self._environment[name], os.environ[name] = os.environ.get(name), value

    def stop(self) -> Profile:
        """The program has ended. The folder stays until `close`."""
        wall_s, own = time.perf_counter() - self._began, []
        if process := self._process:
            process.interception.uninstall()
            process.recorder.drain()
            own = [process.profile(inspect=self.settings.table is None)]
        self._restore_environment()
        profile = combined([*own, *self._children()])
        profile.wall_ms = max(wall_s * 1e3 - profile.tuning_ms, 0)
        return profile

    def tune(self, profile: Profile) -> None:
        """Spend what is left of the allowance, and note the outcomes in `profile`."""
        settings, folder, began = self.settings, Path(self.settings.folder), time.perf_counter()
        left_s = settings.allowance_s(profile.wall_ms / 1e3) - profile.tuning_ms / 1e3
        due = [(k, use) for k, use in profile.launches if use.matters(profile) and (folder / use.name).is_dir()]
        if settings.by_allowance:
            MinorLaunches(settings.table).note(profile)
        if settings.by_allowance and due and left_s > 0:
            from tunekit.measure.process import Worker

            Worker.start_early(due[0][0].selector)
            from tunekit.runtime.programs.spending import spend
            from tunekit.tables import borrowed

            tuner = self._process and self._process.tuner
            with borrowed(tuner.chooser.table if tuner else settings.tables) as table:
                spend(due, left_s - (time.perf_counter() - began), table, settings)
            profile.tuning_ms += (time.perf_counter() - began) * 1e3

    def close(self) -> None:
        global _current
        _current, self._ended = self._outer, True
        self._restore_environment()
        if self._process:
            self._process.interception.uninstall()
            if self._process.tuner:
                self._process.tuner.close()
        if self._owns:
            shutil.rmtree(self.settings.folder, ignore_errors=True)
            self._tidying.close()
        if self._outer and self._outer._process:
            self._outer._process.interception.install()

    @property
    def folder(self) -> Path:
        return Path(self.settings.folder)

    @property
    def is_child(self) -> bool:
        return self._pid != os.getpid()

    def leave(self) -> None:
        """A child is exiting. It hands over what it has, or else ends a run of its own."""
        with self._lock:
            if self._ended or not self._process:
                return
            self._ended = True
            if self._owns:
                try:
                    with suppress(RuntimeError):  # Python may be too far into its exit to start a thread.
                        self.tune(self.stop())
                finally:
                    self.close()
            elif self._process.recorder.kernels:
                self._process.recorder.drain()
                self._report()

    def _make_folder(self) -> None:
        _remove_stale_folders()
        folder = Path(tempfile.gettempdir(), f"{_PREFIX}{os.getpid()}-{os.urandom(8).hex()}")
        self._tidying.enter_context(if_killed(shutil.rmtree, folder))
        folder.mkdir(mode=0o700)
        self.settings = replace(self.settings, folder=str(folder), began=time.time())

    def _folder(self) -> Path:
        with self._lock:
            if not (self._owns or Path(self.settings.folder).is_dir()):
                self._owns, self._began = True, time.perf_counter()
                self._make_folder()
            return Path(self.settings.folder)

    def _restore_environment(self) -> None:
        while self._environment:
            name, value = self._environment.popitem()
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})

    def _children(self) -> list[Profile]:
        return [load_profile(path) for path in Path(self.settings.folder).glob("*.json")]

    def _report(self) -> None:
        assert self._process
        path, profile = self.folder / f"{self._name}.json", self._process.profile(inspect=self.settings.table is None)
        with suppress(OSError):  # The owner has ended, and taken the folder with it.
            path.with_suffix(".draft").write_text(json.dumps(profile.to_dict()))
            path.with_suffix(".draft").replace(path)

    def _report_until_exit(self) -> None:
        def report() -> None:
            with self._lock:
                if not (self._ended or self._owns) and self._process and self._process.recorder.has_news():
                    self._report()

        assert self._process
        self._name = os.urandom(8).hex()
        # Only a child that launches is touched, as most forks are followed by an exec.
        self._process.on_first_launch = partial(keep_reporting, report, self.leave)

    def _after_fork(self) -> None:
        self._owns, self._lock, self._environment = False, threading.RLock(), {}
        if self._process:
            self._process.restart()
            self._report_until_exit()


def join() -> None:
    """In a child process that has imported pyopencl."""
    if _current is None and (text := os.environ.get(VARIABLE)):
        ProgramSession(RunSettings.loads(text), owns=False).attach()


def _remove_stale_folders() -> None:
    """Those that a kill left, as it took the tidier too. Captures can be large."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*-*"):
        with suppress(OSError, ValueError):
            owner = int(folder.name.removeprefix(_PREFIX).partition("-")[0])
            is_gone = sys.platform == "linux" and not Path(f"/proc/{owner}").exists()
            if is_gone or time.time() - folder.stat().st_mtime > _STALE_S:
                shutil.rmtree(folder)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _current._after_fork() if _current else None)
