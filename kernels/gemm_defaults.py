"""The configuration of an untuned GEMM, which is also the baseline of a search."""

from tunekit.kernels.gemm_space import PARAMS, WIDEST_PANEL

from tunekit.records import Value

_ENOUGH_GROUPS = 200


def defaults(kind: str, m: int, n: int, k: int, batch: int, rhs_constant: bool) -> dict[str, Value]:
    """Legal parameters for this kind and shape. They need at most 256 work-items and 32 KiB of local memory."""
    rows = 1 << (m - 1).bit_length()
    if kind == "tiled":
        chosen = {"M0": 4, "N0": 4, "K0": 16, "TILE_M": 32, "TILE_N": 64}
    elif kind == "skinny":
        chosen = {"M0": min(rows, 8), "N0": 4, "K0": 8, "TILE_N": 32, "SLICES": 32}
    else:
        width = 16 if n >= 16 else 4
        chosen = {"M0": min(rows, 4), "N0": width, "K0": 4}
        if kind != "native" and rhs_constant:
            chosen["H0"] = WIDEST_PANEL // width
    return {**dict.fromkeys(PARAMS, 1), **chosen, "KIND": kind}
