"""What is shown follows the objective."""

import base64
import json
import math
import re

import pytest
from report_cases import text_of
from simulated import Simulated

import tunekit
from tunekit import Status, Trial
from tunekit.campaign.outcomes import Campaign, Outcome
from tunekit.cli.display import print_campaign, print_result
from tunekit.report.analysis import TunedProblem

TIMES, ENERGIES = [3.0, 1.0, 1.05, 1.5, 2.0, 2.5], [90, 80, 70, 50, 60, 45]


class Metered(Simulated):
    def __init__(self, times=TIMES, energies=ENERGIES):
        super().__init__(times)
        self.energies = energies

    def open_observers(self, names, given, known):
        return {"energy": "mJ", "power": "W"}

    async def observe(self, configs):
        rows = [(config, self.times[config.params["X"]], self.energies[config.params["X"]]) for config in configs]
        return [Trial(c, Status.ok, (ms,), observed={"energy": (mj,), "power": (mj / ms,)}) for c, ms, mj in rows]


@pytest.fixture
def printed(capsys):
    def printed(shown, show=print_result):
        show(shown)
        return " ".join(capsys.readouterr().out.split())

    return printed


def plots_in(path):
    return " ".join(base64.b64decode(svg).decode() for svg in re.findall(r'base64,([^"]+)', path.read_text("utf-8")))


def test_energy_is_shown_with_its_unit_beside_the_time(printed):
    result = Metered().tune(objective="energy")
    text = printed(result)
    assert "energy, mJ ms power, W Gain Samples 1 X=5 (winner) 45 2.5 18 2.00×" in text
    assert "with 50% less energy than the baseline" in text and "Tuned for the least energy." in text
    assert not re.search("fast|slow|Speed", text + result._repr_html_())
    assert "energy 45 mJ in 2.5 ms, with 50% less energy than the baseline" in repr(result)
    data, frame = result.to_dict(), result.to_dataframe().sort_values("X")
    assert data["objectives"] == [{"formula": "energy", "maximised": False, "unit": "mJ"}]
    assert (data["best"]["value"], data["best"]["time_ms"], data["best"]["readings"]["power"]) == (45, 2.5, 18)
    assert frame.energy.tolist() == frame.value.tolist() == ENERGIES and frame.time_ms.tolist() == TIMES
    campaign = Campaign((Outcome("a", result.subject.device, result), Outcome("b", result.subject.device)), 2, 1.0)
    assert re.search(r"Problem energy, mJ ms Gain .* a 45 2.5 2.00× .*least energy", printed(campaign, print_campaign))
    assert campaign.to_dataframe().value[0] == 45


def test_a_maximised_value_is_the_right_way_up(printed):
    result = Metered().tune(objective="max:power")
    assert "X=1 (winner) 80 1 80 2.67×" in printed(result) and "2.67× the power of the baseline" in printed(result)
    assert [row["value"] for row in result.to_dict()["ranking"]][:2] == pytest.approx([80, 70 / 1.05])


def test_rows_outside_the_limits_come_last_and_are_marked(printed, tmp_path):
    result = Metered(energies=[35, *ENERGIES[1:]]).tune(
        objective="energy", limits="time <= 1.1 * best_time", cold_cache=True, table=tmp_path / "t.db"
    )
    assert [trial.config.params["X"] for trial in result.ranked] == [2, 1, 0, 5, 3, 4] and not result.ties
    assert "X=0 (outside the limits, baseline)" in printed(result)
    assert not any(advice.kind == "unconfirmed" for advice in result.advice)
    for text in (printed(result), text_of(tunekit.write_report(tmp_path / "t.db", tmp_path / "r.html"))):
        assert "2× the energy of the baseline, which is outside the limits" in text
        assert "where time<=1.1*best_time, with cold caches. 4 trials were outside the limits." in text
    assert "energy, mJ" in plots_in(tmp_path / "r.html")


def test_trials_that_were_only_timed_are_no_failures(printed, monkeypatch):
    monkeypatch.setattr("tunekit.search.goal_judge._CHEAP_S", 0)
    times = [1 + row / 4 for row in range(40)]
    result = Metered(times, [10 * ms for ms in times]).tune("random", budget=40, objective="energy", seed=0)
    data = result.to_dict()
    skipped = [row for row in data["trials"] if row["standing"] == "unranked"]
    assert len(skipped) == data["unobserved"] > 10
    assert all(row["status"] == "ok" and row["time_ms"] and row["value"] is None for row in skipped)
    assert f"{len(skipped)} trials were timed but not observed" in printed(result)
    assert "failed" not in result._repr_html_()


@pytest.mark.parametrize(("objective", "value"), [("energy - 60", -15), ("energy - 45", 0), ("energy * X / X", 45)])
def test_values_without_a_ratio_get_no_gain(printed, tmp_path, objective, value):
    result = Metered().tune(objective=objective)
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert math.isnan(result.speedup) and data["speedup"] is None and data["best"]["value"] == pytest.approx(value)
    for text in (printed(result), repr(result), text_of(tunekit.write_report(result, tmp_path / "r.html"))):
        assert f"{value} in 2.5 ms" in text and not re.search(r"\bnan|\binf\b|e[-+]\d\d\b", text)


def test_the_front_is_listed_and_drawn(printed, tmp_path):
    result = Metered().tune(objective=["time", "energy"], table=tmp_path / "t.db")
    assert "Pareto front: Configuration ms energy, mJ power, W X=1 1 80 80 X=2 1.05 70" in printed(result)
    assert [row["values"]["energy"] for row in result.to_dict()["front"]] == [80, 70, 50, 45]
    assert "Pareto front" in result._repr_html_() and result.to_dataframe().front.sum() == 4
    [axes] = tunekit.plot_front(result, objectives=["energy", "time"]).axes
    [front] = [line for line in axes.lines if line.get_label() == "front"]
    assert front.get_xydata().tolist() == [[45, 2.5], [50, 1.5], [70, 1.05], [80, 1]]
    Metered().tune(table=tmp_path / "t.db")
    page = tunekit.write_report(tmp_path / "t.db", tmp_path / "r.html")
    assert "2 problems on 1 kind of device" in text_of(page) and ">front<" in plots_in(page)
    with pytest.raises(tunekit.TunekitError, match="several objectives"):
        tunekit.plot_front(Metered().tune())


def test_trials_that_were_observed_out_of_turn_are_one_run():
    result = Metered().tune(objective="energy", table=(table := tunekit.open_table(None)))
    stored = TunedProblem(result.subject, None, table.trials(result.subject))
    assert stored.clock_s().max() == max(trial.elapsed_s for trial in result.trials)
