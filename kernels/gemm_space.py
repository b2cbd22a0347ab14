"""GEMM's kinds, their parameters, and the combinations that are legal and distinct."""

from tunekit.records import Value

ARM_KINDS = ("native", "reshaped_only_rhs", "reshaped")
KINDS = (*ARM_KINDS, "tiled", "skinny")
SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32)

PARAMS: dict[str, tuple[Value, ...]] = {
    "KIND": KINDS,
    "M0": (1, 2, 4, 8, 16),
    "N0": (4, 8, 16),
    "K0": (4, 8, 16, 32),
    "V0": (1, 2, 4),
    "H0": (1, 2, 4, 8, 16),
    "TILE_M": (1, 16, 32, 64, 128, 256),
    "TILE_N": (1, 16, 32, 64, 128, 256),
    "SLICES": (1, 2, 4, 8, 16, 32, 64),
    "SPLIT": SPLITS,
}
"""A parameter that a kind ignores is 1."""

WIDEST_PANEL = 64
"""The most columns in a panel of a packed right-hand side. A constant one is packed at this width."""
TALLEST_PANEL = 32
MAX_PARTIAL_SUMS = 1 << 23
SKINNY_ROWS = 64

IS_ARM = f"KIND in {ARM_KINDS}"
PACKS_RHS = "KIND in ('reshaped_only_rhs', 'reshaped')"
GROUP = "max(TILE_M // M0, 1) * max(TILE_N // N0, 1) * SLICES"
"""Work-items per group in the tiled and skinny kinds."""
TILES = "ceil_div(m, max(TILE_M, M0)) * ceil_div(n, TILE_N)"
_DEPTH = "K0 * SLICES"
_SLICE_QUADS = f"({GROUP} * min(M0, 4) if SLICES > 1 else 1)"
_BUFFER_QUADS = f"({_DEPTH} * (TILE_M + TILE_N) // 4 + {_DEPTH} // 4 * max(32 // ({_DEPTH}), 1))"
LOCAL_BYTES = {"tiled": f"16 * max(2 * {_BUFFER_QUADS}, {_SLICE_QUADS})", "skinny": f"16 * {_SLICE_QUADS}"}
"""The size of `room` in each kind's kernel."""

_RULES = {
    IS_ARM: [
        "TILE_M == 1 and TILE_N == 1 and SLICES == 1 and SPLIT == 1",
        "M0 <= 8 and K0 <= 16",
        "M0 < 2 * m",
        "local_x <= 64 and local_y <= 32 and local_z <= 2 and local_x * local_y * local_z <= 256",
    ],
    "KIND != 'reshaped'": ["V0 == 1"],
    f"not {PACKS_RHS}": ["H0 == 1"],
    PACKS_RHS: [f"N0 * H0 == {WIDEST_PANEL} or (N0 * H0 < {WIDEST_PANEL} and not rhs_constant)"],
    "KIND == 'tiled'": [
        "M0 >= 4 and M0 * N0 <= 128 and N0 <= 2 * M0 and M0 <= 2 * N0",
        "TILE_M >= 2 * M0 and TILE_M >= 16 and TILE_N >= 32",
        f"64 <= {GROUP} <= (256 if M0 * N0 > 64 else 512)",
        f"8 <= {_DEPTH} <= 64 and K0 * M0 * N0 <= 2048",
        # The next tile waits in registers, and both buffers must fit in 48 KiB.
        f"{_DEPTH} * (TILE_M + TILE_N) <= min(32 * {GROUP}, 6000)",
        "TILE_M < 2 * max(m, 32) and TILE_N < 2 * max(n, 64)",
    ],
    "KIND == 'skinny'": [
        f"m <= {SKINNY_ROWS} and M0 < 2 * m and m <= 16 * M0",
        "N0 == 4 and TILE_M == 1 and 16 <= TILE_N <= 128",
        f"128 <= {GROUP} <= 512",
        "K0 <= 16 and M0 * K0 <= 128",
    ],
    "SPLIT > 1": [
        f"k >= 2 * SPLIT * {_DEPTH}",
        f"SPLIT * batch * {TILES} <= 2048",
        f"SPLIT * batch * m * round_up(n, 4) <= {MAX_PARTIAL_SUMS}",
    ],
}
# One constraint per clause lets the space be filtered as soon as that clause's own parameters are set.
CONSTRAINTS = [f"not ({case}) or ({rule})" for case, rules in _RULES.items() for rule in rules]
