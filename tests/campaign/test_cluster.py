"""On a real Dask cluster of worker processes, bound to 127.0.0.1."""

import json
import os
import signal
import socket
import threading
import time
from dataclasses import replace

import anyio
import dask
import numpy as np
import pytest
from campaign_cases import SOURCE, sweep_file, twice
from distributed import Client, LocalCluster
from typer.testing import CliRunner

import tunekit
from tunekit import TunekitError
from tunekit.cli.commands import app
from tunekit.devices import describe
from tunekit.plugin import Observer


@pytest.fixture(scope="module")
def client():
    private = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on(client, device):
    return {"scheduler": client, "device": describe(device).address}


def slow_strategy():
    """Local, so that it travels by value."""

    class Slow(tunekit.Strategy):
        def ask(self, count):
            time.sleep(0.05)
            return (~self.search.taken).nonzero()[0][:1]

    return Slow()


def test_problems_travel_whole_and_run_once_per_kind_of_device(client, tmp_path):
    (tmp_path / "factor.h").write_text("#define FACTOR 2\n")
    (tmp_path / "k.cl").write_text('#include "factor.h"\n' + SOURCE.replace("2 *", "FACTOR *"))
    sound = replace(
        twice(source=tmp_path / "k.cl"), constraints=[lambda V: V != 1], check=lambda a, b: np.allclose(a, b)
    )
    unsendable = replace(twice(), constraints=[lambda V, lock=threading.Lock(): True])  # noqa: B008
    for file in tmp_path.iterdir():
        file.unlink()
    table, batches = tunekit.open_table(None), []
    campaign = tunekit.tune_all([unsendable, sound], scheduler=client, table=table, progress=batches.append)
    kinds = sorted({device.identity for device in tunekit.list_devices()})
    assert sorted(result.subject.device.identity for result in campaign.results) == kinds
    assert all("cannot be sent" in outcome.error for outcome in campaign.failures)
    for result in campaign.results:
        assert [trial.config.params["V"] for trial in result.trials if trial.ok] == [0, 2, 3]
        assert table.trials(result.subject) == list(result.trials)
        assert table.entries(id=result.subject.id)[0].winner.best == result.best
        assert result.metrics()["GB/s"] > 0
    assert sum(len(batch.trials) for batch in batches) == 3 * len(kinds)


def test_a_failure_on_a_worker_is_reported_and_the_warm_start_reaches_it(on):
    class Guided(tunekit.Strategy):
        def ask(self, count):
            return (~self.search.taken).nonzero()[0][: count if self.search.priors() else 0]

    campaign = tunekit.tune_all([twice(source="nonsense", variants=1), twice(64), twice(128)], Guided(), **on)
    assert "nonsense" in campaign.failures[0].error
    assert sorted(len(result.trials) for result in campaign.results) == [1, 4]


def test_the_command_line_takes_an_address(client, on, tmp_path):
    command = ["tune", str(sweep_file(tmp_path)), "--scheduler", client.scheduler.address, "--device", on["device"]]
    problems = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)["problems"]
    assert [problem["result"]["sizes"]["n"] for problem in problems] == [64, 128, 256]
    assert {problem["worker"] for problem in problems} <= set(client.nthreads())


def test_a_cancelled_campaign_frees_the_device(on):
    async def main():
        with anyio.CancelScope() as scope:
            endless = twice(variants=50_000)
            await tunekit.atune_all(endless, slow_strategy(), progress=lambda _: scope.cancel(), **on)
        with anyio.fail_after(60):
            return await tunekit.atune_all(twice(), **on)

    assert len(anyio.run(main).results) == 1


def test_no_matching_device_is_an_error(client):
    with pytest.raises(TunekitError, match=r"no worker can tune.*no device matches 'abacus'"):
        tunekit.tune_all(twice(), scheduler=client, device="abacus")


def test_an_unreachable_scheduler_is_an_error():
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        held.bind(("127.0.0.1", 0))  # Ours, and not listening.
        with pytest.raises(TunekitError, match="cannot reach the Dask scheduler"):
            tunekit.tune_all(twice(), scheduler=f"tcp://127.0.0.1:{held.getsockname()[1]}")


def test_a_killed_workers_problem_goes_to_another_with_its_trials(client, on, tmp_path):
    pids, killed, kept = client.run(os.getpid), [], []

    def kill(progress):
        if not killed:
            kept.extend(progress.trials)
            if progress.done == 5:
                killed.append(next(address for address, tasks in client.processing().items() if tasks))
                os.kill(pids[killed[0]], signal.SIGKILL)

    problems = [twice(64, variants=20), twice(128)]
    campaign = tunekit.tune_all(problems, slow_strategy(), table=tmp_path / "t.db", progress=kill, **on)
    assert not campaign.failures
    assert campaign.outcomes[0].worker != killed[0]
    assert [len(result.trials) for result in campaign.results] == [20, 4]
    resumed = [replace(trial, reference="") for trial in campaign.results[0].trials[:5]]  # The winner's gains one.
    assert resumed == [replace(trial, reused=True) for trial in kept]


def test_observers_travel_to_the_workers(on):
    class Meter(Observer):
        units = {"energy": "mJ"}  # noqa: RUF012

        def read(self, running):
            return {"energy": 1 + abs(running.config.params["V"] - 2)}

    table = tunekit.open_table(None)
    (result,) = tunekit.tune_all(
        twice, "exhaustive", table=table, objective="energy", observers=[Meter()], **on
    ).results
    assert (result.best.config.params, table.entries()[0].subject.objective) == ({"V": 2}, "energy")
