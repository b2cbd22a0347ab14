"""Describes rows by numbers that a model can learn from. It goes by values alone, never by a parameter's name."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Rows, Space, Value

Floats = NDArray[np.floating[Any]]

# How much each kind of feature is expected to matter: the logarithm of its weight in a squared distance.
_MAGNITUDE = -0.25
_POWER_OF_TWO = -0.5
_CHOICE = -1.2
_ALIGNMENT = -2.0
_PRODUCT = -2.0
# Beyond these counts the expected weights shrink, or else all rows of a wide space would look unrelated.
_USUAL_AXES = 10
_USUAL_PRODUCTS = 28
_MAX_FACTORS = 12


class Features:
    """Maps rows to a matrix. Each column spans about one unit, centred on zero."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._tables: list[Floats] = []
        self._uneven: list[tuple[int, NDArray[np.bool_]]] = []
        weights: list[float] = []
        magnitudes: list[tuple[int, float]] = []
        for index, axis in enumerate(space.axes):
            columns, octaves, uneven = _describe(axis.values)
            if octaves:
                magnitudes.append((len(weights), octaves))
            if uneven.any():
                self._uneven.append((index, uneven))
            table = np.column_stack([column for column, _ in columns]).astype(np.float32)
            self._tables.append(table - table.mean(axis=0))
            weights += [weight - math.log(max(1, len(space.axes) / _USUAL_AXES)) for _, weight in columns]

        # Work per item, group sizes and tile areas are products of two parameters: sums, in logarithms.
        pairs = list(combinations(magnitudes[:_MAX_FACTORS], 2))
        self._products = np.zeros((len(weights), len(pairs)), np.float32)
        for column, ((first, a), (second, b)) in enumerate(pairs):
            self._products[[first, second], column] = a / (a + b), b / (a + b)
        weights += [_PRODUCT - math.log(max(1, len(pairs) / _USUAL_PRODUCTS))] * len(pairs)
        if space.local.shape[1]:
            weights += [_MAGNITUDE, _CHOICE]
        self.log_weights = np.array(weights)
        """Per column: what a model should expect before it has seen any trial."""
        self.is_size = np.isin(np.arange(len(weights)), [column for column, _ in magnitudes])
        """Per column: whether it is the logarithm of a parameter."""

    def __call__(self, rows: Rows) -> Floats:
        space = self._space
        own = np.hstack([table[axis.codes[rows]] for table, axis in zip(self._tables, space.axes, strict=True)])
        parts = [own, own @ self._products]
        if space.local.shape[1]:
            items = space.local[rows].prod(axis=1, dtype=np.int64)
            magnitude = np.where(items, np.log2(items.clip(1)) / 10 - 0.6, 0)
            parts.append(np.column_stack([magnitude, items % space.preferred_multiple > 0]))
        return np.hstack(parts, dtype=np.float32)

    def unevenness(self, rows: Rows) -> Floats:
        """How many of each row's values are not powers of two, on the axes that offer both."""
        count = np.zeros(len(rows), np.float32)
        for index, uneven in self._uneven:
            count += uneven[self._space.axes[index].codes[rows]]
        return count


def _describe(values: tuple[Value, ...]) -> tuple[list[tuple[NDArray[Any], float]], float, NDArray[np.bool_]]:
    """An axis's columns with their weights; the octaves that the first spans, if it is a size; its uneven values."""
    uneven = np.zeros(len(values), bool)
    if len(values) == 2:
        return [(np.arange(2), _CHOICE)], 0, uneven
    if any(isinstance(value, str) for value in values):
        return [(column, _CHOICE) for column in np.eye(len(values))], 0, uneven
    numbers = np.array(values, float)
    if not ((numbers >= 0) & (numbers < 2**53)).all():
        return [(numbers.argsort().argsort() / (len(values) - 1), _MAGNITUDE)], 0, uneven

    # Zero tends to mean "off" or "let the compiler choose", so it gets a column of its own.
    logs = np.log2(np.maximum(numbers, numbers[numbers > 0].min() / 2))
    columns = [(logs / np.ptp(logs), _MAGNITUDE)]
    if not numbers.all():
        columns.append((numbers == 0, _CHOICE))
    if not (numbers % 1).any():
        whole = numbers.astype(np.int64).clip(1)
        factor = whole & -whole
        if (factor < whole).any() and (factor == whole).any():
            uneven = factor < whole
            columns.append((uneven, _POWER_OF_TWO))
        if (factor < whole).any() and np.ptp(factor):
            columns.append((np.log2(factor) / np.ptp(np.log2(factor)), _ALIGNMENT))
    return columns, float(np.ptp(logs)), uneven
