import itertools

import numpy as np
import pytest

from tunekit import registry
from tunekit.plugin import Config, DeviceInfo, Search, Space, Subject
from tunekit.space.legality import GroupRules
from tunekit.testing import StrategyContract


class TestBuiltIn(StrategyContract):
    @pytest.fixture(params=["exhaustive", "normal", "rapid", "random", "acl-exhaustive", "acl-normal", "acl-rapid"])
    def strategy(self, request):
        return registry.load("strategies", request.param)()


def tried(name, global_size, device="NVIDIA H100", time_of=lambda size: 1.0, non_uniform=False, **details):
    """The local sizes that a strategy measures, in order."""
    sizes = [None, *map(tuple, GroupRules(1024, (1024,) * 3, non_uniform).list(global_size).tolist())]
    configs = [Config({}, size) for size in sizes]
    space = Space.of(configs, global_size=np.tile(global_size, (len(sizes), 1)), preferred_multiple=32)
    strategy, rows, order = registry.load("strategies", name)(), [0], []
    subject = Subject("", "", "", "", "", DeviceInfo(device, compute_units=16, **details))
    search = Search(space, subject, min(strategy.default_budget(space), len(space)), np.random.default_rng(0))
    strategy.start(search)
    while len(rows):
        order += [sizes[row] for row in rows]
        search.taken[rows], search.time_ms[rows] = True, [time_of(sizes[row]) if row else 9.0 for row in rows]
        rows = strategy.ask(search.budget - len(order)) if len(order) < search.budget else []
    return order[1:]


def in_arms_order(xs, ys, zs):
    return [(x, y, z) for z, y, x in itertools.product(zs, ys, xs) if 1 < x * y * z <= 1024]


def test_arms_rapid_list():
    assert tried("acl-rapid", (64, 64, 64)) == in_arms_order([1, 2, 8], [1, 2], [1, 2])
    assert tried("acl-rapid", (6, 7)) == [(2, 1)]


def test_arms_normal_list():
    assert tried("acl-normal", (12, 5, 2), non_uniform=True) == in_arms_order(
        [1, 2, 3, 4, 6, 8, 12], [1, 2, 4, 5], [1, 2]
    )
    deep = tried("acl-normal", (7, 1, 17), non_uniform=True)  # A deep range also takes a remainder of 1.
    assert deep == in_arms_order([1, 2, 3, 4, 6, 7], [1], [1, 2, 4, 8, 16, 17])


def test_arms_exhaustive_list():
    assert tried("acl-exhaustive", (100, 40, 1), non_uniform=True) == in_arms_order(range(1, 65), range(1, 33), [1])


@pytest.mark.parametrize(("name", "most"), [("normal", 64), ("rapid", 16)])
@pytest.mark.parametrize("best", [(4, 64), (512, 2), (32, 8)])
def test_pruned_modes_find_a_smooth_optimum_within_their_limit(name, most, best):
    def time_of(size):
        return 1 + 0.1 * np.sum(np.log2(np.divide(size, best)) ** 2)

    sizes = tried(name, (4096, 4096), time_of=time_of)
    assert len(sizes) < most and min(map(time_of, sizes)) <= (1.0 if name == "normal" else 1.1)


def test_rapid_leaves_a_region_that_fails():
    sizes = tried("rapid", (4096,), time_of=lambda size: np.inf if size[0] > 16 else 1 / size[0])
    assert (16,) in sizes


@pytest.mark.parametrize("name", ["normal", "rapid"])
def test_on_mali_the_modes_start_from_arms_lists(name):
    arms = set(tried(f"acl-{name}", (224, 224, 8)))
    assert set(tried(name, (224, 224, 8), device="Mali-G76")[:11]) <= arms
    assert not set(tried(name, (224, 224, 8))[:11]) <= arms


def test_rapid_finds_that_a_cpu_is_quicker_with_groups_too_narrow_for_vectors():
    def time_of(size):
        return (1 if size[0] < 8 else 2) + 2 / np.prod(size)

    assert min(map(time_of, tried("rapid", (250, 250), "CPU", time_of, kind="cpu"))) < 1.05
