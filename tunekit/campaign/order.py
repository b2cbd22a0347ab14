"""The order in which a campaign takes its shapes."""

import math
import numbers
from collections.abc import Mapping, Sequence

import numpy as np

from tunekit.campaign.jobs import Job


def running_order(jobs: Sequence[Job]) -> list[int]:
    """Positions in `jobs`, one kernel after another, as each one's shapes share builds."""
    families: dict[str, list[int]] = {}
    for position, job in enumerate(jobs):
        families.setdefault(job.source, []).append(position)
    return [family[i] for family in families.values() for i in _spread([jobs[each].sizes for each in family])]


def _spread(shapes: Sequence[Mapping[str, object]]) -> list[int]:
    """The most central first, as it is searched in full. Then always the one furthest from all before it.

    Later shapes then lie between tuned ones. Replayed on GEMM, this found faster kernels than nearest-first did.
    """
    names = dict.fromkeys(name for shape in shapes for name in shape)
    points = np.array([_coordinates([shape.get(name) for shape in shapes]) for name in names]).reshape(-1, len(shapes))
    order = [int(np.abs(points - points.mean(axis=1, keepdims=True)).sum(axis=0).round(9).argmin())]
    gaps = np.full(len(shapes), np.inf)
    while len(order) < len(shapes):
        gaps = np.minimum(gaps, np.abs(points - points[:, order[-1:]]).sum(axis=0))
        gaps[order[-1]] = -1
        order.append(int(gaps.argmax()))
    return order


def _coordinates(values: Sequence[object]) -> list[float]:
    """In doublings for sizes. Other values, such as types, are simply numbered."""
    sizes = [float(value) for value in values if isinstance(value, numbers.Real) and 0 < float(value) < math.inf]
    if len(sizes) == len(values):
        return [math.log2(size) for size in sizes]
    codes: dict[str, int] = {}
    return [codes.setdefault(repr(value), len(codes)) for value in values]
