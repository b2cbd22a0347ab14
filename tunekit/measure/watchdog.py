"""Foresees the launches that would hold a display's GPU for so long that the system resets it."""

import math
import os

from tunekit.opencl.outcomes import Failure
from tunekit.records import DeviceInfo, Status, Trial
from tunekit.space.plan import Plan

VARIABLE = "TUNEKIT_WATCHDOG"
LIMIT_MS = 2000.0
"""Windows resets a GPU after this long, and other systems after a few seconds."""
_FULL_GROUP = 64
"""Smaller groups leave a GPU's lanes idle, in proportion."""
_SKIPPED = "it was skipped"


class Watchdog:
    """Of one search. It predicts from the fastest launch so far with groups of the nearest size that is no smaller."""

    def __init__(self, device: DeviceInfo) -> None:
        self._is_on = {"0": False, "1": True}.get(os.environ.get(VARIABLE, ""), device.may_drive_display)
        self._units, self._limit_ms = device.compute_units, LIMIT_MS
        self._fastest_ms: dict[int, float] = {}
        """By the work-items in a group."""

    def note(self, plan: Plan, time_ms: float) -> None:
        if self._is_on and time_ms > 0:
            items, _ = _groups(plan)
            self._fastest_ms[items] = min(time_ms, self._fastest_ms.get(items, math.inf))
            self._limit_ms = max(self._limit_ms, time_ms)  # The GPU has survived this.

    def objection(self, plan: Plan) -> Failure | None:
        """It has the status of a timeout, which refutes nothing."""
        if not (self._fastest_ms and plan.launches):
            return None
        items, count = _groups(plan)
        if not (known := min((each for each in self._fastest_ms if each >= items), default=0)):
            return None
        # While each group has a compute unit of its own, idle lanes cost nothing.
        predicted_ms = self._fastest_ms[known] * min(known / items, max(count / self._units, 1))
        if predicted_ms <= self._limit_ms:
            return None
        return Failure(
            Status.timeout,
            f"{_SKIPPED}: it would take about {predicted_ms / 1e3:.1f} s, and a GPU that drives a display is reset "
            f"after such a launch; set {VARIABLE}=0 to run it",
        )

    def stamp(self, trial: Trial) -> str:
        """A skipped trial is reused only where it would be skipped again."""
        return VARIABLE if self._is_on and trial.message.startswith(_SKIPPED) else ""


def _groups(plan: Plan) -> tuple[int, float]:
    """Of its largest launch: the work-items in a group, up to a full one, and how many such groups there are."""
    launch = max(plan.launches, key=lambda each: math.prod(each.global_size))
    items = min(math.prod(launch.local_size), _FULL_GROUP) if launch.local_size else _FULL_GROUP
    return items, math.prod(launch.global_size) / items
