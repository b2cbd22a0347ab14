import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from report_cases import made_up, text_of
from typer.testing import CliRunner

import tunekit
from tunekit import TunekitError
from tunekit.campaign.outcomes import Campaign, Outcome
from tunekit.cli.commands import app
from tunekit.records import Status, Winner
from tunekit.report import page
from tunekit.report.page import check_report

FIXTURES = Path(__file__).parents[1] / "fixtures"
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = '</pre><script>document.title="ran"</script><img src=x.png><i>$\\alpha$ &amp; {{7*7}}'
# Opens the report as it is, less its own policy, so that only its content keeps it quiet.
PROBE = """<iframe src="report.html" onload="look(this.contentWindow)"></iframe><pre id="seen"></pre><script>
function look(view) {
  const page = view.document, all = (query, root = page) => [...root.querySelectorAll(query)];
  const svg = image => new DOMParser().parseFromString(
    new TextDecoder().decode(Uint8Array.from(atob(image.src.split(",")[1]), c => c.charCodeAt(0))), "image/svg+xml");
  seen.textContent = JSON.stringify({
    title: page.title, text: page.body.textContent, foreign: all("script, i").length,
    links: all("[src], [href]").map(each => (each.getAttribute("src") || each.getAttribute("href")).slice(0, 5)),
    fetched: view.performance.getEntriesByType("resource").length,
    drawn: all("img").filter(image => image.naturalWidth).map(image => image.alt),
    labels: all("img").flatMap(image => all("text", svg(image)).map(text => text.textContent)),
  });
}</script>"""
LAYOUT = """<pre id="seen"></pre><script>const found = {};
function look(frame) {
  const all = query => [...frame.contentDocument.querySelectorAll(query)];
  all("section").forEach(section => section.style.contentVisibility = "visible");
  const tops = all("figure").map(figure => figure.offsetTop);
  found[frame.width] = {
    plots: [...new Set(tops)].map(top => tops.filter(each => each == top).length),
    overflowing: all("html, section, .scroll").filter(each => each.scrollWidth > each.clientWidth)
      .map(each => each.textContent.slice(0, 40)),
  };
  seen.textContent = JSON.stringify(found);
}</script>""" + "".join(f'<iframe src="report.html" width={w} onload="look(this)"></iframe>' for w in (1280, 1024, 360))


def probed(tmp_path, probe):
    """What the script in `probe` has seen."""
    (tmp_path / "probe.html").write_text(probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.S)[1]))


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_in_a_browser_names_and_logs_stay_text_and_nothing_is_fetched(tmp_path):
    result = made_up(kernel=f"k{MARKUP}", device=f"d{MARKUP}", param="$\\nope{$<i>核", log=f"\x1b[1merror: {MARKUP}\0")
    report = tunekit.write_report(replace(result, notes=(f"n{MARKUP}",)), tmp_path / "report.html")
    open_page, policies = re.subn(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", report.read_text("utf-8"))
    report.write_text(open_page, "utf-8")
    seen = probed(tmp_path, PROBE)
    assert (policies, seen["title"], seen["foreign"], seen["fetched"]) == (1, "tunekit report", 0, 0)
    assert all(f"{start}{MARKUP}" in seen["text"] for start in ("k", "d", "n", "error: "))
    assert all(link.startswith(("#", "data:")) for link in seen["links"])
    assert seen["drawn"] == ["Best so far", "Local sizes", "What matters", "Finalists"]
    assert "$\\nope{$<i>核" in seen["labels"]
    assert not any("mathdefault" in label for label in seen["labels"])


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_on_a_laptop_a_tablet_and_a_phone_plots_fill_their_rows_and_nothing_overflows(tmp_path):
    tunekit.write_report(made_up(kernel="a_long_name_" * 5, param="A_LONG_PARAMETER_" * 4), tmp_path / "report.html")
    assert probed(tmp_path, LAYOUT) == {
        "1280": {"plots": [4], "overflowing": []},
        "1024": {"plots": [2, 2], "overflowing": []},
        "360": {"plots": [1, 1, 1, 1], "overflowing": []},
    }


def test_a_campaign_shows_each_device_apart_with_its_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_PLOTTED", 0)
    first, second = made_up(), made_up(device="Slide rule")
    outcomes = [Outcome("blur", r.subject.device, r) for r in (first, second)]
    campaign = Campaign((*outcomes, Outcome("bad.toml", first.subject.device, error="no such key")), 3, 1.0)
    text = text_of(tunekit.write_report(campaign, tmp_path / "r.html"))
    assert "bad.toml on Abacus no such key" in text
    assert re.search(r"Abacus Beads, driver 7.1.* 10.00× .*Slide rule Beads, driver 7.1.* 10.00×", text)
    assert "5 build_failed error: no such thing" in text and "For its plots, add --problem" in text
    assert "Abacus" not in text_of(tunekit.write_report(campaign, tmp_path / "r.html", device="slide"))


def test_a_hundred_thousand_trials_make_a_small_page(tmp_path):
    report = tunekit.write_report(made_up(repeats=5556), tmp_path / "r.html")
    assert "100,008 trials" in text_of(report)
    assert report.stat().st_size < 300_000


def test_unfinished_and_wholly_failed_searches_are_shown(tmp_path):
    table, result = tunekit.open_table(None), made_up()
    table.store(result.subject, result.trials[:1])
    table.store(made_up("other").subject, [trial for trial in result.trials if not trial.ok])
    assert text_of(tunekit.write_report(table, tmp_path / "r.html")).count("no winner yet") == 2


@pytest.mark.parametrize("name", ["table-v1.jsonl", "acl-wbsm.csv"])
def test_the_command_reports_each_problem_of_a_table(name, tmp_path):
    table, output = shutil.copy(FIXTURES / name, tmp_path), tmp_path / "new folder" / "é.html"
    assert CliRunner().invoke(app, ["report", table, "-o", str(output)], catch_exceptions=False).exit_code == 0
    with tunekit.open_table(table) as opened:
        assert output.read_text("utf-8").count('class="problem"') == len(opened.entries()) > 0


@pytest.mark.parametrize(("name", "message"), [("t.db", "is an HTML file"), ("index.html", "not a tunekit report")])
def test_only_a_report_is_overwritten(name, message, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(TunekitError, match=message):
        tunekit.write_report(made_up(), tmp_path / name)
    assert (tmp_path / name).read_text() == "precious"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.db", {}, "nothing to report: missing.db is missing"),
        ([], {}, "nothing to report"),
        (3, {}, "not int"),
        (made_up(), {"problem": "sharpen"}, "matches 'sharpen'"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(source, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TunekitError, match=message):
        tunekit.write_report(source, **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(TunekitError, match="needs the package jinja2; install tunekit's report extra"):
        tunekit.write_report(made_up(), tmp_path / "r.html")


def test_a_refuted_winner_and_mere_checks_are_not_reported_as_results(tmp_path):
    table, result = tunekit.open_table(None), made_up()
    table.store(result.subject, [result.baseline, replace(result.best, status=Status.wrong)], Winner(result.best))
    table.store(made_up("checked").subject, [replace(result.best, strategy="check")])
    text = text_of(tunekit.write_report(table, tmp_path / "report.html"))
    assert "1 problem on" in text and "is refuted" in text and "no winner" in text


def test_a_name_that_no_file_can_have():
    with pytest.raises(TunekitError, match="cannot name a file"):
        check_report("a\0b.html")
    assert check_report("~no-such-user/a.html").parts[0] == "~no-such-user"
