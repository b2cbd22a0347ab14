"""The references, against definitions written out in full, and the checks on sizes."""

import subprocess
import sys

import numpy as np
import pytest

from tunekit import TunekitError
from tunekit.kernels import gemm, gemv, pooling
from tunekit.kernels.col2im import Col2im
from tunekit.kernels.depthwise import Depthwise
from tunekit.kernels.depthwise_im2col import DepthwiseIm2col
from tunekit.kernels.im2col import Im2col
from tunekit.kernels.pooling import Pooling
from tunekit.kernels.window import Window
from tunekit.registry import load

WINDOW = Window(height=5, width=6, channels=2, batch=2, kernel_height=3, kernel_width=2, stride=2, padding=1)
IMAGES = np.random.default_rng(0).normal(size=WINDOW.images).astype(np.float32)


def patches():
    """(image, y, x, tap y, tap x, channel), with NaN for padding."""
    found = np.full((2, 3, 4, 3, 2, 2), np.nan, np.float32)
    for image, y, x, i, j in np.ndindex(found.shape[:-1]):
        if 0 <= 2 * y + i - 1 < 5 and 0 <= 2 * x + j - 1 < 6:
            found[image, y, x, i, j] = IMAGES[image, 2 * y + i - 1, 2 * x + j - 1]
    return found


def test_im2col_references():
    flat = np.nan_to_num(patches()).reshape(24, 6, 2)
    np.testing.assert_array_equal(Im2col(WINDOW).reference(IMAGES), flat.reshape(24, 12))
    np.testing.assert_array_equal(DepthwiseIm2col(WINDOW).reference(IMAGES), flat.transpose(2, 0, 1))


def test_col2im_reference_is_the_adjoint():
    columns = np.random.default_rng(1).normal(size=WINDOW.matrix).astype(np.float32)
    forward = np.vdot(Im2col(WINDOW).reference(IMAGES), columns)
    assert np.vdot(IMAGES, Col2im(WINDOW).reference(columns)) == pytest.approx(forward, rel=1e-5)


def test_sliding_references():
    weights = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    for got, wanted in [
        (Depthwise(WINDOW).reference(IMAGES, weights), np.nansum(patches() * weights, axis=(3, 4))),
        (Pooling(WINDOW, "max").reference(IMAGES), np.nanmax(patches(), axis=(3, 4))),
        (Pooling(WINDOW, "average").reference(IMAGES), np.nanmean(patches(), axis=(3, 4))),
    ]:
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["gemm", "gemv", "im2col", "col2im", "depthwise_im2col", "depthwise", "pooling", "elementwise"]
)
def test_each_has_a_name_and_default_sizes(name):
    problem = load("kernels", name)()
    assert problem.operation == name
    assert problem.expected[0].shape == problem.args[0].shape
    assert problem.metrics and problem.right_at_every_size


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gemm.problem(0, 4, 4), "at least 1"),
        (lambda: gemm.problem(4, 4, 4.5), "whole numbers"),
        (lambda: gemm.problem(dtype="float64"), "float32 or float16"),
        (lambda: gemm.problem(2**16, 2**16, 1), "exceeds"),
        (lambda: gemm.problem(*np.int32([2**16, 2**16, 1])), "exceeds"),
        (lambda: gemm.problem(batch=0), "at least 1"),
        (lambda: gemm.problem(kind="tield"), "did you mean 'tiled'"),
        (lambda: gemm.problem(m=500, kind="skinny"), "500 rows"),
        (lambda: gemm.problem(epilogue="bias+rleu"), "did you mean 'relu'"),
        (lambda: gemv.problem(2**16, 2**15), "exceeds"),
        (lambda: pooling.problem(mode="mean"), "'max' or 'average'"),
        (lambda: pooling.problem(padding=3), "no pixel"),
        (lambda: pooling.problem(height=1, padding=0), "larger than the padded image"),
        (lambda: pooling.problem(stride=0), "at least 1"),
    ],
)
def test_bad_sizes_are_refused(make, message):
    with pytest.raises(TunekitError, match=message):
        make()


def test_config_ids_are_stable_across_processes_and_distinct():
    variants = [
        {},
        {"epilogue": "bias+relu"},
        {"epilogue": "relu+bias"},
        {"epilogue": "bias+relu6"},
        {"epilogue": "bias+relu", "dtype": "float16"},
        {"epilogue": "bias+relu", "batch": 2},
        {"epilogue": "bias+relu", "rhs_constant": True},
    ]
    ids = [gemm.problem(2, 3, 4, **variant).config_id for variant in variants]
    assert len({*ids, gemm.problem(2, 3, 5).config_id}) == len(ids) + 1
    script = "from tunekit.kernels import gemm; print(gemm.problem(2, 3, 4, epilogue='bias+relu').config_id)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ids[1]
    assert ids[1] == "gemm--bias--relu--float32_2x4_4x3"
