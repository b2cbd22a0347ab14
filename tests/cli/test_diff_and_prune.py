import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from shipping_cases import COMMENTED, EDITED, SOURCE, scaling
from typer.testing import CliRunner

import tunekit
from tunekit.cli.commands import app
from tunekit.errors import InputError
from tunekit.records import Config, DeviceInfo, Status, Trial, Winner
from tunekit.rules.fitting import Fitter
from tunekit.space.planner import Planner

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words, code=0):
    result = CliRunner().invoke(app, ["table", *words.split()], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def store(name, problem, best=1, time_ms=1.0, *, device="GPU", driver="9.1", refuted=False, recipe=True):
    """What a search would store, with no device. `best` is the place of the winner's value. Returns its subject."""
    fitter = Fitter(problem, DeviceInfo(device, driver=driver))
    config = fitter.legal(Config({name: values[best] for name, values in problem.values.items()}))
    made = Planner(fitter.generator).source_of(config).recipe if recipe else None
    baseline, won = Trial(fitter.baseline, Status.ok, (2.0,)), Trial(config, Status.ok, (time_ms,))
    with tunekit.open_table(name) as table:
        trials = [baseline, Trial(config, Status.wrong) if refuted else won]
        table.store(fitter.subject, trials, Winner(won, baseline, recipe=made))
    return fitter.subject


def doomed(words=""):
    return [row["id"] for row in json.loads(run(f"prune t.db --json {words}"))["entries"]]


def test_diff_tells_what_happened_to_each_search():
    for n in (64, 128, 256, 512, 1024, 4096):
        store("old.db", scaling(n=n))
    store("new.jsonl", scaling(n=64))
    store("new.jsonl", scaling(n=128), time_ms=0.5)
    store("new.jsonl", scaling(n=256), best=0)
    store("new.jsonl", scaling(EDITED, n=512), driver="10.0")
    store("new.jsonl", scaling(n=2048))
    store("new.jsonl", scaling(n=4096), refuted=True)
    rows = json.loads(run("diff old.db new.jsonl --json"))
    assert {(row["new"] or row["old"])["sizes"]["n"]: (row["kind"], *row["changes"]) for row in rows} == {
        128: ("retimed",),
        256: ("changed",),
        512: ("changed", "driver", "source"),
        1024: ("removed",),
        2048: ("added",),
        4096: ("changed",),
    }
    text = run("diff old.db new.jsonl --exit-code", code=1)
    assert "2.00× → 4.00×" in text and "local=8 PER=4 → local=8 PER=1" in text and "→ refuted" in text
    assert text.endswith("1 added, 1 removed, 3 changed, 1 retimed, 1 same.\n")


def test_a_table_does_not_differ_from_its_copy_of_another_kind():
    store("t.db", scaling())
    run("merge t.db --into copy.jsonl")
    assert run("diff t.db copy.jsonl --exit-code") == "The tables hold the same 1 search(es).\n"
    shutil.copy(ROOT / "tests" / "fixtures" / "acl-wbsm.csv", "arm.csv")
    run("import arm.csv --into arm.db")
    assert run("diff arm.csv arm.db --json") == "[]\n"


@pytest.mark.parametrize("name", ["t.db", "t.jsonl"])
def test_prune_only_lists_until_it_is_told_to_go_ahead(name):
    old = store(name, scaling())
    with tunekit.open_table(name) as table:
        table.store(replace(old, id="its checks"), [Trial(Config(), Status.ok, strategy="check")])
    kept = [store(name, scaling(n=512)), store(name, scaling(EDITED))]
    before = Path(name).read_bytes()
    listed = run(f"prune {name}")
    assert old.id[:8] in listed and "the source has changed" in listed and Path(name).read_bytes() == before
    assert "Removed 2 superseded entries" in run(f"prune {name} --yes")
    with tunekit.open_table(name) as table:
        assert [(entry.subject, len(table.trials(entry.subject))) for entry in table.entries()] == [
            (s, 2) for s in kept
        ]
    assert old.id.encode() not in Path(name).read_bytes()
    assert run(f"prune {name} --yes") == "Nothing is superseded.\n"


def test_prune_keeps_what_may_still_be_in_use():
    store("t.db", scaling())
    store("t.db", scaling(build_options="-DOTHER"))
    store("t.db", scaling(rewrite=True))
    store("t.db", scaling(local_size=16))
    store("t.db", scaling(config_id="another layer"))
    store("t.db", scaling(EDITED), device="Another GPU")
    store("t.db", scaling(EDITED), refuted=True)
    store("t.db", scaling(COMMENTED), recipe=False)
    store("t.db", replace(scaling(SOURCE + "kernel void j() {}"), args=[a.astype("f8") for a in scaling().args]))
    assert doomed() == []


def test_the_newest_driver_stays_whichever_was_stored_last():
    _, old = store("t.db", scaling(), driver="10.0"), store("t.db", scaling(), driver="9.1", recipe=False)
    assert (doomed(), doomed("--keep-drivers")) == ([old.id], [])


def test_a_current_source_supersedes_a_later_one():
    shutil.copytree(ROOT / "examples" / "host", "host")
    problem = tunekit.load_problem("host/scale.toml")
    current = store("t.db", problem)
    reverted = store("t.db", replace(problem, source=problem.text({}).replace("i++", "++i")))
    assert (doomed(), doomed("--current host/scale.toml")) == ([current.id], [reverted.id])


def found_wrong(name, subject, config, reference="r"):
    with tunekit.open_table(name) as table:
        table.store(subject, [Trial(Config(), Status.ok, (1.0,)), Trial(config, Status.wrong, reference=reference)])


def best_of(name, subject):
    with tunekit.open_table(name) as table:
        return table.entries(id=subject.id)[0].winner.best.config


@pytest.mark.parametrize(("source", "exported"), [(SOURCE, 1), (EDITED, 2)])
def test_what_a_search_with_rewrites_found_wrong_is_not_exported_from_one_without(source, exported):
    plain, rewriting = store("t.db", scaling()), store("t.db", scaling(source, rewrite=True), best=0)
    found_wrong("t.db", rewriting, best_of("t.db", plain))
    assert f"Wrote {exported} winner(s)" in run("export t.h --table t.db")


@pytest.mark.parametrize("order", ["a.db b.db", "b.db a.db"])
def test_tables_that_are_merged_into_arms_file_judge_each_other(order):
    subject = store("a.db", scaling(params={}, sizes={"n": 256, "PER": 1}))
    found_wrong("b.db", replace(subject, id="other floats"), best_of("a.db", subject))
    assert "it is refuted" in run(f"merge {order} --into arm.csv") and not Path("arm.csv").exists()


def held(name):
    with tunekit.open_table(name) as table:
        return [entry.subject for entry in table.entries()]


@pytest.mark.parametrize(("name", "size"), [("t.db", "n=512"), ("t.jsonl", "512")])
def test_remove_lists_one_size_and_then_removes_only_that(name, size):
    small, large, other = store(name, scaling()), store(name, scaling(n=512)), store(name, scaling(n=512), device="NPU")
    before, words = Path(name).read_bytes(), f"remove {name} --problem k --size {size} --device gpu"
    assert large.id[:8] in run(words) and Path(name).read_bytes() == before
    assert [row["id"] for row in json.loads(run(f"{words} --json"))["entries"]] == [large.id]
    assert "Removed 1 entry." in run(f"{words} --yes") and held(name) == [small, other]
    assert "Removed 2 entries." in run(f"remove {name} --problem k --yes") and held(name) == []


@pytest.mark.parametrize(
    "words", ["", "--problem= --size 256", "--size=", "--size n=1", "--size m=256", "--size 256x1", "--size =,"]
)
def test_remove_takes_nothing_that_was_not_named(words):
    subject = store("t.db", scaling())
    with pytest.raises(InputError, match="table show"):
        run(f"remove t.db --yes {words}")
    assert held("t.db") == [subject]


def test_remove_keeps_the_refutation_of_a_winner_that_stays():
    subject = store("t.db", scaling())
    found_wrong("t.db", replace(subject, id="other", sizes={"n": 1}), best_of("t.db", subject))
    for count in ("1 entry", "0 entries"):
        assert f"Removed {count}." in run("remove t.db --size n=1 --yes")
        assert [row["state"] for row in json.loads(run("show t.db --json"))] == ["refuted", "checked only"]
    assert "Removed 2 entries." in run("remove t.db --problem k --yes")


def test_remove_takes_a_row_from_arms_file():
    shutil.copy(ROOT / "tests" / "fixtures" / "acl-wbsm.csv", "arm.csv")
    run("remove arm.csv --problem pool_g76_MP10 --yes")
    assert Path("arm.csv").read_text() == "lws wbsm\ngemm_5th Gen_MP7;4;2;1;-2\n"
