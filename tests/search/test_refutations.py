"""A refuted configuration stays so against its reference, whatever else is stored under the launch."""

from dataclasses import replace

import pytest
from simulated import Simulated

import tunekit
from tunekit.measure.blocking import run_inline
from tunekit.records import Config, Status, Trial
from tunekit.search.checking import check
from tunekit.tables.transfer import contents, merge
from tunekit.tables.verdicts import searched, standing


class Call(Simulated):
    """X=2 is the fastest. Calls of one launch differ in reference, in subject, and in what their data shows wrong."""

    def __init__(self, reference="A", subject="first", wrong=()):
        super().__init__([3.0, 2.0, 1.0])
        self.reference, self.subject, self.wrong = reference, subject, wrong

    async def open(self):
        opened = await super().open()
        return replace(opened, subject=replace(opened.subject, id=self.subject), reference=self.reference)

    async def measure(self, configs):
        readings = zip(configs, await self.sample(configs), strict=True)
        return [each if isinstance(each, Trial) else Trial(config, Status.ok, (each,)) for config, each in readings]

    async def sample(self, configs):
        readings = zip(configs, await super().sample(configs), strict=True)
        return [Trial(config, Status.wrong) if config.params["X"] in self.wrong else ms for config, ms in readings]

    def winner(self, table, **options):
        return self.tune(table=table, **options).best.config.params["X"]

    def check(self, table):
        run_inline(check(self, [Config({"X": 2})], table, None))


@pytest.fixture(params=["t.db", "t.jsonl"])
def table(request, tmp_path):
    with tunekit.open_table(tmp_path / request.param) as opened:
        assert Call().winner(opened) == 2
        yield opened


@pytest.mark.parametrize(
    "between",
    [
        lambda table: Call("B").winner(table),
        lambda table: Call("B").winner(table, retune=True),
        lambda table: Call("B", wrong=[2]).winner(table),
        lambda table: Call("B", wrong=[0]).winner(table),
        lambda table: Call("B").check(table),
    ],
)
def test_another_reference_does_not_erase_a_refutation(table, between):
    assert Call(wrong=[2]).winner(table) == 1
    between(table)
    merged = tunekit.open_table(None)
    merge(contents(table), merged)
    assert Call().winner(table) == Call().winner(merged) == 1
    assert len(searched(table, table.entries())) == 1


def test_a_refutation_holds_for_other_floats_but_not_for_other_references(table):
    Call(wrong=[2]).winner(table)
    assert Call(subject="second").winner(table) == 1
    assert Call("B").winner(table) == 2


@pytest.mark.parametrize("subject", ["first", "second"])
def test_retuning_lifts_a_refutation_wherever_it_is_held(table, subject):
    Call(wrong=[2]).winner(table)
    Call("B").winner(table)
    assert [Call(subject=subject).winner(table, retune=retune) for retune in (False, True, False)] == [1, 2, 2]


def test_a_refuted_winner_with_no_successor_stays_refuted(table):
    Call(wrong=[2]).check(table)
    for later in (Call("B"), Call("B", wrong=[2]), Call()):
        later.check(table)
        assert standing(table, table.entries(id="first")[0]).winner is None


def test_a_call_on_which_nothing_works_refutes_nothing(table):
    with pytest.raises(tunekit.TunekitError, match="none of the 3"):
        Call(subject="second", wrong=[0, 1, 2]).winner(table)
    assert Call().winner(table) == Call(subject="second").winner(table) == 2
