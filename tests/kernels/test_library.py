import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import TunekitError
from tunekit.devices import describe
from tunekit.kernels import gemm
from tunekit.kernels.library import Constant, Library
from tunekit.kernels.selection import ArmSelector, MeasuredSelector
from tunekit.runtime import Tuner

RNG = np.random.default_rng(0)
A, B, BIAS = (RNG.normal(size=shape).astype(np.float32) for shape in [(3, 8, 8), (8, 8), (8,)])


def same(got, wanted):
    np.testing.assert_allclose(got.get(), wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.fixture(scope="module")
def put(device):
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    yield lambda values: cla.to_device(queue, values)


@pytest.fixture(scope="module")
def library():
    with Tuner(":memory:", tune_new=False) as tuner:
        yield Library(tuner)


def test_gemm_broadcasts_and_batches(library, put):
    same(library.gemm(put(A), put(B)), A @ B)
    same(library.gemm(put(A), put(A)), A @ A)


def test_offsets_and_aliases(library, put):
    a, b = put(A), put(B)
    same(library.gemm(a[1], b), A[1] @ B)
    library.gemm(a[0], a[1], out=a[2])
    same(a, np.stack([A[0], A[1], A[0] @ A[1]]))
    assert library.gemm(b, b, out=b) is b
    same(b, B @ B)


def test_an_output_that_overlaps_through_a_sub_buffer(library, put):
    values = RNG.normal(size=(8, 64)).astype(np.float32)
    a = put(values)
    out = cla.Array(a.queue, a.shape, a.dtype, data=a.data.get_sub_region(0, a.nbytes))
    same(library.gemm(put(B), a, out=out), B @ values)


def test_a_launch_waits_for_the_events_of_its_arrays(library, put):
    a, b = put(np.zeros_like(B)), put(B)
    library.gemm(a, b).finish()
    gate, other = cl.UserEvent(a.context), cl.CommandQueue(a.context)
    a.add_event(cl.enqueue_copy(other, a.data, b.data, wait_for=[gate]))
    other.flush()
    out = library.gemm(a, b)
    a.queue.flush()
    gate.set_status(cl.command_execution_status.COMPLETE)
    same(out, B @ B)


def test_a_constant_is_packed_once_and_never_stale(put):
    library, b = Library(Tuner(":memory:", tune_new=False), ArmSelector("Mali-G78")), put(B)
    weights = Constant(b)
    b.set(B + 1)
    same(library.gemm(put(A), weights), A @ B)
    same(library.gemm(put(A), Constant(b)), A @ (B + 1))
    [answer] = library.answers.values()
    assert answer.config.params["KIND"] == "reshaped_only_rhs"


def test_a_fused_kernel_is_tuned_once_and_found_again(put, tmp_path):
    origins = []
    for epilogue, wanted in [("bias+relu", np.maximum(A @ B + BIAS, 0))] * 2 + [("relu+bias", None)]:
        with Tuner(tmp_path / "table.db", "random", tune_new=wanted is not None, budget=1) as tuner:
            library = Library(tuner)
            got = library.gemm(put(A), put(B), put(BIAS), epilogue=epilogue)
            same(got, np.maximum(A @ B, 0) + BIAS if wanted is None else wanted)
            origins += [answer.origin for answer in library.answers.values()]
    assert origins == ["tuned", "stored", "driver"]


def test_a_measured_choice_is_a_hit_at_run_time(put, device):
    table, shape = tunekit.open_table(None), gemm.Gemm(8, 8, 8, kinds=("native", "reshaped_only_rhs"))
    kind = MeasuredSelector(table, budget=1).select(shape, describe(device))
    [entry] = table.entries()
    assert {trial.config.params["KIND"] for trial in table.trials(entry.subject)} == set(shape.kinds)
    assert entry.winner.best.config.params["KIND"] == kind

    class Chosen(MeasuredSelector):
        def select(self, gemm, device):
            return kind

    library = Library(Tuner(table, tune_new=False), Chosen())
    same(library.gemm(put(B), put(B)), B @ B)
    assert [answer.origin for answer in library.answers.values()] == ["stored"]


def test_the_window_kernels_agree_with_each_other(library, put):
    images = RNG.normal(size=(2, 5, 4, 4)).astype(np.float32)
    x, weights = put(images), np.full((2, 2, 4), 0.25, np.float32)
    mean = library.pooling(x, "average", 2, stride=2).get()
    same(library.depthwise(x, put(weights), stride=2), mean)
    by_gemv = library.gemv(library.depthwise_im2col(x, 2, stride=2), put(weights.reshape(4, 4)))
    same(by_gemv, mean.reshape(-1, 4).T)
    images[:, 4] = 0  # No window covers the last row.
    same(library.col2im(library.im2col(x, (2, 2), stride=2), x.shape, 2, stride=2), images)


def test_clamps_keep_nan(library, put):
    x = np.array([np.nan, -np.inf, -1, 3, 7, np.inf], np.float32)
    same(library.elementwise(put(x), epilogue="relu6"), np.clip(x, 0, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda lib, put: lib.gemm(A, put(B)), "to_device"),
        (lambda lib, put: lib.gemm(put(B), put(B).T), "not C-contiguous"),
        (lambda lib, put: lib.gemm(put(B), put(B.astype(np.float16))), "one native dtype"),
        (lambda lib, put: lib.gemm(put(B.astype(np.int32)), put(B.astype(np.int32))), "float32 or float16"),
        (lambda lib, put: lib.gemm(put(B), put(A)), "cannot multiply"),
        (lambda lib, put: lib.gemm(put(B[:0]), put(B)), "at least 1"),
        (lambda lib, put: lib.gemm(put(B).with_queue(None), put(B)), "no queue"),
        (lambda lib, put: lib.gemm(put(B), put(B), out=put(A)), "out must have the shape"),
        (lambda lib, put: lib.gemm(put(B), put(B), epilogue="bias"), "operands of shapes"),
        (lambda lib, put: lib.gemm(put(B), put(B), put(B), epilogue="bias"), "operands of shapes"),
        (lambda lib, put: lib.gemv(put(A), put(BIAS)), "cannot multiply"),
        (lambda lib, put: lib.im2col(put(A), 2), "batch, height, width, channels"),
        (lambda lib, put: lib.im2col(put(A[None]), [2, 2]), "tuples"),
        (lambda lib, put: lib.im2col(put(A[None]), (2, 2, 2)), "height, width"),
        (lambda lib, put: lib.col2im(put(B), (1, 4, 4, 2), 2), "need columns"),
        (lambda lib, put: lib.depthwise(put(A[None]), put(B)), "weights"),
        (lambda lib, put: Constant(put(BIAS)), "right-hand side"),
    ],
)
def test_bad_calls_are_refused(library, put, call, message):
    with pytest.raises(TunekitError, match=message):
        call(library, put)
