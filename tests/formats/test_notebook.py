import sys

import pytest
from report_cases import made_up

from tunekit import TunekitError
from tunekit.campaign.outcomes import Campaign, Outcome


def test_a_result_shows_as_a_short_table_of_text():
    html = made_up(kernel="<b>blur")._repr_html_()
    assert "&lt;b&gt;blur on Abacus: 10.00×" in html and "<b>" not in html
    assert html.count("<tr>") == 12 and "(baseline)" in html


def test_a_dataframe_has_a_row_per_trial():
    result = made_up(param="status")
    frame = result.to_dataframe()
    assert frame["param_status"].tolist() == [trial.config.params["status"] for trial in result.trials]
    assert frame["time_ms"].isna().tolist() == (frame["status"] != "ok").tolist() == [not t.ok for t in result.trials]
    (winner,) = frame[frame["winner"]].to_dict("records")
    assert (winner["time_ms"], winner["per ms"]) == (result.best.time_ms, 1 / result.best.time_ms)


def test_a_campaign_has_a_row_per_outcome():
    result = made_up()
    device = result.subject.device
    campaign = Campaign((Outcome("bad", device, error="<why>\nmore"), Outcome("blur", device, result)), 2, 1.0)
    frame = campaign.to_dataframe()
    assert frame["speedup"].isna().tolist() == [True, False]
    assert (frame["n"][1], frame["error"][0]) == (64, "<why>\nmore")
    assert "failed: &lt;why&gt;</td>" in campaign._repr_html_()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(TunekitError, match="report extra"):
        made_up().to_dataframe()
