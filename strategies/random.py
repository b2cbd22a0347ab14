"""Configurations at random."""

from tunekit.plugin import Ordered, Rows, Space


class Random(Ordered):
    def default_budget(self, space: Space) -> int:
        return 200

    def order(self) -> Rows:
        return self.search.rng.permutation(len(self.search.space))
