"""On made-up machines, which show who ran beside whom."""

import itertools
from functools import partial

import anyio
import pytest
from campaign_cases import twice

from tunekit.campaign import dispatch
from tunekit.campaign.jobs import Job
from tunekit.campaign.pool import DeviceLost, Pool, PoolDevice, this_machine
from tunekit.errors import DeviceError, TableError
from tunekit.records import DeviceInfo


def member(name, place, machine=None, worker=""):
    return PoolDevice(DeviceInfo(name, "cpu" if "cpu" in name else "gpu"), machine or this_machine(), place, worker)


class Fake(Pool):
    def __init__(self, *members, during=lambda member, n: None, until=lambda: True):
        """Searches last `until` the test has seen what it waits for, which on a busy machine can take long."""
        self.present, self.during, self.until = list(members), during, until
        self.running, self.together, self.ran, self.sharers = [], set(), [], {}

    async def members(self):
        return self.present

    async def tune(self, member, problem, settings, sharers):
        self.running.append(member)
        self.together |= set(map(frozenset, itertools.combinations(self.running, 2)))
        self.sharers[member] = sharers
        try:
            await anyio.sleep(0.03)
            with anyio.move_on_after(20):
                while not self.until():
                    await anyio.sleep(0.01)
            self.during(member, problem.sizes["n"])
        finally:
            self.running.remove(member)
        self.ran.append((member.device.name, problem.sizes["n"]))
        return "result"


def run(pool, load=twice, backend="asyncio", watch=None):
    jobs = [Job(str(n), {}, partial(load, n)) for n in (8, 16, 24, 32)]
    return anyio.run(dispatch.Dispatcher(jobs, pool, {}, watch).run, backend=backend)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(dispatch, "WAIT_S", 0.2)
    monkeypatch.setattr(dispatch, "_POLL_S", 0.01)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_each_problem_runs_once_per_kind_and_a_cpu_has_its_machine_to_itself(backend):
    gpus = [member("big", "0"), member("big", "1"), member("small", "2")]
    cpus, far = [member("cpu a", "3"), member("cpu b", "4")], member("far cpu", "0", "elsewhere")
    pairs = {frozenset(gpus[:2]), frozenset([gpus[0], far])}
    pool = Fake(*cpus, *gpus, far, until=lambda: pairs <= pool.together)
    campaign = run(pool, backend=backend)
    assert sorted(pool.ran) == sorted(itertools.product(["big", "small", "cpu a", "cpu b", "far cpu"], [8, 16, 24, 32]))
    assert pairs <= pool.together
    assert all(far in pair for pair in pool.together if pair & set(cpus))
    assert (pool.sharers[gpus[0]], pool.sharers[cpus[0]]) == (3, 1)
    assert [outcome.name for outcome in campaign.outcomes] == ["8", "16", "24", "32"] * 5


def test_two_workers_take_turns_on_one_device():
    pool = Fake(member("gpu", "0", worker="a"), member("gpu", "0", worker="b"))
    assert len(run(pool).results) == 4
    assert not pool.together


@pytest.mark.parametrize(("device", "ahead"), [("cpu", 0), ("gpu", 1)])
def test_one_problem_loads_ahead_except_beside_a_cpu_device(device, ahead):
    loaded, leads = [], []
    pool = Fake(
        member(device, "0"),
        during=lambda member, n: leads.append(len(loaded) - n // 8),
        until=lambda: len(loaded) > ahead,
    )
    run(pool, lambda n: loaded.append(n) or twice(n))
    assert loaded == [8, 16, 24, 32]
    assert max(leads) == ahead


def test_a_broken_problem_costs_only_itself():
    counts = []
    campaign = run(
        Fake(member("gpu", "0")),
        lambda n: None if n == 32 else twice(n + 0 // (n - 16)),
        watch=lambda so_far: counts.append((len(so_far.outcomes), so_far.total)),
    )
    assert [outcome.name for outcome in campaign.failures] == ["16", "32"]
    assert "ZeroDivisionError" in campaign.failures[0].error
    assert "must return a tunekit.Problem" in campaign.failures[1].error
    assert counts == [(done, 4) for done in range(5)]


def test_a_table_that_cannot_be_written_stops_the_campaign():
    def fail(member, n):
        raise TableError("the disk is full")

    with pytest.raises(TableError, match="the disk is full"):
        run(Fake(member("gpu", "0"), during=fail))


def test_a_problem_that_kills_every_worker_is_given_up():
    def die(member, n):
        if n == 16:
            raise DeviceLost("w")

    (failure,) = run(Fake(member("gpu", "0"), during=die)).failures
    assert (failure.name, failure.error[:19]) == ("16", "3 workers were lost")


def test_a_kind_that_leaves_fails_its_rest_and_one_that_joins_gets_everything():
    def swap(_, n):
        pool.present = [member("new", "0")]

    campaign = run(pool := Fake(member("old", "0"), during=swap))
    assert pool.ran == [("old", 8), ("new", 8), ("new", 16), ("new", 24), ("new", 32)]
    assert [outcome.error[:9] for outcome in campaign.failures] == ["no worker"] * 3


def test_a_cluster_without_workers_is_an_error():
    with pytest.raises(DeviceError, match="no worker came"):
        run(Fake())
