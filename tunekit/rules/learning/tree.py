"""Fits a small tree whose splits and leaves are chosen by the time that they lose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError, how_to_install
from tunekit.problem.expressions import Expression
from tunekit.space.space import Floats

SizeColumns = Mapping[str, Floats]
"""A column per named size, with a row per shape."""

_POINTS = 600
_SPREAD = 0.8
"""Wide enough to fill the gaps between shapes, or the limits that fall in those gaps are arbitrary."""
_LEAST_GAIN = 0.001
"""What a split must take off the mean loss."""


@dataclass
class Node:
    """A leaf, until it gets a test: the first child is for `feature <= limit`."""

    choice: int
    feature: str = ""
    limit: float = 0.0
    children: tuple["Node", ...] = ()

    @property
    def leaves(self) -> int:
        return sum(child.leaves for child in self.children) or 1

    def choose(self, sizes: Mapping[str, float]) -> int:
        if not self.children:
            return self.choice
        return self.children[int(Expression(self.feature)(sizes) > self.limit)].choose(sizes)


def features_of(sizes: SizeColumns) -> list[str]:
    """The sizes that vary. While they are few, their products and ratios too, as work and aspect often decide."""
    names = [name for name, column in sizes.items() if np.ptp(column)]
    positive = [name for name in names if sizes[name].min() > 0]
    if len(positive) > 4:
        return names
    products = [" * ".join(each) for count in (2, 3, 4) for each in combinations(positive, count)]
    return [*names, *products, *(f"{a} / {b}" for a, b in combinations(positive, 2))]


def fit(sizes: SizeColumns, features: Sequence[str], lost: Floats, choices: NDArray[np.intp], max_leaves: int) -> Node:
    """`choices` are the columns of `lost` that a leaf may name.

    A tree fitted to a few dozen noisy shapes follows their noise. So a forest is fitted to them first, and the tree
    to what the forest expects of many shapes around them.
    """
    try:
        from sklearn.ensemble import ExtraTreesRegressor
    except ImportError:
        raise InputError(f"learning needs scikit-learn; install {how_to_install('learn')}") from None
    lost = lost[:, choices]
    if not features or len(choices) == 1:
        return Node(int(choices[lost.sum(axis=0).argmin()]))
    rng, count = np.random.default_rng(0), len(lost)
    around, centres = {}, np.resize(rng.permutation(count), _POINTS)
    for name, column in sizes.items():
        moved = column[centres] * np.exp(rng.normal(0, _SPREAD, _POINTS) * bool(np.ptp(column)))
        around[name] = np.concatenate([column, moved])
    values = np.column_stack([Expression(feature)(around) for feature in features])
    scaled = np.where(values.min(axis=0) > 0, np.log(values.clip(min=1e-300)), values)
    forest = ExtraTreesRegressor(50, max_features=0.3, max_leaf_nodes=256, random_state=0).fit(scaled[:count], lost)
    expected = forest.predict(scaled)
    good = np.unique(np.argsort(expected, axis=1)[:, :3])
    return _grow(values, features, expected[:, good], choices[good], max_leaves)


def _grow(values: Floats, features: Sequence[str], lost: Floats, choices: NDArray[np.intp], max_leaves: int) -> Node:
    def leaf(rows: NDArray[np.intp]) -> tuple[Node, NDArray[np.intp], tuple[float, int, float]]:
        return Node(int(choices[lost[rows].sum(axis=0).argmin()])), rows, _best_split(values[rows], lost[rows])

    leaves = [leaf(np.arange(len(lost)))]
    root = leaves[0][0]
    while len(leaves) < max_leaves:
        leaves.sort(key=lambda each: each[2])
        node, rows, (gain, column, limit) = leaves.pop()
        if gain < _LEAST_GAIN * len(lost):
            break
        below = values[rows, column] <= limit
        leaves += [leaf(rows[below]), leaf(rows[~below])]
        node.feature, node.limit, node.children = features[column], limit, (leaves[-2][0], leaves[-1][0])
    return root


def _best_split(values: Floats, lost: Floats) -> tuple[float, int, float]:
    """The loss that it saves, its column and its limit."""
    best, whole = (0.0, 0, 0.0), lost.sum(axis=0)
    for column, feature in enumerate(values.T):
        order = np.argsort(feature)
        ordered, below = feature[order], lost[order].cumsum(axis=0)[:-1]
        gains = (whole.min() - below.min(axis=1) - (whole - below).min(axis=1)) * (np.diff(ordered) > 0)
        if len(gains) and gains[at := gains.argmax()] > best[0]:
            best = float(gains[at]), column, _plainest(ordered[at], ordered[at + 1])
    return best


def _plainest(low: float, high: float) -> float:
    """The number with the fewest digits that parts the two."""
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((number for number in rounded if low <= number < high), float(low))
