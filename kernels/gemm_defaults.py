"""The configuration of an untuned GEMM, which is also the baseline of a search.

The tiled and skinny ones were chosen from timings of 48 shapes on an H100. None needs more than 256 work-items or
32 KiB of local memory. On a device with less, the space takes the nearest configuration that fits.
"""

from tunekit.records import Value

from .gemm_space import PARAMS, SKINNY_ROWS, WIDEST_PANEL
from .operation import ceil_div


def desktop_kinds(m: int, n: int, batch: int) -> tuple[str, ...]:
    """The kinds written for desktop GPUs that can run this shape, the likelier winner first."""
    if m > SKINNY_ROWS:
        return ("tiled",)
    return ("skinny", "tiled") if m <= 16 or batch * m * n <= 1 << 16 else ("tiled", "skinny")


def defaults(kind: str, m: int, n: int, k: int, batch: int, rhs_constant: bool) -> dict[str, Value]:
    """Legal parameters for this kind and shape."""
    if kind == "tiled":
        chosen = _tiled(m, n, k, batch)
    elif kind == "skinny":
        chosen = _skinny(m, n, k, batch)
    else:
        width = 8 if n > 4 else 4
        panel = WIDEST_PANEL if rhs_constant and kind != "native" else width
        chosen = {"M0": min(_power_of_two(m), 4), "N0": width, "K0": 4, "H0": panel // width}
    return {**dict.fromkeys(PARAMS, 1), **chosen, "KIND": kind}


def _tiled(m: int, n: int, k: int, batch: int) -> dict[str, int]:
    """The largest tile of which there are enough to fill a device."""
    outputs = batch * m * n
    if outputs >= 2_000_000 and m > 64:
        return {"M0": 8, "N0": 8, "K0": 16, "TILE_M": 128, "TILE_N": 64}
    if (outputs >= 250_000 or k <= 128) and n > 32:
        return {"M0": 8, "N0": 4, "K0": 16, "TILE_M": 32, "TILE_N": 64, "SLICES": 2}
    if k <= 128:
        return {"M0": 4, "N0": 4, "K0": 16, "TILE_M": 32, "TILE_N": 32}
    split = _split(batch * ceil_div(m, 16) * ceil_div(n, 32), k)
    return {"M0": 8, "N0": 4, "K0": 8, "TILE_M": 16, "TILE_N": 32, "SLICES": 8, "SPLIT": split}


def _skinny(m: int, n: int, k: int, batch: int) -> dict[str, int]:
    rows = min(_power_of_two(m), 4)
    columns = batch * ceil_div(m, rows) * n
    width = 64 if columns >= 8192 and n > 32 else 32 if columns >= 2048 and n > 16 else 16
    split = _split(ceil_div(columns, width), k)
    slices = min(1024 // width, 32 if k < 2048 else 64)
    return {"M0": rows, "N0": 4, "K0": 16 if k >= 1024 else 8, "TILE_N": width, "SLICES": slices, "SPLIT": split}


def _split(groups: int, k: int) -> int:
    """Splitting costs a second launch, which only a few groups with a long sum each repay."""
    return min(_power_of_two(min(128 // groups, k // 4096) or 1), 32)


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
