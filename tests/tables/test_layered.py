import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from tunekit.errors import TunekitError
from tunekit.records import Status, Trial, Winner
from tunekit.tables import open_table
from tunekit.testing.tables import TableContract, sample_subject, sample_trial

FIXTURES = Path(__file__).parents[1] / "fixtures"
SUBJECT = sample_subject()
FAST, SLOW = (replace(sample_trial(extent, ms), reference="r") for extent, ms in ((8, 1.0), (2, 2.0)))
WRONG = Trial(FAST.config, Status.wrong, reference="r")


class TestLayered(TableContract):
    keeps_verdicts = True

    @pytest.fixture
    def reopen(self, tmp_path):
        return lambda: open_table([tmp_path / "mine.db", None])


def holding(trials, best=None, **details):
    table = open_table(None)
    table.store(SUBJECT, trials, best and Winner(best, **details))
    return table


def winner_of(*tables):
    (entry,) = open_table(tables).entries(id=SUBJECT.id)
    return entry.winner.best


def test_an_earlier_winner_hides_a_later_one_unless_it_is_worth_less():
    assert winner_of(holding([], SLOW), holding([], FAST)) == SLOW
    assert winner_of(holding([SLOW]), holding([], FAST)) == FAST
    assert winner_of(holding([], SLOW, cut_short=True), holding([], FAST)) == FAST
    assert winner_of(holding([WRONG], FAST), holding([], SLOW)) == SLOW


def test_a_refutation_holds_whichever_table_has_it():
    for tables in ([holding([WRONG]), holding([FAST])], [holding([FAST]), holding([WRONG])]):
        both = open_table(tables)
        assert (both.trials(SUBJECT), both.trial(SUBJECT, FAST.config)) == ([WRONG], WRONG)
    assert open_table([holding([replace(FAST, reference="new")]), holding([WRONG])]).trial(SUBJECT, FAST.config).ok


def test_bad_lists_are_refused_and_create_nothing(tmp_path):
    for tables, reason in (
        ([], "at least one"),
        ([tmp_path / "a.db", tmp_path / "b.db"], "no table"),
        ([None, 3], "int"),
    ):
        with pytest.raises(TunekitError, match=reason):
            open_table(tables)
    assert not list(tmp_path.iterdir())


READER = """
import os, sys
from tunekit.tables import acl, jsonl, layered, open_table, sqlite
open_table([None, *sys.argv[1:]]).entries()  # Another user may not be able to read what is still to be imported.
if os.geteuid() == 0:  # Nothing is read-only for root.
    os.setuid(65534)
assert not os.access(os.path.dirname(sys.argv[1]), os.W_OK)
for name in sys.argv[1:]:
    table = open_table([None, name])
    subject = table.entries()[0].subject
    table.store(subject, table.trials(subject))
    print(len(table.trials(subject)))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX permissions")
def test_every_kind_is_read_from_a_read_only_folder():
    with tempfile.TemporaryDirectory() as folder:
        paths = [shutil.copy(FIXTURES / name, folder) for name in ("table-v1.db", "table-v1.jsonl", "acl-wbsm.csv")]
        for path, mode in (*((path, 0o444) for path in paths), (folder, 0o555)):
            Path(path).chmod(mode)
        assert subprocess.check_output([sys.executable, "-c", READER, *paths], text=True).split() == ["3", "3", "0"]
        assert sorted(map(str, Path(folder).iterdir())) == sorted(paths)
        assert all(Path(path).read_bytes() == (FIXTURES / os.path.basename(path)).read_bytes() for path in paths)  # noqa: PTH119
