import itertools
import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import goal_cases
import numpy as np
import pytest
from shipping_cases import COMMENTED, EDITED, SOURCE, moved, scaling, tell_times, with_winner
from simulated import Simulated, noisy
from typer.testing import CliRunner

import tunekit
from tunekit.campaign.threshold import SlowdownRule
from tunekit.campaign.verifying import THRESHOLD, verify
from tunekit.cli.commands import app
from tunekit.errors import TunekitError
from tunekit.measure.blocking import run_inline
from tunekit.measure.live import LiveMeasurer
from tunekit.records import Config, Status, Trial, Winner
from tunekit.search import retiming
from tunekit.search.slowdown import slowdown_of


@pytest.fixture(autouse=True)
def times(monkeypatch, careless_timing):
    """By the last parameter's value. A test changes them to slow a configuration down."""
    told = {1: 4.0, 2: 3.0, 4: 1.0, 8: 1.0}
    tell_times(monkeypatch, lambda c: told[[1, *c.own_params.values()][-1]] / (1 + len(c.rewrites)))
    monkeypatch.setattr(retiming, "_LEAST_S", 0)
    monkeypatch.setattr(retiming, "_LEAST_ACCUSING_S", 0)
    monkeypatch.setattr(retiming, "_MOST_S", 1.0)
    ticks = itertools.count(step=1 / 16)  # A timing in doubt ends after so many rounds, however busy the machine is.
    monkeypatch.setattr(LiveMeasurer, "clock", lambda self: next(ticks))
    return told


def tuned(problem):
    table = tunekit.open_table(None)
    tunekit.tune(problem, "exhaustive", table=table)
    return table


def finding(problem, table, **options):
    found = verify(problem, table, **options)
    (only,) = found.findings
    assert bool(found) is (only.state == "ok")
    return only


def test_a_slowdown_that_a_second_timing_does_not_show_is_no_slowdown(times, monkeypatch):
    table, close = tuned(scaling()), LiveMeasurer.close
    times[4] = 1.5
    monkeypatch.setattr(LiveMeasurer, "close", lambda self: (times.update({4: 1.0}), close(self)))
    assert finding(scaling(), table).state == "ok"


def test_a_winner_is_timed_beside_its_baseline(times):
    table = tuned(scaling())
    found = finding(scaling(), table)
    assert (found.state, found.time_ms, found.baseline_ms, found.slowdown) == ("ok", 1, 4, pytest.approx(1))
    times[4] *= 1.5
    found = finding(scaling(), table)
    assert (found.state, "from 4.00× to 2.67×" in found.why) == ("slower", True)
    assert finding(scaling(), table, threshold=1.6).state == "ok"
    times[1] *= 1.5
    assert "its baseline has slowed too" in finding(scaling(), table).why
    assert [finding(scaling(), table, absolute=each).state for each in (False, True)] == ["ok", "slower"]


def test_an_update_accepts_new_times_unless_the_baseline_now_wins(times):
    table = tuned(scaling())
    times[4] = 2.0
    assert [finding(scaling(), table, update=each).state for each in (False, True, False)] == ["slower", "ok", "ok"]
    times[4] = 6.0
    assert (finding(scaling(), table, update=True).state, table.entries()[0].winner.best.time_ms) == ("slower", 2)


def test_a_baseline_that_load_held_up_during_the_search_raises_no_alarm():
    table = tuned(scaling())
    (entry,) = table.entries()
    best, baseline = replace(entry.winner.best, samples_ms=(1.0,) * 5), entry.winner.baseline
    table.store(
        entry.subject,
        winner=replace(
            entry.winner, best=best, baseline=replace(baseline, samples_ms=(9.0, 4.0, 8.0, 12.0, 4.0)), finalists=()
        ),
    )
    found = finding(scaling(), table)
    assert (found.state, found.slowdown) == ("ok", pytest.approx(1, abs=0.03))


def test_a_winner_that_is_its_own_baseline_or_one_of_arms_rows_is_verified_too(times, tmp_path, monkeypatch, recwarn):
    times[1] = 0.5
    assert (finding(scaling(), tuned(scaling())).speedup, len(recwarn)) == (1, 0)
    tell_times(monkeypatch, lambda config: 1.0 if config.local_size == (4,) else 2.0)
    problem = tunekit.Problem(
        "kernel void k(global float *x) { x[get_global_id(0)] += 1; }", "k", [np.ones(8, "f4")], 8
    )
    tunekit.tune(problem, "exhaustive", table=tmp_path / "arm.csv")
    found = finding(problem, tmp_path / "arm.csv")
    assert (found.state, found.config.local_size, found.speedup, found.stored_ms) == ("ok", (4,), 2, None)


def test_what_is_missing_or_stale_is_named():
    table = tuned(scaling())
    for held, problem, state, words in [
        (tunekit.open_table(None), scaling(), "missing", "no winner for the kernel k"),
        (table, scaling(n=512), "missing", "the size is n=512"),
        (moved(table, name="Another CPU"), scaling(), "missing", "not Another CPU"),
        (table, scaling(EDITED), "stale", "the source has changed"),
        (table, scaling(build_options="-w"), "stale", "the build options are '-w'"),
        (table, scaling(params={"PER": [1, 2]}), "stale", "no longer among"),
    ]:
        found = finding(problem, held)
        assert (found.state, words in found.why) == (state, True), found


def test_a_wrong_winner_fails_and_the_table_is_left_as_it_was():
    problem = scaling(SOURCE.replace("2 *", "(PER == 2 ? 3 : 2) *"), params={"PER": [1, 2, 4]})
    table = with_winner(tuned(problem), PER=2)
    found, (entry,) = finding(problem, table, update=True), table.entries()
    assert (found.state, "argument 0" in found.why, table.trials(entry.subject)) == ("wrong", True, [])
    table.store(entry.subject, [Trial(entry.winner.best.config, Status.crashed)])
    assert "refuted" in finding(problem, table).why


def test_expected_outputs_and_data_that_shows_nothing_count():
    table, x = tuned(scaling()), scaling().args[1]
    assert finding(scaling(expected={0: 3 * x}), table).state == "wrong"
    found = finding(replace(scaling(), args=[0 * x, 0 * x]), table)
    assert (found.state, "checks nothing" in found.why) == ("error", True)


def test_a_survivor_passes_unless_exact_and_an_update_files_it_anew():
    table, problem = moved(tuned(scaling()), driver="0.1"), scaling(COMMENTED)
    assert finding(problem, table, exact=True).state == "stale"
    assert (list(finding(problem, table).changes), len(table.entries())) == (["comments", "driver"], 1)
    samples = finding(problem, table, update=True).samples
    assert finding(problem, table, exact=True).state == "ok"
    assert len(table.entries()[1].winner.best.samples_ms) == samples


def test_a_rewritten_winner_is_found_without_being_asked_for():
    table = tuned(scaling(rewrite={"restrict"}))
    found = finding(scaling(), table)
    assert (found.state, found.config.rewrites) == ("ok", {"restrict": True})
    assert finding(scaling(), table, rewrite=False).state == "stale"


def test_the_command_verifies_every_stored_size_and_exits_by_the_outcome(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[2] / "examples" / "host", tmp_path / "host"))
    text = Path("scale.toml").read_text().replace("n = 65536", "n = 256")
    Path("scale.toml").write_text(f"local_size = [8]\n{text}")
    for n in (256, 512):
        tunekit.tune(tunekit.load_problem("scale.toml", {"n": n}), "exhaustive", table="t.jsonl")
    before = Path("t.jsonl").read_bytes()

    def run(words):
        return CliRunner().invoke(app, ["verify", *words.split()], catch_exceptions=False)

    result = run("scale.toml --table t.jsonl --json")
    rows = [(row["name"], row["state"], row["speedup"]) for row in json.loads(result.stdout)["findings"]]
    assert (result.exit_code, rows) == (0, [("scale.toml", "ok", 4), ("scale.toml n=512", "ok", 4)])
    result = run("scale.toml typo.toml --table t.jsonl --size 128")
    assert result.exit_code == 1 and "missing: since" in result.stdout and "typo.toml: error" in result.stdout
    assert "Not verified: 2 winner(s) for other sizes" in result.stdout and Path("t.jsonl").read_bytes() == before
    for words, reason in (("--table typo.db", "there is no table"), ("--table t.jsonl --threshold 0.2", "above 1")):
        with pytest.raises(TunekitError, match=reason):
            run(f"scale.toml {words}")


@pytest.mark.parametrize("slowdown", [1, 1.5])
def test_noise_spikes_and_drift_hide_no_slowdown_and_make_none_up(slowdown):
    winner = Winner(*(Trial(Config({"X": row}), Status.ok, (ms,) * 5) for row, ms in ((1, 1.0), (0, 2.0))))
    has_slowed = partial(SlowdownRule(THRESHOLD).has_slowed, winner)
    for seed in range(100):
        now = run_inline(retiming.retime(Simulated([2.0, slowdown], noisy(seed)), winner, has_slowed))
        assert (slowdown_of(winner, now.best, now.baseline, THRESHOLD).factor > THRESHOLD) is (slowdown > 1)
    assert np.isclose(now.best.time_ms, slowdown, rtol=0.3)


@pytest.mark.parametrize("slowdown", [1, 1.5])
@pytest.mark.parametrize("stored_under_load", [False, True])
def test_passes_are_compared_with_those_that_met_the_same_load(slowdown, stored_under_load):
    def trials(passes, factor=1):
        best, baseline = np.array(passes).T
        return Trial(Config({"X": 1}), Status.ok, tuple(factor * best)), Trial(Config(), Status.ok, tuple(baseline))

    quiet, loaded, spiked = (1.0, 4.0), (2.7, 8.0), (1.0, 8.0)
    then, mostly = (loaded, quiet) if stored_under_load else (quiet, loaded)
    winner, fresh = Winner(*trials([then] * 4 + [spiked])), trials([mostly] * 80 + [then] * 20, slowdown)
    found = slowdown_of(winner, *fresh, THRESHOLD)
    assert found.factor == pytest.approx(slowdown, rel=0.03)
    assert stored_under_load or found.longer == pytest.approx(slowdown)


def test_each_goals_winner_is_verified_by_its_own_objective(times):
    times |= {0: 2.0, 1: 1.0, 2: 5.0, 3: 1.0}
    table, problem, meter = goal_cases.tuned(tunekit.open_table(None)), goal_cases.problem(), goal_cases.Meter
    found = verify(problem, table, observers=[meter()]).findings
    assert [(f.name, f.state, f.values) for f in found] == [("k n=64", "ok", ()), ("k n=64 for 'energy'", "ok", (10,))]
    hungrier = {"objective": "energy", "observers": [meter((50, 40, 15, 1))]}
    assert "gain has fallen from 5.00× to 3.33×" in finding(problem, table, **hungrier).why
    states = [finding(problem, table, update=each, **hungrier).state for each in (False, True, False)]
    assert states == ["worse", "ok", "ok"]
    assert finding(problem, table, cold_cache=True).state == "missing"


def test_without_an_observer_the_time_is_judged(times, monkeypatch):
    times |= {0: 2.0, 1: 1.0, 2: 5.0, 3: 1.0}
    observe = LiveMeasurer.observe

    async def observing(self, configs):
        return [replace(t, samples_ms=(times[t.config.params["X"]],)) for t in await observe(self, configs)]

    class Meter(goal_cases.Meter):
        units = {"heat": "mJ"}  # noqa: RUF012

        def read(self, running):
            return {"heat": super().read(running)["energy"]}

    monkeypatch.setattr(LiveMeasurer, "observe", observing)
    table, problem = goal_cases.tuned(tunekit.open_table(None), ["heat"], Meter()), goal_cases.problem()
    found = finding(problem, table)
    assert (found.state, found.why) == ("ok", "no observer reads heat here, so its time was judged")
    assert finding(problem, table, update=True).state == "error"
    times[2] *= 1.5
    assert finding(problem, table).state == "slower"


def test_a_winner_is_timed_in_its_cache_mode_and_held_to_its_error_bound(times, monkeypatch):
    def problem(error):
        source = "kernel void k(global float *y, global const float *e) { y[get_global_id(0)] += 1 + (X == 4) * *e; }"
        args = [np.arange(8, dtype="f4"), np.array([error], "f4")]
        return tunekit.Problem(source, "k", args, 8, local_size=8, params={"X": [1, 4]}, check=tunekit.Tolerance(1, 1))

    table, modes, sample = tunekit.open_table(None), set(), LiveMeasurer.sample
    tunekit.tune(problem(0), "exhaustive", table=table, limits="error < 1e-4", cold_cache=True)
    monkeypatch.setattr(
        LiveMeasurer, "sample", lambda self, configs: modes.add(self.cold_cache) or sample(self, configs)
    )
    assert ([finding(problem(error), table).state for error in (0, 0.01)], modes) == (["ok", "worse"], {True})


def test_samples_too_noisy_to_tell_accuse_nobody_and_quiet_ones_resolve_a_small_threshold():
    def weighed(threshold, best_ms):
        stored, fresh = (
            [Trial(Config({"X": x}), Status.ok, tuple(ms)) for x, ms in enumerate([own, [4.0] * len(own)])]
            for own in ([1.0] * 3, best_ms)
        )
        return SlowdownRule(threshold).weighed(Winner(*stored), slowdown_of(Winner(*stored), *fresh, threshold), False)

    factor, why = weighed(THRESHOLD, [1.0] * 40 + [1.4] * 60)
    assert (factor, "--update" in why) == (1, True)
    assert weighed(1.03, [1.05] * 60)[0] == pytest.approx(1.05)


def test_another_integer_scalar_is_stale_until_it_is_tuned_or_accepted():
    def looping(rounds):
        problem = scaling(SOURCE.replace("*x)", "*x, int rounds)").replace("2 *", "rounds *"))
        return replace(problem, args=[*problem.args, rounds])

    table = tuned(looping(100))
    found = finding(looping(150), table)
    assert (found.state, "argument 2 is now 150, and was 100" in found.why) == ("stale", True)
    assert [finding(looping(150), table, update=each).state for each in (True, False)] == ["ok", "ok"]
    assert [finding(looping(rounds), moved(table, driver="0.1")).state for rounds in (100, 150)] == ["ok", "ok"]


def test_a_size_that_was_not_tuned_again_after_an_edit_is_stale(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[2] / "examples" / "host", tmp_path / "host"))
    text = Path("scale.toml").read_text().replace("n = 65536", "n = 256")
    Path("scale.toml").write_text(f"local_size = [8]\n{text}")
    table = tuned(tunekit.load_problem("scale.toml", {"n": 512}))
    Path("scale.cl").write_text(Path("scale.cl").read_text().replace("i++", "++i"))
    tunekit.tune(tunekit.load_problem("scale.toml"), "exhaustive", table=table)
    found = verify("scale.toml", table).findings
    assert [(each.name, each.state) for each in found] == [("scale.toml", "ok"), ("scale.toml n=512", "stale")]
    assert verify("scale.toml", table, sizes=[{"n": 256}])


def test_the_stored_speed_up_is_the_one_that_the_table_shows():
    table = tuned(scaling())
    (entry,) = table.entries()
    best, baseline = entry.winner.best, entry.winner.baseline
    raced = tuple(replace(each, samples_ms=(ms,) * 3, passes=(0, 1, 2)) for each, ms in ((best, 1.0), (baseline, 4.1)))
    table.store(entry.subject, winner=replace(entry.winner, finalists=raced))
    assert finding(scaling(), table).stored_speedup == 4
