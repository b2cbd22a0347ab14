"""On a real device: what is said of a winner, and that a table says the same."""

import json
from dataclasses import replace

import numpy as np
import pytest
from report_cases import text_of

import tunekit
from tunekit.cli.display import print_result
from tunekit.records import Details
from tunekit.search.summary import Summary

N = 4096
SOURCE = """kernel void k(global float *y, global const float *x, local float *staged) {
    local float fixed[256];
    int i = get_global_id(0), l = get_local_id(0);
    staged[l] = fixed[l] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = staged[B - 1 - l] * fixed[B - 1 - l];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = staged[l] + fixed[l];
}"""
METRICS = {"GB/s": "8 * n / time_ms / 1e6", "groups per ms": lambda n, B, time_ms: n / B / time_ms}


def problem(metrics=METRICS):
    x = np.random.default_rng(0).random(N, np.float32)
    args, params = [0 * x, x, tunekit.Local("4 * B")], {"B": [32, 64, 96, 160]}
    return tunekit.Problem(SOURCE, "k", args, N, params=params, local_size="B", sizes={"n": N}, metrics=metrics)


def stored(path):
    with tunekit.open_table(path) as table:
        (entry,) = table.entries()
        return Summary(entry.subject, entry.winner, table.trials(entry.subject))


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    path = tmp_path_factory.mktemp("details") / "t.jsonl"
    return tunekit.tune(problem(), "exhaustive", table=path), path


def test_local_memory_counts_the_kernels_own_and_its_arguments(tuned):
    result, _ = tuned
    needed = 4 * 256 + 4 * result.best.config.params["B"]
    assert needed <= result.details.usage.local_bytes < needed + 512  # Drivers align it.


def test_the_share_of_the_copy_rate_follows_from_the_bandwidth(tuned):
    data = json.loads(json.dumps(tuned[0].to_dict(), allow_nan=False))
    usage = data["usage"]
    assert usage["copy_share"] == pytest.approx(data["best"]["metrics"]["GB/s"] / usage["copy_gb_per_s"])


def test_values_that_do_not_divide_the_range_are_told_of_once(tuned, capsys):
    result, _ = tuned
    assert any("B=96, 160 were never legal" in note and "bounds_checked" in note for note in result.notes)
    print_result(result)
    assert capsys.readouterr().out.count("bounds_checked") == 1


def test_the_terminal_a_notebook_and_a_tables_page_say_the_same(tuned, capsys, tmp_path):
    result, path = tuned
    summary, lines = result.summary, result.summary.lines(6)
    assert stored(path).lines(6) == lines and all(all(line.figures) for line in lines)
    print_result(result)
    (notebook := tmp_path / "notebook.html").write_text(result._repr_html_(), "utf-8")
    page = tunekit.write_report(path, tmp_path / "r.html")
    said = [summary.verdict, *summary.usage, *map(str, result.advice), *(" ".join(line.figures) for line in lines)]
    assert len(summary.usage) == 2
    for text in (" ".join(capsys.readouterr().out.split()), text_of(notebook), text_of(page)):
        assert [sentence for sentence in [*said, *METRICS] if sentence not in text] == []


def test_the_copy_rate_is_timed_only_when_needed_and_only_once(tmp_path):
    path = tmp_path / "t.db"
    assert tunekit.tune(problem({}), budget=1, table=path).details.usage.copy_gb_per_s is None
    rates = [tunekit.tune(problem(), budget=1, table=path).details.usage.copy_gb_per_s for _ in range(2)]
    assert rates[0] == rates[1] == stored(path).details.usage.copy_gb_per_s > 0


def test_a_winner_stored_without_details_still_shows(tuned):
    old = replace(stored(tuned[1]), winner=replace(stored(tuned[1]).winner, details=Details()))
    assert old.usage == [] and old.headings == ["ms", "Speed-up", "Samples"] and len(old.lines(6)) == 2


def test_a_metric_that_fails_costs_no_search_and_is_named():
    result = tunekit.tune(problem({"odd": lambda time_ms: time_ms / 0}), budget=1)
    assert result.metrics() == {} and any("ZeroDivisionError" in note for note in result.to_dict()["notes"])


def test_an_expression_in_a_table_is_only_data(tuned, tmp_path):
    summary, marker = stored(tuned[1]), tmp_path / "ran"
    details = Details(metrics={"bad": f"open({str(marker)!r}, 'w')", "good": "2 * B"})
    summary = replace(summary, winner=replace(summary.winner, details=details))
    assert summary.metrics(summary.winner.best).keys() == {"good"} and not marker.exists()
