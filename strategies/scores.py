"""Turns times into what the model learns, and its predictions into expected gains."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from .features import Floats


def speeds_of(times: Floats) -> Floats:
    """Each as a share of the fastest. A failure is a little slower than the slowest."""
    speeds = times.min() / times
    floored: Floats = np.maximum(speeds, 0.9 * speeds[speeds > 0].min())
    return floored


def scores_of(times: Floats) -> Floats:
    """Higher is faster, with unit variance; NaN while pending.

    Speed says how much better a row is, and rank keeps the leaders apart once they are all close.
    """
    scores, measured = np.full(len(times), np.nan), ~np.isnan(times)
    speeds = speeds_of(times[measured])
    ordered = np.sort(speeds)
    ranks = (ordered.searchsorted(speeds) + ordered.searchsorted(speeds, "right")) / 2
    scores[measured] = _standard(_standard(ranks) + _standard(speeds))
    return scores


def _standard(values: Floats) -> Floats:
    centred: Floats = values - values.mean()
    return centred / (math.sqrt(centred @ centred / len(values)) + 1e-9)


def log_expected_gain(lead: Floats, deviation: Floats) -> Floats:
    """The logarithm of E[max(0, X)] for normal X with mean `lead`, interpolated from a table."""
    table, z = _gain_table(), lead / deviation
    place = (z.clip(-20, 19.99) + 20) * 10
    below = place.astype(np.intp)
    inside = table[below] + (place - below) * (table[below + 1] - table[below])
    gains: Floats = np.log(deviation) + inside + np.minimum(z + 20, 0) + np.log(np.maximum(z / 20, 1))
    return gains


@cache
def _gain_table() -> Floats:
    grid = np.linspace(-20, 20, 401)
    return np.log([z * math.erfc(-z / math.sqrt(2)) / 2 + NormalDist().pdf(z) for z in grid])
