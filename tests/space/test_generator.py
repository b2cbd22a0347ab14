import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunekit import Config, Local, Problem, TunekitError
from tunekit.records import DeviceInfo
from tunekit.space.generator import Generator
from tunekit.space.legality import KernelLimits

DEVICE = DeviceInfo(
    "device", max_work_group_size=64, max_work_item_sizes=(64, 16, 4), local_mem_bytes=1024, non_uniform=True
)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def space_of(global_size=(64,), args=(), limits=None, device=DEVICE, **options):
    return Generator(Problem("kernel void k() {}", "k", args, global_size, **options), device).space(limits)


def configs(space):
    return [space.config(row) for row in range(len(space))]


def sizes(space):
    return {config.local_size for config in configs(space)}


@seeded
@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=3), st.integers(1, 64), st.sampled_from(["", "ragged", "padded"])
)
def test_local_sizes_are_exactly_the_legal_ones(whole, kernel_limit, mode):
    options = {"build_options": "-cl-std=CL2.0" * (mode == "ragged"), "bounds_checked": mode == "padded"}
    space = space_of(whole, limits=KernelLimits(kernel_limit), **options)
    tops = [2 ** math.ceil(math.log2(n)) if mode == "padded" else n for n in whole]
    every = itertools.product(*(range(1, min(top, most) + 1) for top, most in zip(tops, (64, 16, 4), strict=False)))
    legal = [s for s in every if math.prod(s) <= kernel_limit and (mode or not any(np.mod(whole, s)))]
    assert sizes(space) == {None, *legal} and len(space) == len(legal) + 1
    assert space.config(space.baseline) == Config()
    assert space.find(configs(space)).tolist() == list(range(len(space)))


RULES = ["A * B <= 12", "A % C == 0", "B != 2 or C > 1", "1 < A + B + C < 11", "not (A > B and B > C)", "A / B != 2"]


@seeded
@given(
    st.fixed_dictionaries({n: st.lists(st.integers(1, 6), min_size=1, unique=True) for n in "ABC"}),
    st.sets(st.sampled_from(RULES)),
)
def test_parameters_are_exactly_those_that_python_allows(params, rules):
    rows = [dict(zip("ABC", row, strict=True)) for row in itertools.product(*(params[name] for name in "ABC"))]
    legal = [Config(row) for row in rows if all(eval(rule, {}, row) for rule in rules)]
    options = {"params": {name: params[name] for name in "ABC"}, "constraints": sorted(rules), "local_size": "driver"}
    if not legal:
        with pytest.raises(TunekitError, match="rules out the last"):
            space_of(**options)
        return
    space = space_of(**options)
    assert set(configs(space)) == set(legal) and len(space) == len(legal)
    assert space.config(space.baseline) == legal[0]


def test_non_uniform_groups_need_both_the_device_and_the_build():
    assert (7,) in sizes(space_of((10,), build_options="-cl-std=CL3.0"))
    assert (7,) not in sizes(space_of((10,), build_options="-cl-std=CL2.0 -cl-uniform-work-group-size"))
    assert (7,) not in sizes(space_of((10,), build_options="-cl-std=CL2.0", device=DeviceInfo("uniform only")))


def test_a_required_size_is_the_only_one():
    assert sizes(space_of((64, 8), limits=KernelLimits(64, (8, 2, 1)))) == {(8, 2)}
    with pytest.raises(TunekitError, match="reqd_work_group_size"):
        space_of((60, 8), limits=KernelLimits(64, (8, 2, 1)))


def test_local_memory_limits_the_size():
    space = space_of(args=[Local("32 * local_x")], limits=KernelLimits(64, local_mem_bytes=512))
    assert sizes(space) == {None, (1,), (2,), (4,), (8,), (16,)}


def test_parameters_and_a_searched_size_combine():
    space = space_of(
        ("12 / T",), params={"T": [5, 2, 3]}, defaults={"T": 3}, constraints=[lambda T, local_x: T * local_x <= 6]
    )
    listed = {(config.params["T"], config.local_size) for config in configs(space)}
    assert listed == {(2, None), (2, (1,)), (2, (2,)), (2, (3,)), (3, None), (3, (1,)), (3, (2,))}
    assert space.config(space.baseline) == Config({"T": 3})


def test_a_local_size_from_parameters_must_be_legal():
    space = space_of((48,), params={"B": [5, 16, 48, 96]}, local_size=("B",))
    assert configs(space) == [Config({"B": 16}, (16,)), Config({"B": 48}, (48,))]
    with pytest.raises(TunekitError, match="must divide"):
        space_of((48,), local_size=(5,))


def test_a_billion_raw_points_are_listed():
    params = {name: range(1, 11) for name in "ABCDEFGHI"}
    space = space_of(params=params, constraints=["A == B", "C + D == 11", lambda E, H: E == H], local_size="driver")
    assert len(space) == 10**6 and space.complete


def test_a_legal_set_too_large_to_list_is_sampled_and_holds_the_defaults():
    params = {name: range(1, 101) for name in "ABCDEF"}
    space = space_of(params=params, constraints=["A < F"], defaults=dict.fromkeys("ABCDE", 7), local_size="driver")
    assert not space.complete and 50_000 < len(space) < 1_000_000
    assert (space.column("A") < space.column("F")).all() and len(np.unique(space.column("C"))) == 100
    assert space.config(space.baseline).params["E"] == 7


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"global_size": (0,)}, "at least 1"),
        ({"global_size": (10**400,)}, "at least 1"),
        ({"global_size": (1, 1, 1, 1)}, "1 to 3"),
        ({"local_size": (1, 1)}, "dimension"),
        ({"global_offset": (-1,)}, "global_offset"),
        ({"args": [[1, 2]]}, "argument 0 is a list"),
        ({"args": [np.zeros(0)]}, "argument 0"),
        ({"params": {"A": 3}}, "list of values"),
        ({"params": {"A": range(10**12)}}, "100,000"),
        ({"params": {"A B": [1]}}, "identifier"),
        ({"params": {"A": ["1\n#error"]}}, "line break"),
        ({"params": {"TILE": [1]}, "constraints": ["TILF > 0"]}, "did you mean 'TILE'"),
        ({"params": {"A": [1]}, "defaults": {"A": 2}}, "not among"),
        ({"params": {"A": [1, 2]}, "defaults": {"A": 2}, "constraints": ["A < 2"]}, "break a constraint"),
        ({"params": {"A": [0, 1]}, "constraints": [lambda A: 1 / A]}, "ZeroDivisionError"),
        ({"args": [np.zeros(4), 1], "expected": {1: [1]}}, "position of an array"),
        ({"args": [np.zeros(4)], "expected": {0: [1]}}, "elements"),
        ({"args": [np.zeros(4)], "expected": [np.zeros(4)]}, "must map argument positions"),
    ],
)
def test_mistakes_are_named(options, said):
    with pytest.raises(TunekitError, match=said):
        space_of(**options)
