"""Chooses the first rows, before there are results to learn from."""

import numpy as np

from tunekit.plugin import Rows

from .features import Floats
from .gaussian import Covariance


class Opening:
    """Ranks a sample of rows by how much of the uncertainty about all of them a measurement would remove.

    That spreads the first rows out, without sending them to the corners of the space.
    """

    def __init__(self, rows: Rows, features: Floats, known: Floats, covariance: Covariance) -> None:
        self.rows = rows
        points, others = covariance.scaled(features), covariance.scaled(known)
        shared = covariance.between(others, points)
        explained = shared.T @ np.linalg.solve(covariance.among(others), shared)
        self._unknown = (covariance.among(points) - explained).astype(np.float32)

    def worth(self) -> Floats:
        """Per row: the logarithm of the deviation that it would remove."""
        removed = np.einsum("ij,ij->i", self._unknown, self._unknown) / self._unknown.diagonal().clip(min=1e-4)
        worth: Floats = np.log(removed + 1e-9) / 2
        return worth

    def take(self, place: int) -> None:
        shared = self._unknown[place].copy()
        self._unknown -= np.outer(shared, shared / max(shared[place], 1e-4))
