import numpy as np

from tunekit.plugin import Rows, Space, Strategy


class Climb(Strategy):
    """Tries ten rows at random, and then those most like the fastest so far."""

    def default_budget(self, space: Space) -> int:
        return 100

    def ask(self, count: int) -> Rows:
        search = self.search
        free = search.rng.permutation(np.flatnonzero(~search.taken))
        if np.isfinite(search.time_ms).sum() < 10:
            return free[:count]
        best = np.nanargmin(search.time_ms)
        changes = np.sum([axis.codes[free] != axis.codes[best] for axis in search.space.axes], axis=0)
        return free[np.argsort(changes, kind="stable")[:count]]
