"""The library's answers go unchecked at run time, so a winner must never be lent to a shape that it cannot run."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import Config, Status, Trial
from tunekit.devices import describe
from tunekit.kernels.gemm import Gemm
from tunekit.kernels.gemm_defaults import defaults
from tunekit.kernels.library import Constant, Library
from tunekit.kernels.selection import Selector
from tunekit.problem.keys import subject_of
from tunekit.records import Winner

RNG = np.random.default_rng(0)


class Always(Selector):
    def __init__(self, kind):
        self.kind = kind

    def select(self, gemm, device):
        return self.kind


@pytest.mark.parametrize(
    ("kind", "changes", "suited", "unsuited"),
    [
        # A constant is packed in the widest panels, which these narrow ones would misread.
        ("reshaped_only_rhs", {"H0": 2}, (5, 70, 9, False), (5, 70, 9, True)),
        # So large a result gets no room for partial sums.
        ("tiled", {"SPLIT": 4}, (5, 7, 131, False), (1500, 1500, 128, False)),
    ],
)
def test_a_winner_is_lent_only_where_it_is_right(device, kind, changes, suited, unsuited):
    params, table = defaults(kind, 8, 8, 8, 1, False) | changes, tunekit.open_table(None)
    subject = subject_of(Gemm(8, 8, 256, kinds=(kind,)).sample(), describe(device), (64, 4, 1))
    table.store(subject, winner=Winner(Trial(Config(params), Status.ok, (1.0,))))
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    for (m, n, k, constant), lent in ((suited, True), (unsuited, False)):
        library = Library(tunekit.Tuner(table, tune_new=False), Always(kind))
        a, b = RNG.random((m, k), np.float32), RNG.random((k, n), np.float32)
        rhs = cla.to_device(queue, b)
        got = library.gemm(cla.to_device(queue, a), Constant(rhs) if constant else rhs).get()
        np.testing.assert_allclose(got, a @ b, rtol=1e-4)
        [answer] = library.answers.values()
        assert (answer.config.params == params) == lent
