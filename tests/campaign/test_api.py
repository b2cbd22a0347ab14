import sys
from dataclasses import replace

import anyio
import pytest
from campaign_cases import SOURCE, sweep_file, twice

import tunekit
from tunekit import TunekitError


def test_a_campaign_fills_one_table_past_a_broken_problem_and_resumes(tmp_path):
    problems, table = [twice(source=SOURCE + " nonsense"), sweep_file(tmp_path)], tmp_path / "t.db"
    campaign = tunekit.tune_all(problems, table=table)
    assert "nonsense" in campaign.failures[0].error
    assert [(r.subject.sizes["n"], len(r.trials)) for r in campaign.results] == [(64, 2), (128, 2), (256, 2)]
    with tunekit.open_table(table) as opened:
        assert sum(entry.winner is not None for entry in opened.entries()) == 3
    again = tunekit.tune_all(problems[1], table=table)
    assert all(trial.reused for result in again.results for trial in result.trials)
    assert [r.best.config for r in again.results] == [r.best.config for r in campaign.results]


def test_every_local_device_gets_the_problem_once():
    devices = tunekit.list_devices()
    campaign = tunekit.tune_all(twice(), device=["all", devices[0], devices[0].address])
    assert sorted(r.subject.device.identity for r in campaign.results) == sorted({d.identity for d in devices})
    assert not campaign.failures


class Guided(tunekit.Strategy):
    def start(self, search):
        super().start(search)
        search.priors()

    def ask(self, count):
        return (~self.search.taken).nonzero()[0][:count]


@pytest.mark.parametrize(
    ("strategy", "options", "stops"),
    [
        (Guided(), {"patience": 5}, True),
        (Guided(), {"patience": None}, False),
        (Guided(), {"patience": 5, "warm_start": False}, False),
        ("exhaustive", {"patience": 5}, False),
    ],
)
def test_only_a_search_that_earlier_shapes_guide_stops_early(strategy, options, stops):
    first, second = tunekit.tune_all([twice(64, variants=80), twice(128, variants=80)], strategy, **options).results
    assert len(first.trials) == 80
    assert (len(second.trials) < 80) == stops


def test_a_search_that_stopped_early_is_finished_when_resumed():
    problems, table = [twice(64, variants=80), twice(128, variants=80)], tunekit.open_table(None)
    before, after = (tunekit.tune_all(problems, Guided(), table=table, patience=5).results[1] for _ in range(2))
    assert [replace(trial, reused=True) for trial in before.trials] == list(after.trials)


def test_a_cancelled_campaign_keeps_what_it_measured():
    table = tunekit.open_table(None)

    async def main():
        with anyio.CancelScope() as scope:
            await tunekit.atune_all([twice(64), twice(128)], table=table, progress=lambda _: scope.cancel())
        return scope.cancelled_caught

    assert anyio.run(main, backend="trio")
    (entry,) = table.entries()
    assert entry.winner is None and table.trials(entry.subject)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget must be"),
        ({"patience": -1}, "patience must be"),
        ({"strategy": "rapit"}, "did you mean 'rapid'"),
        ({"devise": "all"}, "no option 'devise'"),
        ({"device": "no such thing"}, "no device matches"),
        ({"scheduler": ""}, "must be an address"),
    ],
)
def test_a_bad_option_is_one_error_and_not_one_per_problem(options, message):
    with pytest.raises(TunekitError, match=message):
        tunekit.tune_all([twice(64), twice(128)], **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "tunekit.campaign.cluster", raising=False)
    with pytest.raises(TunekitError, match="cluster extra"):
        tunekit.tune_all(twice(), scheduler=object())
