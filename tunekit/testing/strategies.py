"""The contract that every strategy keeps."""

import itertools
import math

import numpy as np
import pytest

from tunekit.records import Config, DeviceInfo, Status, Subject, Trial
from tunekit.search.strategy import Search, Strategy
from tunekit.space.legality import GroupRules
from tunekit.space.space import Space

_SUBJECT = Subject("id", "launch", "code", "label", "kernel", DeviceInfo("a GPU", compute_units=8), (224, 64))
_SLOW_S = 60.0


def _space(name: str) -> Space:
    sizes = [None, *map(tuple, GroupRules(256, (256, 256)).list((224, 64)).tolist())]
    grid = itertools.product([1, 2, 4, 8, 16], [0.5, 1.5], [False, True], ["float", "float4", "int"])
    configs = {
        "one row": [Config()],
        "two rows": [Config({"A": 1}), Config({"A": 2})],
        "local sizes": [Config({}, size) for size in sizes],
        "parameters": [Config(dict(zip("ABCT", row, strict=True))) for row in grid if row[0] != 4 or row[2]],
        "both": [Config({"A": a}, size) for a in (1, 2, 4) for size in sizes],
    }[name]
    return Space.of(configs, global_size=np.tile((224, 64), (len(configs), 1)), preferred_multiple=32)


def _drive(
    strategy: Strategy, space: Space, *, seed: int = 0, failing: float = 0.2, resumed: int = 0, spend_all: bool = True
) -> list[int]:
    """Do what the loop does, with slow trials that come back late and out of order. Returns the rows asked for."""
    search = Search(space, _SUBJECT, min(25, len(space)), np.random.default_rng(seed), spend_all=spend_all)
    search.builders = 4
    world = np.random.default_rng(1)
    times = np.where(world.random(len(space)) < failing, math.inf, 1 + world.random(len(space)))

    def tell(row: int) -> None:
        search.taken[row], search.time_ms[row] = True, times[row]
        ok = math.isfinite(times[row])
        status, samples = Status.ok if ok else Status.wrong, (float(times[row]),) * ok
        strategy.tell(row, Trial(space.config(row), status, samples, cost_s=_SLOW_S * (1 + row % 7)))

    asked, pending, dropped = list[int](), list[int](), list[int]()
    strategy.start(search)
    for row in range(min(1 + resumed, len(space))):
        tell(row)
    while (room := search.budget - int(search.taken.sum()) + len(dropped)) or pending:
        count = min(room, 4)
        search.elapsed_s += _SLOW_S
        rows = [int(row) for row in strategy.ask(count)] if count else []
        assert len(rows) <= count, "it proposed more rows than were asked for"
        assert len(set(rows)) == len(rows), "it proposed a row twice"
        assert all(0 <= row < len(space) for row in rows), "it proposed a row outside the space"
        assert not search.taken[rows].any(), "it proposed a row that is measured or pending"
        if not (rows or pending):
            break
        unwanted = [int(row) for row in strategy.abandon()] if pending else []
        assert set(unwanted) <= set(pending), "it abandoned a row that is not pending"
        assert not (unwanted and spend_all), "it abandoned a row, though the user's budget is to be spent in full"
        dropped += unwanted[::2]  # The others' builds have ended, so they are told after all.
        pending = [row for row in pending if row not in dropped]
        search.taken[rows] = True
        asked += rows
        pending += rows
        for _ in range(min(3 if spend_all else 1, len(pending))):
            tell(pending.pop(int(world.integers(len(pending)))))
    strategy.finish()
    return asked


class StrategyContract:
    """Subclass it under a name that starts with `Test`, and supply a `strategy` fixture."""

    @pytest.fixture
    def strategy(self) -> Strategy:
        raise NotImplementedError("supply a fixture named strategy")

    @pytest.mark.parametrize("name", ["one row", "two rows", "local sizes", "parameters", "both"])
    def test_proposes_only_new_rows_and_ends(self, strategy: Strategy, name: str) -> None:
        space = _space(name)
        assert strategy.default_budget(space) >= 1
        assert bool(_drive(strategy, space)) == (len(space) > 1)

    @pytest.mark.parametrize("name", ["local sizes", "parameters"])
    def test_goes_on_when_everything_fails(self, strategy: Strategy, name: str) -> None:
        assert len(_drive(strategy, _space(name), failing=1.0)) > 1

    @pytest.mark.parametrize("name", ["two rows", "local sizes", "parameters", "both"])
    def test_abandons_only_pending_rows_and_ends_without_them(self, strategy: Strategy, name: str) -> None:
        assert _drive(strategy, _space(name), spend_all=False)

    @pytest.mark.parametrize("name", ["local sizes", "parameters"])
    def test_skips_resumed_rows(self, strategy: Strategy, name: str) -> None:
        assert all(row > 12 for row in _drive(strategy, _space(name), resumed=12))

    @pytest.mark.parametrize("name", ["local sizes", "parameters"])
    def test_starts_afresh_and_repeats_from_a_seed(self, strategy: Strategy, name: str) -> None:
        assert _drive(strategy, _space(name), seed=7) == _drive(strategy, _space(name), seed=7)
