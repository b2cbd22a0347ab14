"""A prepared launch keeps its global size, so it must not quietly do a part of a larger job."""

import numpy as np
import pyopencl.array as cla
import pytest

import tunekit
from tunekit.errors import InputError

SOURCE = """
kernel void scale(global float *y, global float *x) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }
kernel void some(global float *y, global float *x, int n) { int i = get_global_id(0); if (i < n) y[i] = 2 * x[i]; }
kernel void pairs(global float *y, global float *x, int n) {
    for (int i = 2 * get_global_id(0); i < 2 * get_global_id(0) + 2; i++) y[i] = 2 * x[i]; }
kernel void halo(global float *y, global float *x, int n) { int i = get_global_id(0) + 1; y[i] = x[i - 1] + x[i + 1]; }
kernel void rows(global float *y, global float *x, int k) {
    int i = get_global_id(0); y[i] = 0; for (int j = 0; j < k; j++) y[i] += x[i * k + j]; }
kernel void strided(global float *y, global float *x, int n) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) y[i] = 2 * x[i]; }
kernel void quads(global float4 *y, global float4 *x) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }
kernel void along(global float *y, global float *x, int k) {
    for (int j = 0; j < k; j++) y[get_global_id(0) * k + j] = 2 * x[get_global_id(0) * k + j]; }
kernel void outer(global float *y, global float *x, global float *w, int m) {
    y[get_global_id(1) * 16 + get_global_id(0)] = x[get_global_id(1)] * w[get_global_id(0)]; }
"""


def ones(queue, *shapes):
    return [cla.to_device(queue, np.ones(shape, np.float32)) for shape in shapes]


def prepared(queue, kernel, args, global_size, **options):
    problem = tunekit.Problem(SOURCE, kernel, args, global_size, **options)
    return tunekit.Tuner(":memory:", tune_new=False).prepare(queue, problem)


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize(
    ("kernel", "extra", "global_size", "options"),
    [
        ("some", 0, 16, {}),
        ("some", 0, 16, {"right_at_every_size": True}),
        ("pairs", 0, "n // 2", {"sizes": {"n": 16}}),
        ("halo", 2, 16, {}),
    ],
)
def test_a_greater_count_with_larger_arrays_is_refused(queue, kernel, extra, global_size, options, bare):
    launch = prepared(queue, kernel, [*ones(queue, 16 + extra, 16 + extra), 16], global_size, **options)
    larger = ones(queue, 32 + extra, 32 + extra)
    with pytest.raises(InputError, match="argument 2 is 32, not 16; prepare another launch"):
        launch(queue, *(array.data if bare else array for array in larger), 32)
    assert (larger[0].get() == 1).all()


def test_larger_arrays_are_refused_unless_passed_as_buffers(queue):
    launch, (y, x) = prepared(queue, "scale", ones(queue, 16, 16), 16), ones(queue, 32, 32)
    with pytest.raises(InputError, match="argument 0 has 128 bytes, not 64"):
        launch(queue, y, x)
    launch(queue, y.data, x.data).wait()
    assert y.get().tolist() == [2] * 16 + [1] * 16


def test_an_output_that_grows_along_one_side_is_refused(queue):
    launch = prepared(queue, "outer", [*ones(queue, (16, 16), 16, 16), 16], (16, 16))
    with pytest.raises(InputError, match="argument 3 is 32"):
        launch(queue, *ones(queue, (32, 16), 32, 16), 32)


def test_a_count_may_say_to_use_the_start_of_larger_arrays(queue):
    launch, (y, x) = prepared(queue, "some", [*ones(queue, 16, 16), 16], 16), ones(queue, 32, 32)
    launch(queue, y, x, 9)
    assert y.get().tolist() == [2] * 9 + [1] * 23


def test_what_each_work_item_loops_over_may_grow(queue):
    launch, (y, x) = prepared(queue, "rows", [*ones(queue, 16, (16, 16)), 16], 16), ones(queue, 16, (16, 40))
    launch(queue, y, x, 40)
    assert (y.get() == 40).all()
    launch, (y, x) = prepared(queue, "strided", [*ones(queue, 16, 16), 16], 4), ones(queue, 32, 32)
    launch(queue, y, x, 32)
    assert (y.get() == 2).all()


def test_a_global_size_that_was_rounded_up_holds_counts_up_to_itself(queue):
    launch, (y, x) = prepared(queue, "some", [*ones(queue, 100, 100), 100], 128), ones(queue, 128, 128)
    launch(queue, y, x, 128)
    assert (y.get() == 2).all()
    with pytest.raises(InputError, match="argument 2 is 129, not 100"):
        launch(queue, *ones(queue, 129, 129), 129)


def test_a_global_size_that_was_divided_does_not_cover_larger_arrays(queue):
    with pytest.raises(InputError, match="argument 0 has 512 bytes, not 256"):
        prepared(queue, "quads", ones(queue, 64, 64), 16)(queue, *ones(queue, 128, 128))


@pytest.mark.parametrize("bare", [False, True])
def test_a_count_may_not_pass_the_global_size_in_memory_that_has_room(queue, bare):
    small, large = [array.data for array in ones(queue, 16, 16)], ones(queue, 64, 64)
    with pytest.raises(InputError, match="argument 2 is 32, not 16"):
        prepared(queue, "some", [*(small if bare else large), 16], 16)(queue, *large, 32)


def test_a_square_matrix_may_not_get_more_rows(queue):
    with pytest.raises(InputError, match="argument 0 has 128 bytes, not 64"):
        prepared(queue, "rows", [*ones(queue, 16, (16, 16)), 16], 16)(queue, *ones(queue, 32, (32, 16)), 16)


@pytest.mark.parametrize(
    ("kernel", "before", "after"), [("strided", (30, 30), (96, 96)), ("along", (96, 3), (1280, 40))]
)
def test_loops_may_grow_where_nothing_equals_the_global_size(queue, kernel, before, after):
    launch = prepared(queue, kernel, [*ones(queue, before[0], before[0]), before[1]], 32)
    y, x = ones(queue, after[0], after[0])
    launch(queue, y, x, after[1])
    assert (y.get() == 2).all()


def test_a_global_size_need_not_exist_for_parameters_that_do_not_use_it(queue):
    steps = [tunekit.Step("scale", [0, 1], 16, when="A == 0"), tunekit.Step("scale", [0, 1], "16 // A", when="A > 0")]
    for kernel, size, rules in ((steps, None, []), ("scale", "16 // A", ["A > 0"])):
        y, x = ones(queue, 16, 16)
        prepared(queue, kernel, [y, x], size, params={"A": [0, 1]}, constraints=rules)(queue, y, x)
        assert (y.get() == 2).all()


def test_a_count_may_be_an_array_without_axes(queue):
    launch = prepared(queue, "some", [*ones(queue, 16, 16), 16], 16)
    with pytest.raises(InputError, match="argument 2 is 32, not 16"):
        launch(queue, *ones(queue, 32, 32), np.array(32, np.int32))
