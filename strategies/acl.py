"""The candidate lists of Arm Compute Library's tuner, less what the device cannot launch."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Ordered, Rows, Space

Extents = NDArray[np.int64]


class _Acl(Ordered):
    caps = (64, 32, 32)

    @abstractmethod
    def _takes(self, local: Extents, whole: Extents) -> NDArray[np.bool_]:
        """Per row and axis: whether the extent is on Arm's list."""

    def rows(self, space: Space) -> Rows:
        """In Arm's order, x varying fastest. A space with no local sizes to choose among is listed whole."""
        if not space.searches_local:
            return np.arange(len(space))
        local, whole = np.ones((2, len(space), 3), np.int64)
        rank = space.local.shape[1]
        local[:, :rank] = space.local
        whole[:, :rank] = space.local if space.global_size is None else space.global_size
        driver = ~space.local.any(axis=1)
        listed = (local <= np.minimum(whole, self.caps)) & self._takes(local.clip(min=1), whole)
        rows = np.flatnonzero(driver | (listed.all(axis=1) & (local.prod(axis=1) > 1)))
        return rows[np.lexsort([*local[rows].T, *space.codes[rows].T])]

    def default_budget(self, space: Space) -> int:
        return len(np.union1d(self.rows(space), [space.baseline]))

    def order(self) -> Rows:
        return self.rows(self.search.space)


class AclExhaustive(_Acl):
    def _takes(self, local: Extents, whole: Extents) -> NDArray[np.bool_]:
        return np.ones(local.shape, bool)


class AclNormal(_Acl):
    def _takes(self, local: Extents, whole: Extents) -> NDArray[np.bool_]:
        remainder = whole % local
        takes: NDArray[np.bool_] = (local & (local - 1) == 0) | (remainder == 0)
        takes[:, :2] |= (remainder[:, :2] == 1) & (whole[:, 2:] > 16)
        return takes


class AclRapid(_Acl):
    caps = (8, 4, 4)
    quick = True

    def _takes(self, local: Extents, whole: Extents) -> NDArray[np.bool_]:
        return np.asarray((local <= 2) | (local == [8, 0, 0]))
