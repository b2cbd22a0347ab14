import json
import sys
from itertools import product

import pytest
from typer.testing import CliRunner

import tunekit
from tunekit.cli.commands import app
from tunekit.errors import InputError
from tunekit.records import Config, DeviceInfo, Status, Subject, Trial, Winner
from tunekit.rules.files import format_rules, load_rules
from tunekit.rules.learning.lessons import learn

DEVICE = DeviceInfo("Mali-G76")
NATIVE = Config({"KIND": "native", "M0": 1, "N0": 4, "K0": 4, "H0": 1}, (4, 4))
PACKED = Config({"KIND": "reshaped_only_rhs", "M0": 4, "N0": 4, "K0": 4, "H0": 2}, (8, 8))


def gemm(m, n=64, dtype="float32"):
    sizes = {"m": m, "n": n, "k": 64, "batch": 1, "dtype": dtype}
    return Subject(f"{m} {n} {dtype}", "", "", "", "mm", DEVICE, (n, m), sizes, "gemm")


def table_of(times, path=None):
    table = tunekit.open_table(path)
    for subject, row in times.items():
        trials = [Trial(c, Status.ok, (t,)) if t else Trial(c, Status.wrong) for c, t in row.items()]
        table.store(subject, trials)
    return table


def by_rows():
    return {gemm(m, n): {NATIVE: 1, PACKED: 2 if m < 10 else 0.5} for m, n in product((1, 2, 256, 512), (64, 128))}


def first(rules, subject):
    return next((config for rule in rules for config, _ in rule.answers(subject)), None)


def test_it_chooses_for_unseen_shapes_and_beats_one_configuration():
    (lesson,) = learn(table_of(by_rows()))
    assert [first([lesson.rule], gemm(m, 100)) for m in (3, 400)] == [NATIVE, PACKED]
    assert first([lesson.rule], gemm(3, dtype="float16")) is None
    assert (lesson.slowdown, lesson.measured, lesson.shapes) == (1, 1, 8)
    assert lesson.single > 1.4


def test_checks_change_no_lesson():
    table = table_of(by_rows())
    before = learn(table)
    table.store(gemm(7), [Trial(config, Status.ok, (1.0,), strategy="check") for config in (NATIVE, PACKED)])
    table.store(gemm(1), [Trial(Config(NATIVE.params, (2, 2)), Status.ok, strategy="check")])
    assert learn(table) == before


def test_no_leaf_holds_a_refuted_winner():
    table = table_of({gemm(m): {NATIVE: 50, PACKED: 1} for m in range(1, 9)})
    table.store(gemm(4), [Trial(PACKED, Status.wrong)], Winner(Trial(PACKED, Status.ok, (1.0,))))
    assert first([lesson.rule for lesson in learn(table)], gemm(4)) == NATIVE


@pytest.mark.parametrize("rare", [10, None])
def test_it_minimises_lost_time_not_errors(rare):
    """NATIVE wins most often, by a hair, and once is far slower or wrong."""
    times = {gemm(m): {NATIVE: rare if m == 3 else 1, PACKED: 1.01, Config(PACKED.params): 2} for m in range(1, 5)}
    (lesson,) = learn(table_of(times), max_leaves=1)
    assert first([lesson.rule], gemm(9)) == PACKED
    assert lesson.worst > 9  # Left out, that shape cannot warn of itself.


def with_defaults(unfinished=0):
    """The defaults follow m and win on few rows. On many, PACKED is twice as fast."""
    own = {m: Config(NATIVE.params | {"M0": min(m, 8)}) for m in (1, 2, 4, 8, 4096, 8192)}
    table = tunekit.open_table(None)
    for (m, default), n in product(own.items(), (64, 128)):
        times = dict.fromkeys(own.values(), 3) | {default: 1, PACKED: 3 if m < 64 else 0.5}
        trials = [Trial(config, Status.ok, (time,)) for config, time in times.items()]
        winner = Winner(min(trials, key=lambda trial: trial.time_ms), Trial(default, Status.ok, (1,)))
        table.store(gemm(m, n), trials, None if m == unfinished else winner)
    return table


def test_a_leaf_keeps_the_problems_defaults_where_they_win(tmp_path):
    (lesson,) = learn(with_defaults(), max_leaves=2)
    assert lesson.slowdown == 1
    assert lesson.single > 2  # The defaults are no single configuration.
    (tmp_path / "rules.toml").write_text(format_rules([lesson.rule]))
    (rule,) = load_rules(tmp_path / "rules.toml")
    assert [[config for config, _ in rule.answers(gemm(m))] for m in (3, 5000)] == [[Config()], [PACKED]]


@pytest.mark.parametrize(("unfinished", "for_mlgo"), [(2, False), (0, True)])
def test_no_leaf_names_the_defaults_if_one_is_unknown_or_the_rules_are_for_mlgo(unfinished, for_mlgo):
    (lesson,) = learn(with_defaults(unfinished), for_mlgo=for_mlgo)
    assert first([lesson.rule], gemm(3)).params["KIND"] == "native"


def test_without_named_sizes_it_reads_the_global_size():
    wide, subjects = (
        Config({}, (64,)),
        [Subject(str(n), "", "", "", "k", DEVICE, (n,)) for n in (64, 128, 2**16, 2**17)],
    )
    (lesson,) = learn(table_of({s: {Config(): 1, wide: 0.5 if s.global_size[0] > 999 else 2} for s in subjects}))
    assert [first([lesson.rule], subject) for subject in subjects] == [Config(), Config(), wide, wide]


def test_the_command_saves_rules_and_mlgo_that_need_no_scikit_learn(tmp_path, monkeypatch):
    table, rules, mlgo = (tmp_path / name for name in ("t.db", "rules.toml", "gemm.mlgo"))
    table_of(by_rows(), table).close()
    words = ["learn", str(table), "-o", str(rules), "--mlgo-file", str(mlgo), "--json"]
    printed = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert (printed["trees"][0]["slowdown"], printed["rules"]) == (1, rules.read_text())
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    for path in (rules, mlgo):
        assert [first(load_rules(path), gemm(m)).params["KIND"] for m in (1, 999)] == ["native", "reshaped_only_rhs"]
    with pytest.raises(InputError, match="learn extra: pip install"):
        learn(table)
    with pytest.raises(InputError, match="something other than learned rules"):
        CliRunner().invoke(app, ["learn", str(table), "-o", str(table)], catch_exceptions=False)


def test_bad_input():
    few = table_of(dict(list(by_rows().items())[:2]))
    for options, message in [({}, "tune more shapes"), ({"kernel": "gem"}, "mean 'gemm'"), ({"max_leaves": 0}, "1 to")]:
        with pytest.raises(InputError, match=message):
            learn(few, **options)
