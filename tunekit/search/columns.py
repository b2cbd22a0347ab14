"""Looks at configurations as columns of settings: parameters, rewrites and the extents of the local size."""

from collections.abc import Mapping, Sequence

import numpy as np

from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.records import REWRITE, Config, Value

Column = list[Value | None]
"""None stands for the driver's choice of local size."""

_FEWEST_TO_COMPARE = 8


def varying_settings(configs: Sequence[Config]) -> dict[str, Column]:
    """Those with more than one value. An extent that only repeats a parameter is left out."""
    names = dict.fromkeys(name for config in configs for name in config.params)
    off = {name: False for name in names if name.startswith(REWRITE)}
    columns: dict[str, Column] = {name: [c.params.get(name, off.get(name)) for c in configs] for name in names}
    for axis, name in enumerate(LOCAL_NAMES):
        extents: Column = [(*c.local_size, 1, 1)[axis] if c.local_size else None for c in configs]
        if all(extents != columns[param] for param in names):
            columns[name] = extents
    return {name: column for name, column in columns.items() if len(set(column) - {None}) > 1}


def importance(columns: Mapping[str, Column], values: Sequence[float]) -> dict[str, float]:
    """For each setting, from the greatest: the share of the variance of the log values that it explains alone.

    This is epsilon squared, which takes away what a setting with many values would explain by chance.
    """
    count, shares = len(values), {}
    if count < _FEWEST_TO_COMPARE or not (total := float(np.var(logs := np.log(values), ddof=1))) > 1e-12:
        return {}
    for name, column in columns.items():
        codes = {value: code for code, value in enumerate(dict.fromkeys(column))}
        if len(codes) < count:
            groups = np.array([codes[value] for value in column])
            left = logs - (np.bincount(groups, logs) / np.bincount(groups))[groups]
            shares[name] = max(1 - float(left @ left) / (count - len(codes)) / total, 0)
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
