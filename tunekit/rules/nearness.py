"""Moves a rule's configuration to the nearest one that exists."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tunekit.records import Value

FAR = 1e3
"""The gap between unlike words, such as two kinds of kernel. No change of numbers comes near it."""
LOCAL_REACH = 2.1
"""The furthest that a local size is moved. Beyond that, the driver chooses."""


def gaps(values: Sequence[Value], wanted: Value) -> NDArray[np.float64]:
    """How far each value is from `wanted`, in doublings. Of two that are equally far, the smaller is nearer."""
    if isinstance(wanted, str) or any(isinstance(value, str) for value in values):
        return np.array([FAR * (value != wanted) for value in values])
    steps = _scale(np.array(values, float)) - _scale(np.array(float(wanted)))
    # A value far beyond all that exist, as for "the largest", must not drag the other parameters along.
    return np.minimum(np.abs(steps), 8 + np.abs(steps) / 100) + 1e-3 * (steps > 0)  # type: ignore[no-any-return]


def _scale(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sign(numbers) * np.where(np.abs(numbers) < 1, np.abs(numbers), 1 + np.log2(np.abs(numbers).clip(min=1)))
