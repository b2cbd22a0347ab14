"""The time that a run may spend on tuning. Its processes share it through a file in the run's folder."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tunekit.runtime.programs.settings import RunSettings

_SPENT = "spent"
"""The file to which each process adds the seconds that it has spent."""
_START_S, _FEWEST_LAUNCHES = 0.05, 25
"""No search ends with less: its set-up, and the launches that check and race one candidate."""


def least_search_s(launch_ms: float) -> float:
    return _START_S + _FEWEST_LAUNCHES * launch_ms / 1e3


class Allowance:
    def __init__(self, settings: RunSettings, folder: Callable[[], Path], own_s: Callable[[], float]) -> None:
        """`own_s` gives what this process has spent."""
        self._settings, self._folder, self._own_s, self._told_s = settings, folder, own_s, 0.0

    def total_s(self) -> float:
        return self._settings.allowance_s(time.time() - self._settings.began - self._spent_s())

    def left_s(self) -> float:
        return self.total_s() - self._spent_s()

    def tell_others(self) -> None:
        if (own_s := self._own_s()) > self._told_s:
            with suppress(OSError), (self._folder() / _SPENT).open("a") as file:
                file.write(f"{own_s - self._told_s:.6f}\n")
            self._told_s = own_s

    def _spent_s(self) -> float:
        self.tell_others()
        try:
            return sum(map(float, (self._folder() / _SPENT).read_text().split()))
        except OSError:
            return self._told_s
