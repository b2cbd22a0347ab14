"""A refutation holds for its whole launch, whichever entry of that launch has it."""

from dataclasses import replace

import pytest

from tunekit.errors import InputError
from tunekit.records import Status, Trial, Winner
from tunekit.tables import open_table
from tunekit.tables.export import export
from tunekit.tables.transfer import contents, merge
from tunekit.tables.verdicts import annex_of, standing
from tunekit.testing.tables import sample_subject, sample_trial

OWN = sample_subject()
SIBLING = replace(OWN, id="other floats")
FAST, SLOW = (replace(sample_trial(extent, ms), reference="r") for extent, ms in ((8, 1.0), (2, 2.0)))
WRONG = Trial(FAST.config, Status.wrong, reference="r")


def table_of(best, *sibling_trials, sibling=SIBLING):
    table = open_table(None)
    table.store(OWN, [best], Winner(best))
    table.store(sample_subject("between"))
    if sibling_trials:
        table.store(sibling, sibling_trials)
    return table


def served(table):
    winner = standing(table, table.entries(id=OWN.id)[0]).winner
    return winner and winner.best


@pytest.mark.parametrize("name", ["out.csv", "out.h"])
@pytest.mark.parametrize(("sibling", "trials"), [(SIBLING, [SLOW, WRONG]), (annex_of(OWN, "r"), [WRONG])])
def test_no_export_holds_such_a_winner(tmp_path, name, sibling, trials):
    table = table_of(FAST, *trials, sibling=sibling)
    with pytest.raises(InputError, match="refuted"):
        export(table, table.entries(), tmp_path / name, None)


def test_another_reference_or_data_on_which_nothing_works_refutes_nothing():
    assert served(table_of(FAST, SLOW, replace(WRONG, reference="other"))) == FAST
    assert served(table_of(FAST, WRONG)) == FAST


def test_a_rewritten_source_that_was_wrong_is_so_under_any_reference():
    wrong = replace(WRONG, reference="other", source_digest="text")
    assert served(table_of(replace(FAST, source_digest="text"), SLOW, wrong)) is None


@pytest.mark.parametrize("replaces", [False, True])
def test_a_merge_keeps_the_winner_that_stands(replaces):
    for target, source in (
        (table_of(SLOW, SLOW, WRONG), table_of(FAST)),
        (table_of(SLOW), table_of(FAST, SLOW, WRONG)),
        (table_of(FAST, SLOW, WRONG), table_of(SLOW)),
        (table_of(FAST), table_of(SLOW, SLOW, WRONG)),
    ):
        merge(contents(source), target, replace=replaces)
        assert served(target) == SLOW


def test_a_merge_into_arms_file_leaves_such_a_winner_out(tmp_path):
    merged = merge(contents(table_of(FAST, SLOW, WRONG)), open_table(tmp_path / "arm.csv"))
    assert merged.winners == 0 and any("refuted" in note for note in merged.notes)


@pytest.mark.parametrize("replaces", [False, True])
def test_a_failure_outlasts_the_trial_of_another_reference_in_its_place(replaces):
    refuting, passing = open_table(None), open_table(None)
    refuting.store(OWN, [SLOW, WRONG])
    passing.store(OWN, [replace(FAST, reference="other")])
    target, source = (refuting, passing) if replaces else (passing, refuting)
    merge(contents(source), target, replace=replaces)
    assert target.trial(OWN, FAST.config).ok
    assert merge(contents(source), target, replace=replaces).trials == 0
    assert merge(contents(table_of(FAST)), target, replace=True).winners == 0


@pytest.mark.parametrize(
    "incoming", [[SLOW, replace(WRONG, status=Status.launch_failed)], [replace(SLOW, status=Status.build_failed)]]
)
def test_a_replacing_merge_does_not_let_a_refutation_lapse(incoming):
    target, source = table_of(FAST, SLOW, WRONG), open_table(None)
    source.store(SIBLING, incoming)
    merge(contents(source), target, replace=True)
    assert served(target) is None


def test_a_winner_that_a_sibling_refutes_hides_no_later_tables():
    assert served(open_table([table_of(FAST, SLOW, WRONG), table_of(SLOW)])) == SLOW
