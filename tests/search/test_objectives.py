"""Objectives, limits and observers: on a real device, and on a simulated one where the readings must be known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from simulated import Simulated, noisy

import tunekit
from tunekit import Status, Trial
from tunekit.errors import DeviceError, InputError, TableError, TuningError
from tunekit.measure.process import Worker
from tunekit.opencl.eviction import Evictor
from tunekit.plugin import Observer
from tunekit.problem.objective import Goal, Objective
from tunekit.tables.memory import MemoryTable

SOURCE = """kernel void k(global float *x) {
    const int i = get_global_id(0);
    x[i] = x[i] * 2 + (X == 4) * 1e-3f + (X == 5);
}"""
ENERGY = {0: 50, 1: 40, 2: 10, 3: 30, 4: 20, 5: 1}


def problem(**fields):
    fields = {"params": {"X": range(6)}, "local_size": 16, "check": tunekit.Tolerance(1e-2, 1e-2), **fields}
    return tunekit.Problem(SOURCE, "k", [np.arange(1, 65, dtype=np.float32)], 64, **fields)


class Meter(Observer):
    units = {"energy": "mJ"}  # noqa: RUF012

    def __init__(self):
        self.seen, self.opened, self.closed = [], 0, 0

    def open(self, device):
        self.opened += 1

    def read(self, running):
        assert running.time_ms() > 0
        self.seen.append(running.config.params["X"])
        return {"energy": ENERGY[self.seen[-1]]}

    def close(self):
        self.closed += 1


class Metered(Simulated):
    """Each observation moves the clock by 0.2 s."""

    def __init__(self, times, energies, monkeypatch=None):
        super().__init__(times)
        self.energies, self.observations, self.now = energies, [], 0.0
        if monkeypatch:
            monkeypatch.setattr("time.perf_counter", lambda: self.now)

    def open_observers(self, names, given, known):
        return {"energy": "mJ"}

    async def observe(self, configs):
        rows = [config.params["X"] for config in configs]
        self.observations, self.now = self.observations + rows, self.now + 0.2 * len(rows)
        readings = [((self.times[row],), {"energy": (self.energies[row],)}) for row in rows]
        return [Trial(c, Status.ok, ms, observed=seen) for c, (ms, seen) in zip(configs, readings, strict=True)]


def x_of(trial):
    return trial.config.params["X"]


@pytest.mark.parametrize("in_process", [False, True])
def test_the_least_energy_wins_among_the_right_ones(queue, in_process):
    meter = Meter()
    result = tunekit.tune(problem(), objective="energy", observers=[meter], device=queue if in_process else None)
    assert x_of(result.best) == 2 and result.best.readings["energy"] == 10 and result.speedup == 5
    assert 0 < result.best.time_ms < 10 and result.details.units == {"energy": "mJ"}
    assert 5 not in meter.seen and (meter.opened, meter.closed) == (1, 1)


def test_winners_live_side_by_side_and_resume(tmp_path, favour):
    favour(X=3)
    table = tmp_path / "t.db"
    goals = [{}, {"objective": "energy"}, {"cold_cache": True}, {"objective": "max:energy"}]
    for _ in range(2):
        meter = Meter()
        results = [tunekit.tune(problem(), "exhaustive", table=table, observers=[meter], **goal) for goal in goals]
        assert [x_of(result.best) for result in results] == [3, 2, 3, 0]
    assert not meter.seen and all(trial.reused for result in results for trial in result.trials)
    stored = {e.subject.objective: x_of(e.winner.best) for e in tunekit.open_table(table).entries() if e.winner}
    assert stored == {"": 3, "energy": 2, "time; cold cache": 3, "max:energy": 0}


def test_the_fastest_within_an_error_bound(favour):
    favour(X=4)
    assert x_of(tunekit.tune(problem(), "exhaustive").best) == 4
    result = tunekit.tune(problem(), "exhaustive", limits="error <= 1e-6")
    assert x_of(result.best) == 0 and [x_of(t) for t in result.trials if not t.meets_limits] == [4]


def test_a_metric_of_any_name_and_a_changed_formula(tmp_path):
    def best(formula, objective):
        return x_of(
            tunekit.tune(problem(metrics={"GB / s": formula}), objective=objective, table=tmp_path / "t.db").best
        )

    assert best("X + 1", "max: GB/s") == 4
    assert best("abs(X - 3) + 1", "max:GB / s") == 0
    assert best("abs(X - 3) - 7", "2 * GB / s + 1") == 3


def test_energy_without_an_observer_is_refused_before_any_launch(device, monkeypatch):
    if "NVIDIA" in device.platform.name:
        pytest.skip("it has one")
    call, sent = Worker.call, []
    monkeypatch.setattr(Worker, "call", lambda self, request, most: sent.append(request) or call(self, request, most))
    with pytest.raises(InputError, match=r"no observer can read energy on .*only NVIDIA"):
        tunekit.tune(problem(), objective="energy * time")
    assert not {type(request).__name__ for request in sent} & {"Calibrate", "Measure", "FindOverflow"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "enrgy"}, "did you mean 'energy'"),
        ({"objective": "time *"}, "cannot evaluate"),
        ({"objective": 3}, "must be a text"),
        ({"objective": "max:"}, "must be a reading"),
        ({"objective": "time / best_time"}, "is for limits"),
        ({"limits": ["X < best_X"]}, "no reading"),
        ({"limits": ["time * 2"]}, "must be a comparison"),
        ({"cold_cache": "no"}, "True or False"),
        ({"observers": [Meter]}, "instances of"),
    ],
)
def test_a_bad_goal_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        tunekit.tune(problem(), **options)


@pytest.mark.parametrize("read", [lambda *_: 1 / 0, lambda *_: {"energy": math.nan}, lambda *_: {}])
def test_a_broken_observer_is_named_and_the_worker_serves_on(read):
    broken = type("Broken", (Meter,), {"read": read})()
    with pytest.raises(DeviceError, match="the observer Broken"):
        tunekit.tune(problem(), objective="energy", observers=[broken])
    assert broken.closed == 1 and tunekit.tune(problem(), budget=2).best.ok


def test_caches_are_evicted_before_each_timed_launch_and_outside_its_time(queue, monkeypatch):
    from tunekit.opencl.chain import Chain

    monkeypatch.setattr("tunekit.opencl.eviction._LEAST_BYTES", 1 << 20)
    monkeypatch.setattr("tunekit.opencl.eviction._CACHE_SIZES", 0)
    evict, launch, order = Evictor.__call__, Chain.launch, []
    monkeypatch.setattr(Evictor, "__call__", lambda self: order.append("evict") or evict(self))
    monkeypatch.setattr(Chain, "launch", lambda *args: order.append("launch") or launch(*args))
    tunekit.tune(problem(), budget=3, cold_cache=True, device=queue)
    assert len(order) > 10 and order == ["evict", "launch"] * (len(order) // 2)
    order.clear()
    tunekit.tune(problem(), budget=3, device=queue)
    assert set(order) == {"launch"}


def test_a_table_that_cannot_keep_an_objective_is_refused(tmp_path):
    class Older(MemoryTable):
        def store(self, subject, trials=(), winner=None):
            super().store(replace(subject, objective=""), trials, winner)

    with pytest.raises(TableError, match="does not keep"):
        Simulated([2, 1]).tune(objective="X", table=Older())
    with pytest.raises(InputError, match="one winner for each launch"):
        Simulated([2, 1]).tune(cold_cache=True, table=tmp_path / "acl_tuner.csv")


TIMES, ENERGIES = [3.0, 1.0, 1.05, 1.5, 2.0, 2.5], [90, 80, 70, 50, 60, 40]


@pytest.mark.parametrize(
    ("options", "winner"),
    [
        ({"objective": "energy"}, 5),
        ({"objective": "energy * time"}, 2),
        ({"objective": "energy", "limits": "time <= 1.1 * best_time"}, 2),
        ({"limits": ["energy <= 1.3 * best_energy", "time_ms < 9"]}, 3),
        ({"objective": "max:energy", "limits": "time < 2.9"}, 1),
        ({"objective": "-time"}, 0),
    ],
)
def test_the_winner_follows_the_goal(options, winner):
    result = Metered(TIMES, ENERGIES).tune(**options)
    assert x_of(result.best) == winner and result.best.time_ms == TIMES[winner]


def test_limits_that_nothing_meets_are_an_error():
    with pytest.raises(TuningError, match=r"meets the limits; X=1, for one, breaks time<0.5 with time 1"):
        Metered(TIMES, ENERGIES).tune(limits="time < 0.5")


def test_several_objectives_give_the_front(tmp_path):
    for _ in range(2):
        result = Metered(TIMES, ENERGIES).tune(objective=["time", "energy"], table=tmp_path / "t.jsonl")
        assert [t.values for t in result.front] == [(1, 80), (1.05, 70), (1.5, 50), (2.5, 40)] and x_of(
            result.best
        ) == 1


@pytest.mark.parametrize("seed", range(5))
def test_time_spares_most_observations_and_loses_no_winner(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    times = np.exp(rng.uniform(0, 2, 200))
    energies = times**0.7 * np.exp(rng.normal(0, 0.06, 200))
    measurer = Metered(times, energies, monkeypatch)
    result = measurer.tune("random", budget=200, objective="energy", seed=seed)
    assert x_of(result.best) == energies.argmin() and len(set(measurer.observations)) < 80


def test_where_time_tells_nothing_every_hope_is_observed(monkeypatch):
    rng = np.random.default_rng(0)
    measurer = Metered(rng.uniform(1, 3, 60), energies := rng.uniform(1, 3, 60), monkeypatch)
    assert x_of(measurer.tune("random", budget=60, objective="energy", seed=0).best) == energies.argmin()


def test_a_strategy_and_a_warm_start_see_the_objective():
    class Recorder(tunekit.Strategy):
        def ask(self, count):
            self.priors = self.search.priors()
            return np.flatnonzero(~self.search.taken)[:count]

        def tell(self, row, trial):
            told.append((trial.time_ms, self.search.time_ms[row]))

    class Elsewhere(Metered):
        async def open(self):
            opened = await super().open()
            return replace(opened, subject=replace(opened.subject, id="other", launch="other"))

    told, table = [], MemoryTable()
    Metered(TIMES, ENERGIES).tune(table=table)
    Metered(TIMES, ENERGIES).tune(table=table, objective="energy")
    Elsewhere(TIMES, ENERGIES).tune(strategy := Recorder(), table=table, objective="energy")
    assert sorted(told) == [(energy, energy) for energy in sorted(ENERGIES)]
    assert [prior.time_ms.tolist() for prior in strategy.priors] == [ENERGIES]


def test_a_goal_has_one_spelling():
    goal = Goal.of(["max: GB / s", "min(time_ms, 2)"], ["time <= 1.1*best_time", "a if b else c > 1"], cold_cache=True)
    assert Goal.parse(str(goal)) == goal and str(Goal.of("time_ms")) == "" and Goal.parse("") == Goal()
    assert Goal.of("energy*time") == Goal.of(" energy * time ")


@pytest.mark.parametrize("is_maximised", [False, True])
def test_scores_are_positive_ordered_and_give_their_values_back(is_maximised):
    objective, values = Objective("x", is_maximised), [-1e9, -2.0, -1e-9, 0.0, 1e-9, 3.0, 1e12]
    scores = list(map(objective.score, values))
    assert min(scores) > 0 and scores == sorted(set(scores), reverse=is_maximised)
    assert list(map(objective.value, scores)) == pytest.approx(values)


def test_a_reading_of_a_load_that_paused_is_taken_again(queue, monkeypatch):
    from tunekit.opencl.repeater import Repeater

    stop, steady = Repeater.stop, iter([False, True, False, False, False])
    monkeypatch.setattr(Repeater, "stop", lambda self: (stop(self), next(steady, True))[1])
    tunekit.tune(
        problem(params={"X": [0, 1]}), "exhaustive", objective="energy", observers=[meter := Meter()], device=queue
    )
    assert meter.seen[:5] == [0, 0, 1, 1, 1]


class Listed(tunekit.plugin.Ordered):
    def __init__(self, *rows):
        self.rows = rows

    def order(self):
        return np.array(self.rows)


def test_a_stored_winner_does_not_defend_from_outside_a_limit_that_has_moved():
    class Other(Listed):
        pass

    options = {"objective": "energy", "limits": "time <= 1.1 * best_time", "table": MemoryTable()}
    readings = [9.0, 5.0, 1.0], [90.0, 10.0, 30.0]
    assert x_of(Metered(*readings).tune(Listed(1), **options).best) == 1
    assert x_of(Metered(*readings).tune(Other(2), **options).best) == 2
    assert x_of(Metered(*readings).tune(Listed(1), **options).best) == 2


def test_a_stored_winner_does_not_stand_once_a_limits_metric_has_changed(tmp_path):
    options = {"objective": "max:X", "limits": "cost < 3", "table": tmp_path / "t.db"}
    for formula, winner in (("X", 2), ("2 * X", 1), ("X - 1", 3)):
        assert x_of(tunekit.tune(problem(metrics={"cost": formula}), "exhaustive", **options).best) == winner


def test_a_stored_front_follows_a_changed_metric(tmp_path):
    options = {"objective": ["X", "cost"], "table": tmp_path / "t.db"}
    for formula, front in (("X", [0]), ("-X", [0, 1, 2, 3, 4]), ("X", [0])):
        result = tunekit.tune(problem(metrics={"cost": formula}), "exhaustive", **options)
        assert [x_of(trial) for trial in result.front] == front


def test_a_later_objective_breaks_a_tie_in_the_first():
    result = Simulated([3.0, 2.0, 1.0, 4.0]).tune(objective=["error", "time"])
    assert x_of(result.best) == 2 and [x_of(trial) for trial in result.front] == [2]


@pytest.mark.parametrize("objective", ["time", "time / X"])
def test_a_leader_that_first_read_far_too_slow_does_not_hand_the_win_to_the_baseline(objective):
    first = iter([20.0])
    measurer = Simulated([50.0, 1.0], lambda row, ms: next(first, ms) if row else ms)
    assert x_of(measurer.tune(objective=objective).best) == 1


def test_cheap_observations_reach_the_strategy_before_it_chooses_again():
    class Counting(Listed):
        most_unknown = 0

        def ask(self, count):
            self.most_unknown = max(self.most_unknown, (self.search.taken & np.isnan(self.search.time_ms)).sum())
            return super().ask(count)

    strategy = Counting(*range(60))
    Metered(np.linspace(2, 1, 60), np.linspace(3, 5, 60)).tune(strategy, objective="energy")
    assert strategy.most_unknown == 0


def test_settling_a_large_front_keeps_to_the_time_limit(monkeypatch):
    measurer = Metered(np.linspace(2, 1, 30), np.linspace(3, 5, 30), monkeypatch)
    result = measurer.tune(objective=["energy", "time"], time_limit_s=10)
    assert len(result.front) == 30 and measurer.now <= 11


def test_a_race_counts_what_evicting_costs():
    def launches(eviction_ms):
        measurer = Simulated(np.full(40, 0.01), noisy(0))
        measurer.eviction_ms = eviction_ms
        measurer.tune(cold_cache=True, seed=0)
        return measurer.launches.total() - 40

    assert launches(20) <= 80 < launches(0)
