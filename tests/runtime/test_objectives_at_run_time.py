from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from goal_cases import FASTEST, SOURCE, THRIFTIEST, WRONG, Meter, problem, tuned, x_of
from shipping_cases import moved

import tunekit
from tunekit import Tuner
from tunekit.errors import InputError
from tunekit.runtime.trials import Trials


@pytest.fixture
def table(favour):
    favour(X=FASTEST)
    return tunekit.open_table(None)


def answer(queue, table, given=None, **options):
    return Tuner(table, **{"tune_new": False, **options}).prepare(queue, given or problem()).answer


def test_each_tuner_gets_its_own_goals_winner_wherever_it_comes_from(queue, table):
    tuned(table)
    for held, given, origin in [
        (table, problem(), "stored"),
        (table, problem(source=f"// Edited.\n{SOURCE}"), "stored"),
        (table, problem(128), "nearest"),
        (moved(table, name="Another", kind=table.entries()[0].subject.device.kind), problem(), "similar"),
    ]:
        found = [answer(queue, held, given, objective=goal) for goal in (None, "energy")]
        assert [(each.origin, x_of(each)) for each in found] == [(origin, FASTEST), (origin, THRIFTIEST)]


@pytest.mark.parametrize("options", [{}, {"cold_cache": True}, {"objective": "energy", "limits": "time < 9"}])
def test_a_miss_names_the_other_goals(queue, table, options):
    found = answer(queue, tuned(table, ["energy"]), **options)
    assert (found.origin, x_of(found), found.changes) == ("driver", 0, ("objective",))
    assert "it has this launch for 'energy', not '" in found.why


def test_a_tuner_tunes_for_its_goal_beside_the_winner_for_time(queue, table, monkeypatch):
    found = answer(queue, tuned(table, ["time"]), tune_new=True, objective="energy", observers=[Meter()])
    assert (found.origin, x_of(found)) == ("tuned", THRIFTIEST)
    monkeypatch.delattr(Trials, "check")
    assert [x_of(answer(queue, table, objective=goal)) for goal in ("time", "energy")] == [FASTEST, THRIFTIEST]


def test_another_goals_refutation_counts(queue, table):
    fastest, thriftiest = (entry for entry in tuned(table).entries() if entry.winner)
    (wrong,) = (trial for trial in table.trials(fastest.subject) if x_of(trial) == WRONG)
    table.store(fastest.subject, [replace(wrong, config=thriftiest.winner.best.config)])
    assert x_of(answer(queue, table, objective="energy")) == 0


def test_what_cannot_serve_a_goal_is_refused(queue, tmp_path):
    with pytest.raises(InputError, match="none for 'energy'"):
        Tuner(tmp_path / "arm.csv", objective="energy")
    with (
        pytest.raises(InputError, match="none for 'time; cold cache'"),
        tunekit.run(tmp_path / "a.csv", cold_cache=True),
    ):
        pass
    with pytest.raises(InputError, match="'watts' is no reading"):
        answer(queue, ":memory:", tune_new=True, objective="watts")


def test_a_run_tunes_for_its_goal_and_says_so(queue, tmp_path, careless_timing):
    program = cl.Program(queue.context, "kernel void k(global int *x) { x[get_global_id(0)] += 1; }").build()
    x = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(64, dtype=np.int32))
    with tunekit.run(tmp_path / "t.db", cold_cache=True, budget=2, rewrite=False, quiet=True) as report:
        cl.Kernel(program, "k")(queue, (64,), None, x).wait()
    assert "winners for 'time; cold cache' cover 100%" in report.text and "if caches are cold" in report.text
    assert [e.subject.objective for e in tunekit.open_table(tmp_path / "t.db").entries()] == ["time; cold cache"]
    with tunekit.run(tmp_path / "t.db", tune_for=0, rewrite=False, quiet=True) as report:
        cl.Kernel(program, "k")(queue, (64,), None, x).wait()
    assert "winners cover 0%" in report.text
