"""Divides a time limit between the search and what must follow it: the race, and the winner's last checks."""

import math
import time

_RACE_LAUNCHES, _DUEL_LAUNCHES = 40, 2
"""What is kept back: so many launches of the leader, and of the baseline."""
_WALL_PER_LAUNCH = 1.5
"""A launch's wall time over its device time, as its arguments may need restoring."""
_LEAST_RACE_SHARE, _AMPLE_RACE_S, _MOST_RACE_SHARE = 0.05, 1.0, 0.3
"""The race gets at least this share of the limit or this long, whichever is less, and at most this share."""


class TimeLimit:
    """All moments are by `time.perf_counter`."""

    def __init__(self, began: float, seconds: float | None) -> None:
        self._seconds = seconds or math.inf
        self.end = began + self._seconds

    @property
    def left_s(self) -> float:
        return self.end - time.perf_counter()

    def end_of_search(self, leader_ms: float, baseline_ms: float, certify_s: float) -> float:
        """From what one sample of each costs, and `certify_s`, which is what the winner's last checks will take."""
        launches_s = (_RACE_LAUNCHES * leader_ms + _DUEL_LAUNCHES * baseline_ms) / 1e3
        race_s = max(_WALL_PER_LAUNCH * launches_s, min(_LEAST_RACE_SHARE * self._seconds, _AMPLE_RACE_S))
        return self.end - min(race_s, _MOST_RACE_SHARE * self._seconds) - certify_s
