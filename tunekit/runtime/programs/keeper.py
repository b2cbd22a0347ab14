"""Keeps captures of the launches with the most device time, within a size."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from tunekit.formats.captures import save_capture
from tunekit.problem.problem import Problem
from tunekit.runtime.host_copy import copied_bytes, host_copy
from tunekit.runtime.kernel_call import KernelLaunch
from tunekit.runtime.programs.recorder import SizeRecord
from tunekit.runtime.programs.tunability import Tunability

_OVERTAKE = 1.5
"""A launch displaces captures only if it has this many times their device time, so that near ties cost no copying."""


@dataclass
class _Kept:
    folder: Path
    nbytes: int
    launch: int
    """Which launch of its size it shows; 0 for the state that the first one left."""


class Keeper:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._kept = most_bytes, dict[SizeRecord, _Kept]()

    def launch_kept(self, size: SizeRecord) -> int | None:
        kept = self._kept.get(size)
        return kept.launch if kept else None

    def displaced(self, size: SizeRecord, problem: Problem, most_count: int) -> list[SizeRecord] | None:
        """The captures that would have to go for this one; None if it has not earned its place."""
        others = sorted((each for each in self._kept if each is not size), key=lambda each: each.total_ms)
        needed, gone = copied_bytes(problem) + sum(self._kept[each].nbytes for each in others), []
        while needed > self._most_bytes or len(others) >= most_count:
            if not others or _OVERTAKE * others[0].total_ms >= size.total_ms:
                return None
            gone.append(others.pop(0))
            needed -= self._kept[gone[-1]].nbytes
        return gone

    def keep(
        self,
        size: SizeRecord,
        problem: Problem,
        launch: KernelLaunch,
        tunable: Tunability,
        folder: Path,
        number: int,
        displaced: list[SizeRecord],
    ) -> None:
        """The work that produces the arguments must be complete."""
        for each in displaced:
            shutil.rmtree(self._kept.pop(each).folder, ignore_errors=True)
        copy = host_copy(problem, launch.queue, tunable.arguments)
        if copy.main.searched and not tunable.local_size:
            copy = replace(copy, local_size=copy.first_local_size or "driver", baseline_local_size=None)
        save_capture(copy, folder, names=[argument.name for argument in tunable.arguments])
        self._kept[size] = _Kept(folder, copied_bytes(problem), number)
