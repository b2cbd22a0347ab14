from pathlib import Path

import pytest

from tunekit.records import Winner
from tunekit.tables import open_table
from tunekit.tables.base import Batch
from tunekit.tables.transfer import merge
from tunekit.testing.tables import sample_subject, sample_trial

SUBJECT = sample_subject()
OWN = Winner(sample_trial(2, 1.0), sample_trial(1, 2.0))


@pytest.mark.parametrize(
    ("new", "wins"),
    [
        (Winner(sample_trial(4, 2.0), sample_trial(1, 6.0)), True),  # A slower day, but a larger gain.
        (Winner(sample_trial(4, 0.5), sample_trial(1, 0.6)), False),
        (Winner(sample_trial(4, 0.5), sample_trial(8, 0.6)), True),  # Other baselines, so the times decide.
        (Winner(sample_trial(4, 1.0)), False),
    ],
)
def test_the_better_winner_stays(new: Winner, wins: bool) -> None:
    target = open_table(None)
    target.store(SUBJECT, winner=OWN)
    merged = merge([Batch(SUBJECT, (), new)], target)
    assert (target.entries()[0].winner, merged.kept) == (new if wins else OWN, not wins)
    merge([Batch(SUBJECT, (), new)], target, replace=True)
    assert target.entries()[0].winner == new


def test_adds_the_missing_trials_once() -> None:
    target, incoming = open_table(None), [Batch(SUBJECT, [sample_trial(1, 9.0), sample_trial(2)])]
    target.store(SUBJECT, [sample_trial(1)], OWN)
    assert [merge(incoming, target).trials for _ in range(2)] == [1, 0]
    assert (target.trials(SUBJECT), target.entries()[0].winner) == ([sample_trial(1), sample_trial(2)], OWN)


def test_arms_file_keeps_its_rows_and_reports_what_it_cannot_hold(tmp_path: Path) -> None:
    (path := tmp_path / "t.csv").write_text("label_a;3;3;3\n")
    incoming = [Batch(sample_subject(name), [sample_trial(1)], OWN) for name in "ab"]
    incoming.append(Batch(sample_subject("c"), (), Winner(sample_trial(1, TILE=2))))
    merged = merge(incoming, open_table(path))
    assert path.read_text() == "label_a;3;3;3\nlabel_b;2;1;1\n"
    assert (merged.winners, merged.kept) == (1, 1)
    assert [note.split(":")[0] for note in merged.notes] == ["left out 2 trial(s)", "left out 'label_c'"]
