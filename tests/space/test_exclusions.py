import numpy as np
import pytest

from tunekit import Local, Problem
from tunekit.records import DeviceInfo
from tunekit.space.exclusions import exclusions
from tunekit.space.generator import Generator

DEVICE = DeviceInfo("Abacus", max_work_group_size=256, local_mem_bytes=1024)


def excluded(params, global_size=4096, args=(), **fields):
    problem = Problem("kernel void k() {}", "k", [np.zeros(1), *args], global_size, params=params, **fields)
    return exclusions(Generator(problem, DEVICE))


def test_each_value_gets_its_own_cause():
    undivided, large, both = excluded({"B": [32, 96, 160, 512, 600]}, local_size="B", constraints=["B != 600"])
    assert (undivided.values, undivided.is_unexpected) == ((96, 160), True) and "bounds_checked" in undivided.reason
    assert (large.values, large.is_unexpected) == ((512,), False) and "limit of 256 work-items" in large.reason
    assert both.values == (600,) and "'B != 600'" in both.reason and "limit of 256" in both.reason


def test_the_remedy_brings_the_values_back():
    assert excluded({"B": [32, 96]}, local_size="B", bounds_checked=True) == ()
    (fractional,) = excluded({"PER": [1, 3]}, "4096 / PER")
    assert "ceil_div" in fractional.reason and excluded({"PER": [1, 3]}, "ceil_div(4096, PER)") == ()


def test_local_memory_that_does_not_fit():
    (found,) = excluded({"T": [8, 16, 32]}, args=[Local("4 * T * T")], local_size=1)
    assert str(found).startswith("T=32 was never legal: the local memory would pass this device's 1,024 bytes")


def test_the_constraint_named_is_the_one_that_ends_the_range():
    constraints = ["KIND == 'tiled' or TILE == 1", "KIND != 'tiled' or TILE <= 16"]
    (found,) = excluded({"KIND": ["plain", "tiled"], "TILE": [1, 16, 64]}, constraints=constraints)
    assert "TILE <= 16" in found.reason and "TILE == 1" not in found.reason


@pytest.mark.parametrize("guarded", ["64 % A == 0", lambda A: 64 % A == 0])
def test_a_constraint_that_another_guards_does_not_raise(guarded):
    zero, odd = excluded({"A": [0, 2, 3]}, constraints=["A > 0", guarded])
    assert (zero.values, odd.values) == ((0,), (3,)) and "A > 0" in zero.reason and "A > 0" not in odd.reason


def test_many_values_are_counted_and_a_few_named():
    (found,) = excluded({"A": range(5000)}, constraints=["A < 10"])
    assert str(found).startswith("A=10, 11, 12, 13, 14, 15 and 4,984 more were never legal")
