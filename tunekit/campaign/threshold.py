"""Holds a winner's slowdown against the threshold of `verify`."""

from dataclasses import dataclass

from tunekit.records import Trial, Winner
from tunekit.search.slowdown import Slowdown, slowdown_of

_CLEARLY_BELOW, _CLEARLY_ABOVE = 0.5, 1.5
"""Powers of the threshold. Between them, more samples are taken."""


@dataclass(frozen=True)
class SlowdownRule:
    """Its fields are the options of `verify` with these names."""

    threshold: float
    absolute: bool = False
    update: bool = False

    def has_slowed(self, winner: Winner, best: Trial, baseline: Trial) -> bool | None:
        """None asks for more samples. So does a time that has grown with the baseline's, as the load may yet pass."""
        slowdown = slowdown_of(winner, best, baseline, self.threshold)
        factor, margin = self._relative(winner, slowdown), self.threshold**_CLEARLY_BELOW
        if factor > self.threshold**_CLEARLY_ABOVE and slowdown.is_told_from_none:
            return True
        # A gain is as little expected as a loss, and mostly means that the stored passes' load has not been met yet.
        is_surprising = factor > margin or (factor < 1 / margin and bool(winner.baseline) and not self.update)
        is_longer = self.absolute and not self.update and slowdown.longer > self.threshold
        return None if is_longer or is_surprising else False

    def weighed(self, winner: Winner, slowdown: Slowdown, by_score: bool) -> tuple[float, str]:
        """The factor that must not exceed the threshold, and what to tell the user about it."""
        factor, longer, threshold = self._relative(winner, slowdown), slowdown.longer, self.threshold
        gain, loss = (
            ("gain", "it is {:.2f} times as bad") if by_score else ("speed-up", "it takes {:.2f} times as long")
        )
        if self.update:
            return factor, f"{loss.format(factor)} as its baseline" if factor > threshold else "updated"
        limit, slowed = f"the threshold is {threshold:g} times", f"{loss.format(longer)} as when it was tuned"
        if factor > threshold and not slowdown.is_told_from_none:
            if not (self.absolute and longer > threshold):
                return 1.0, "its stored samples are too few and noisy to rule a slowdown out; --update stores more"
        elif factor > threshold:
            before = slowdown.speedup * factor
            return factor, f"its {gain} has fallen from {before:.2f}× to {slowdown.speedup:.2f}×, and {limit}"
        if self.absolute and longer > threshold:
            return longer, f"{slowed}, and {limit}"
        excuse = "but its baseline has slowed too, as on a busy machine; --absolute fails on that"
        return factor, f"{slowed}, {excuse}" * (longer > threshold)

    def _relative(self, winner: Winner, slowdown: Slowdown) -> float:
        if not self.update:
            return slowdown.factor
        return 1 / slowdown.speedup if not winner.baseline or winner.baseline.meets_limits else 1.0
