"""What can be said about a local size before it is measured."""

import numpy as np
from numpy.typing import NDArray

from tunekit.plugin import Rows, Search, target_of


def guessed_slowdowns(search: Search, rows: Rows | slice = slice(None)) -> NDArray[np.float64]:
    """Per row, roughly the logarithm of how much slower than the best it will be, from what the device says."""
    space, device = search.space, search.device
    local = space.local[rows].clip(min=1).astype(float)
    whole = local * 1024 if space.global_size is None else space.global_size[rows]
    size, width = local.prod(axis=1), local[:, 0]
    groups = np.ceil(whole / local).prod(axis=1)
    lanes = min(space.preferred_multiple, 64)
    guessed = np.log(groups * size / whole.astype(float).prod(axis=1))  # work-items added by padding
    guessed += 0.7 * np.log(np.maximum(device.compute_units / groups, 1))  # idle compute units
    if device.kind == "cpu":  # Work-items are vectorised along x, and each group costs a call.
        guessed += 0.4 * np.log(np.ceil(width / 16) * 16 / width) + 0.2 * np.log(np.maximum(128 / size, 1))
    else:
        full = lanes * (2 if target_of(device).is_mali else 4) if lanes > 1 else 128
        guessed += 0.6 * np.log(np.ceil(size / lanes) * lanes / size)  # idle lanes
        guessed += 0.5 * np.log(np.maximum(full / size, 1)) + 0.06 * np.log(np.maximum(size / (2 * full), 1))
        guessed += 0.25 * np.log(np.maximum(np.minimum(lanes / 2, whole[:, 0]) / width, 1))  # scattered accesses
    guessed[~space.local[rows].any(axis=1)] = 0
    return guessed  # type: ignore[no-any-return]
