"""Keeps captures of the launches with the most device time, within a size."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from tunekit.formats.captures import save_capture
from tunekit.problem.problem import Problem
from tunekit.runtime.host_copy import copied_bytes, host_copy
from tunekit.runtime.kernel_call import KernelLaunch
from tunekit.runtime.programs.profile import case_folder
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
    tunable: Tunability
    cases: dict[str, int] = field(default_factory=dict)
    """The bytes of each further capture, for one set of its scalars."""

    @property
    def all_bytes(self) -> int:
        return self.nbytes + sum(self.cases.values())


class Keeper:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._kept = most_bytes, dict[SizeRecord, _Kept]()

    def launch_kept(self, size: SizeRecord) -> int | None:
        kept = self._kept.get(size)
        return kept.launch if kept else None

    def displaced(self, size: SizeRecord, problem: Problem, most_count: int) -> list[SizeRecord] | None:
        """The captures that would have to go for this one; None if it has not earned its place."""
        others = sorted((each for each in self._kept if each is not size), key=lambda each: each.total_ms)
        needed, gone = copied_bytes(problem) + sum(self._kept[each].all_bytes for each in others), []
        while needed > self._most_bytes or len(others) >= most_count:
            if not others or _OVERTAKE * others[0].total_ms >= size.total_ms:
                return None
            gone.append(others.pop(0))
            needed -= self._kept[gone[-1]].all_bytes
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
        for kept in map(self._kept.pop, displaced):
            for gone in (kept.folder, *(case_folder(kept.folder, case) for case in kept.cases)):
                shutil.rmtree(gone, ignore_errors=True)
        _save(problem, launch, tunable, folder)
        cases = self._kept[size].cases if size in self._kept else {}
        self._kept[size] = _Kept(folder, copied_bytes(problem), number, tunable, cases)

    def lacks(self, size: SizeRecord, case: str) -> bool:
        """Whether it holds this launch, but not under these scalars."""
        return size in self._kept and case not in self._kept[size].cases

    def keep_case(self, size: SizeRecord, case: str, problem: Problem, launch: KernelLaunch) -> None:
        """It displaces nothing."""
        kept, nbytes = self._kept[size], copied_bytes(problem)
        if nbytes + sum(each.all_bytes for each in self._kept.values()) <= self._most_bytes:
            _save(problem, launch, kept.tunable, case_folder(kept.folder, case))
            kept.cases[case] = nbytes


def _save(problem: Problem, launch: KernelLaunch, tunable: Tunability, folder: Path) -> None:
    copy = host_copy(problem, launch.queue, tunable.arguments)
    if copy.main.searched and not tunable.local_size:
        copy = replace(copy, local_size=copy.first_local_size or "driver", baseline_local_size=None)
    save_capture(copy, folder, names=[argument.name for argument in tunable.arguments])
