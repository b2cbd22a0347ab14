"""Each kernel against its NumPy reference, over seeded random shapes and configurations."""

import kernel_cases as cases
import pytest

from tunekit.kernels.epilogue import COMPONENTS


@pytest.fixture(scope="module")
def runner(device):
    return cases.Runner(device)


SMALL_TILE = {"M0": 4, "N0": 4, "K0": 4}
GEMMS = [
    ("native", {"K0": 4, "N0": 16}),
    ("native", {"M0": 2, "N0": 4, "dtype": "float16", "epilogue": "bias+relu"}),
    ("reshaped_only_rhs", {"M0": 4, "K0": 4, "rhs_constant": True}),
    ("reshaped", {"M0": 2, "N0": 8, "V0": 4, "dtype": "float16"}),
    ("tiled", {"M0": 8, "N0": 8, "K0": 4, "SLICES": 4, "TILE_M": 32}),
    ("tiled", {**SMALL_TILE, "dtype": "float16", "epilogue": "scale+add"}),
    ("tiled", {"M0": 4, "N0": 4, "K0": 8, "SLICES": 1}),
    ("skinny", {"M0": 2, "K0": 4, "SLICES": 8, "epilogue": "bias+multiply"}),
    ("skinny", {"M0": 8, "K0": 4, "SLICES": 16, "dtype": "float16"}),
]


@pytest.mark.parametrize("seed", range(len(GEMMS)), ids=[kind for kind, _ in GEMMS])
def test_gemm(runner, seed):
    kind, pinned = GEMMS[seed]
    for case in cases.gemm_cases(runner, seed, kind, 140, 12, **pinned):
        runner.check(*case)


@pytest.mark.parametrize("name", cases.WINDOWED)
@pytest.mark.parametrize(("seed", "whole", "dtype"), [(0, True, "float32"), (1, False, "float16")])
def test_windows(runner, name, seed, whole, dtype):
    for case in cases.window_cases(runner, seed, name, whole, dtype, 6):
        runner.check(*case)


@pytest.mark.parametrize(("lanes", "dtype"), [(1, "float32"), (16, "float16")])
def test_gemv(runner, lanes, dtype):
    for case in cases.gemv_cases(runner, 0, lanes, dtype, 12):
        runner.check(*case)


def test_every_component(runner):
    # In this order no activation hides a mistake in those before it: each is followed by a shift into both signs.
    activations = [name for name, component in COMPONENTS.items() if not component.operand]
    chain = "+".join(["scale", "multiply", "bias", *(f"{name}+add" for name in activations)])
    for case in cases.elementwise_cases(0, chain, "float32", 6):
        runner.check(*case)
