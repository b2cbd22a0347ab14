"""Every legal configuration."""

import numpy as np

from tunekit.plugin import InputError, Ordered, Rows

from .shapes import guessed_slowdowns


class Exhaustive(Ordered):
    """Likely local sizes go first, so that a budget or a time limit cuts off the hopeless ones."""

    thorough = True

    def order(self) -> Rows:
        space = self.search.space
        if not space.complete:
            raise InputError("the legal set is too large to list, so it cannot be exhausted; use bayesian or random")
        if space.searches_local and not space.values:
            return np.argsort(guessed_slowdowns(self.search), kind="stable")
        if not space.searches_local:  # Shuffled, so that the estimate of the time left holds from the start.
            return np.random.default_rng(0).permutation(len(space))
        return np.lexsort(space.codes.T)  # Rows that share a build stay together.
