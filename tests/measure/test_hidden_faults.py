"""Faults that a larger neighbour, a lucky filler or a second output could hide, and right kernels that look alike."""

import numpy as np
import pytest

from tunekit import Problem, Tolerance, TunekitWarning, tune
from tunekit.opencl.compare import compare

N = 256
X = np.random.default_rng(0).random(N, np.float32) + 1
ZEROS = np.zeros(N, np.float32)


def passes(got, want, lanes=1):
    return compare(got, want, Tolerance(), lanes).fault is None


def variants(parameters, body, args, prelude="", **options):
    source = f"{prelude}\nkernel void k({parameters}) {{ int i = get_global_id(0); {body} }}"
    return tune(Problem(source, "k", args, N, **{"params": {"V": [0, 1]}, "local_size": 16, **options}), "exhaustive")


def is_blind(result):
    return any("checks nothing" in note for note in result.notes)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize(
    ("shape", "part", "factor"),
    [
        ((512, 8), np.s_[:, 7], 1e-9),
        ((16, 256), np.s_[15], 1e-9),
        ((4, 512, 2), np.s_[3], 1e-9),
        ((64, 3, 4), np.s_[:, 1], 1e-9),
        ((400, 3), np.s_[:, 2], 1e-9),
        ((6, 16), np.s_[:, 15], 1e-5),
        ((100, 4), np.s_[7], 1e-5),
        ((4,), np.s_[3], 1e-5),
        ((400,), np.s_[::5], 1e-5),
    ],
)
def test_a_small_part_of_any_shape_cannot_be_dropped(shape, part, factor, lanes):
    want = np.random.default_rng(0).random(shape, np.float32) + 1
    want[part] *= factor
    got = np.nextafter(want, 9)
    assert passes(got, want, lanes)
    got[part] = 0
    assert not passes(got, want, lanes)


def test_few_long_rows_keep_the_scales_of_their_lanes():
    want = np.tile(np.float32([1, 1, 1, 1e-9]), (2, 64))
    assert [passes(want * (want == 1), want, lanes) for lanes in (4, 3)] == [False, True]


def test_small_imaginary_parts_count_unless_they_are_rounding_errors():
    want = (1e4 * X + 0.1j * X).astype(np.complex64)
    assert not passes(want.conj(), want) and not passes(want.real.astype(np.complex64), want)
    signal = X - 1.5
    there_and_back = np.fft.ifft(np.fft.fft(signal.astype(np.complex64)))
    assert passes(signal.astype(np.complex64), there_and_back) and passes(there_and_back.conj(), there_and_back)


@pytest.mark.parametrize("shape", [(3,), (4,), (6, 16), (4, 32, 2)])
def test_a_total_that_cancels_passes_in_another_order(shape):
    for seed in range(30):
        terms = np.random.default_rng(seed).standard_normal((2000, np.prod(shape)), np.float32)
        terms[:, 0] -= terms[:, 0].mean()
        assert passes(terms[::-1].sum(axis=0).reshape(shape), terms.sum(axis=0).reshape(shape))


@pytest.mark.parametrize("expected", [{}, {0: np.ones(N, bool)}], ids=["baseline", "expected"])
def test_a_gap_shows_in_a_mask(expected):
    result = variants("global uchar *m", "if (!V || i) m[i] = 1;", [np.zeros(N, bool)], expected=expected)
    assert [trial.status for trial in result.trials] == ["ok", "wrong"]


@pytest.mark.parametrize(
    ("fields", "dtype", "always"),
    [
        ("float x; short c, d;", [("x", "f4"), ("c", "i2"), ("d", "i2")], ""),
        ("long x; int d, c;", [("x", "i8"), ("d", "i4"), ("c", "i4")], "m[i].x = m[i].d = 1;"),
        ("int x; float c;", [("x", "i4"), ("c", "f4")], "m[i].x = 1;"),
        ("float x; int c;", [("x", "f4"), ("c", "i4")], "m[i].x += 1;"),
        ("float x, c;", np.complex64, "m[i].x = 1;"),
    ],
)
def test_a_gap_shows_in_any_field(fields, dtype, always):
    body, prelude = f"{always} if (V != 1 || i) m[i].c = i & 1;", f"typedef struct {{ {fields} }} T;"
    result = variants("global T *m", body, [np.zeros(N, dtype)], prelude, params={"V": [0, 1, 2]})
    assert {trial.config.params["V"]: trial.status for trial in result.trials} == {0: "ok", 1: "wrong", 2: "ok"}


@pytest.mark.parametrize(
    ("body", "x", "dtype", "blind"),
    [
        ("more[i] += (V + 1) * (x[i] > 5);", X, "float", True),
        ("more[i] += (V + 1) * x[i];", ZEROS, "int", True),
        ("more[i] += (V + 1) * x[i];", X, "float", False),
        ("if (x[i] < -V) atomic_inc(more);", X, "int", False),
        ("if (x[i] < -V) more[i] += 1;", X, "float", False),
        ("x += V;", ZEROS, "float", False),
    ],
)
def test_an_idle_accumulator_checks_nothing_but_a_flag_is_no_obstacle(body, x, dtype, blind):
    parameters = f"global const float *x, global float *y, global {dtype} *more"
    assert is_blind(variants(parameters, f"y[i] = x[i] + 1; {body}", [x, 0 * X, np.zeros(N, f"{dtype}32")])) == blind


@pytest.mark.parametrize(
    ("kind", "body", "out", "blind"),
    [
        ("float2", "y[i] = (float2)(1 + V, NAN);", np.zeros(2 * N, "f4"), True),
        ("float2", "y[i] = (float2)(1 + V, NAN);", np.zeros(N, "f4,f4"), True),
        ("float", "y[2 * i] = 1 + V; y[2 * i + 1] = NAN;", np.zeros((N, 2), "f4"), True),
        ("float", "y[i] = NAN; y[256 + i] = 1 + V;", np.zeros((2, N), "f4"), True),
        ("float", "y[2 * i] = 1 + V; y[2 * i + 1] = i == 128 ? NAN : 0;", np.zeros((N, 2), "f4"), False),
        ("float", "y[2 * i] = 1 + V;", np.full((N, 2), np.nan, "f4"), False),
    ],
)
def test_a_column_of_nans_checks_nothing(kind, body, out, blind):
    assert is_blind(variants(f"global {kind} *y", body, [out])) == blind


@pytest.mark.parametrize(
    "options",
    [
        {"params": {}, "local_size": None},
        {"params": {}, "rewrite": True},
        {"params": {"B": [8, 16]}, "local_size": "B"},
    ],
    ids=["local size", "rewrites", "local size as a parameter"],
)
def test_a_blank_part_bars_only_parameters_of_the_code(options):
    source = """kernel void k(global const float *x, global float2 *y, global float *sums) {
        int i = get_group_id(0) * get_local_size(0) + get_local_id(0); y[i] = (float2)(1, NAN); sums[i] += x[i]; }"""
    problem = Problem(source, "k", [0 * X, np.zeros((N, 2), "f4"), 0 * X], N, **options)
    assert not is_blind(tune(problem, budget=2))


@pytest.mark.parametrize("options", [{"right_at_every_size": True}, {"local_size": "V", "params": {"V": [8, 16]}}])
def test_a_redefinition_is_always_reported(options):
    with pytest.warns(TunekitWarning, match="parameter V has no effect.*the source defines"):
        variants("global int *y", "y[i] = V;", [np.zeros(N, "i4")], "#undef V\n#define V 4", **options)


@pytest.mark.filterwarnings("error")
def test_a_default_value_is_no_redefinition():
    options = {"right_at_every_size": True, "local_size": "V", "params": {"V": [8, 16]}}
    variants("global int *y", "y[i] = 1;", [np.zeros(N, "i4")], "#ifndef V\n#define V 4\n#endif", **options)
