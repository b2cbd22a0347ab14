"""Decides which of a process's launches are copied for tuning, and keeps the copying within its share of the time.

A launch's `number` counts the call that is about to be made. 0 stands for the state that the first call has left.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pyopencl as cl

from tunekit.errors import TunekitError
from tunekit.problem.problem import Problem
from tunekit.runtime.kernel_call import KernelLaunch
from tunekit.runtime.programs.allowance import Allowance
from tunekit.runtime.programs.minor import MinorLaunches
from tunekit.runtime.programs.recorder import NEVER, KernelRecord, SizeRecord
from tunekit.runtime.programs.settings import RunSettings
from tunekit.runtime.programs.uses import name_of
from tunekit.runtime.request import device_info

if TYPE_CHECKING:
    from tunekit.runtime.programs.keeper import Keeper

SECONDS_PER_CAPTURE = 1.0
"""The least that it takes to load a capture and tune it."""
_SMALL_BYTES = 1 << 20
"""Larger captures are kept only as far as the allowance could tune them."""
_TYPICAL_LAUNCH = 16
"""A capture is taken again at this launch, as the first ones often run on zeros."""
_RUN_CAPTURE_BYTES, _MOST_CAPTURES = 4 << 30, 256
_COPYING_SHARE, _RECOPYING_SHARE = 0.3, 0.05
"""Of the allowance: what may go on copying launches, and up to where they are copied again for better data."""
_CAPTURE_FAULTS = (TunekitError, cl.Error, OSError, MemoryError)


class Capturer:
    def __init__(
        self,
        settings: RunSettings,
        folder: Callable[[], Path],
        allowance: Allowance,
        minor: MinorLaunches,
        contexts: Mapping[cl.Device, cl.Context],
    ) -> None:
        self._settings, self._folder, self._allowance, self._minor = settings, folder, allowance, minor
        self._contexts, self._copying_s = contexts, 0.0
        self._keeper: Keeper | None = None

    def number_kept(self, size: SizeRecord) -> int | None:
        """Which call its capture shows; None if it has none."""
        return self._keeper.launch_kept(size) if self._keeper else None

    def wants(self, record: KernelRecord, size: SizeRecord, number: int) -> bool:
        """Whether this call would give a first capture of the launch, or one with more typical data."""
        kept = self.number_kept(size)
        if self._settings.by_allowance:
            is_spent = self._has_spent(_COPYING_SHARE if kept is None else _RECOPYING_SHARE)
            if is_spent or self._minor.holds(name_of(record, size), size.total_ms):
                return False
        return kept is None or (kept == 0 < number) or (kept < _TYPICAL_LAUNCH <= number)

    def wants_case(self, size: SizeRecord, case: str) -> bool:
        """A case is one set of integer scalars. Only rewrites gain from a winner for each."""
        settings, keeper = self._settings, self._keeper
        if not (settings.by_allowance and settings.rewrite and keeper and keeper.lacks(size, case)):
            return False
        return not self._has_spent(_COPYING_SHARE)

    def capture(
        self, record: KernelRecord, size: SizeRecord, problem: Problem, launch: KernelLaunch, number: int
    ) -> None:
        """Unless there is no room for it beside hotter launches, or nothing of it can be tuned."""
        from tunekit.measure.process import Worker
        from tunekit.runtime.host_copy import copied_bytes
        from tunekit.runtime.programs.keeper import Keeper
        from tunekit.runtime.programs.tunability import tunability

        settings, began, most = self._settings, time.perf_counter(), _MOST_CAPTURES
        if settings.by_allowance and copied_bytes(problem) > _SMALL_BYTES:
            most = min(int(self._allowance.total_s() / SECONDS_PER_CAPTURE) + 1, most)
        self._keeper = keeper = self._keeper or Keeper(settings.capture_bytes or _RUN_CAPTURE_BYTES)
        if (displaced := keeper.displaced(size, problem, most)) is None:
            return
        tunable = tunability(record, self._contexts.get(record.built.device), launch.local_size is not None, settings)
        try:
            if tunable.any or (settings.capture_bytes and settings.wants(record.built.name)):
                keeper.keep(size, problem, launch, tunable, self._folder() / name_of(record, size), number, displaced)
                if settings.by_allowance:
                    Worker.start_early(device_info(record.built.device).selector)
            else:
                size.next_look = NEVER
        except _CAPTURE_FAULTS as error:
            record.obstacle, size.next_look = f"it cannot be captured ({error})", NEVER
        self._copying_s += time.perf_counter() - began

    def capture_case(self, size: SizeRecord, case: str, problem: Problem, launch: KernelLaunch) -> None:
        assert self._keeper
        began = time.perf_counter()
        with suppress(*_CAPTURE_FAULTS):  # The launch's one capture then stands for all its cases.
            self._keeper.keep_case(size, case, problem, launch)
        self._copying_s += time.perf_counter() - began

    def _has_spent(self, share: float) -> bool:
        return self._copying_s > share * self._allowance.total_s()
