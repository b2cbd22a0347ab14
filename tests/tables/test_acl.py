import contextlib
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunekit.errors import TableError, TunekitWarning
from tunekit.formats.acl import Row, read_acl
from tunekit.records import Config, Entry, Status, Trial, Winner
from tunekit.tables import open_table
from tunekit.testing.tables import sample_subject, sample_trial

ROWS = {"gemm_5th Gen_MP7": Row((4, 2, 1)), "pool_g76_MP10": Row(None)}
TEXT = "gemm_5th Gen_MP7;4;2;1\npool_g76_MP10;0;0;0\n"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def written(folder: Path, text: str) -> Path:
    (path := folder / "acl.csv").write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "lws\n" + TEXT,
        "sep=;\n" + TEXT.replace(" ", "\xa0"),
        "\ufeffLWS;;;\r\n\r\n" + TEXT.replace("\n", ";\r\n;;;\r\n"),
        '"lws"\n"gemm_5th Gen_MP7";"4";4e;1\n'.replace("4e", "2,0") + " pool_g76_MP10 ; 0 ; 0 ; 0",
        TEXT + "pool_g76_MP10;8;8;8\n",
    ],
)
def test_every_form_reads_the_same(tmp_path: Path, text: str) -> None:
    assert read_acl(written(tmp_path, text)).rows == ROWS


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("k,4,2,1", "semicolons"),
        ("k;4;2", "key;x;y;z"),
        ("k;4x;2;1", "'4x' is not a whole number"),
        ("k;1.024;2;1", "whole number"),
        ("k;4;0;1", "at least 1"),
        ("k;4;2;1;-1", "lws wbsm"),
    ],
)
def test_a_bad_row_is_named(tmp_path: Path, line: str, reason: str) -> None:
    with pytest.raises(TableError, match=f"acl.csv, line 3: .*{reason}"):
        open_table(written(tmp_path, f"{TEXT}{line}\n"))


def test_a_cut_file_keeps_its_whole_rows(tmp_path: Path) -> None:
    with pytest.warns(TunekitWarning, match="line 3 is cut short"):
        assert read_acl(written(tmp_path, TEXT + "k;4")).rows == ROWS


def test_rows_are_found_by_label_only() -> None:
    table = open_table(Path(__file__).parents[1] / "fixtures" / "acl-wbsm.csv")
    (entry,) = table.entries(label="gemm_5th Gen_MP7")
    assert (entry.subject.id, entry.subject.launch, entry.subject.code) == ("gemm_5th Gen_MP7", "", "")
    assert entry == Entry(entry.subject, Winner(Trial(Config({}, (4, 2, 1)), Status.ok), wbsm=-2))
    assert table.entries(launch="launch_a") == table.entries(label="gemm") == []


@pytest.mark.parametrize(
    ("before", "label", "after"),
    [
        ("", "k", "k;8;1;1\n"),
        ("", "has_lws", "lws\nhas_lws;8;1;1\n"),
        ("lws\r\nk;1;1;2\r\nj;0;0;0\r\n", "k", "lws\nk;8;1;1\nj;0;0;0\n"),
        ("lws wbsm\nj;2;2;2;-1\n", "k", "lws wbsm\nj;2;2;2;-1\nk;8;1;1;0\n"),
    ],
)
def test_writes_what_arms_library_loads(tmp_path: Path, before: str, label: str, after: str) -> None:
    path = written(tmp_path, before)
    open_table(path).store(sample_subject(label=label), [sample_trial(1)], Winner(sample_trial(8)))
    assert path.read_bytes() == after.encode()


@pytest.mark.parametrize("label", ["a;b", "a\nb", " a", "", "=1+1", "@a", "a,-1"])
def test_a_key_that_would_not_stay_itself_is_refused(tmp_path: Path, label: str) -> None:
    path = written(tmp_path, TEXT)
    with pytest.raises(TableError, match="cannot hold"):
        open_table(path).store(sample_subject(label=label), winner=Winner(sample_trial(8)))
    assert path.read_text() == TEXT


def test_parameters_are_refused_at_the_first_trial(tmp_path: Path) -> None:
    with pytest.raises(TableError, match="not parameters such as TILE"):
        open_table(tmp_path / "t.csv").store(sample_subject(), [sample_trial(8, TILE=2)])


@seeded
@given(st.text(max_size=6) | st.sampled_from(["lws", "lws wbsm", "a\x85b"]))
def test_any_key_comes_back_or_is_refused(label: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "t.csv")
        with contextlib.suppress(TableError):
            open_table(path).store(sample_subject(label=label), winner=Winner(sample_trial(8)))
        assert not path.exists() or read_acl(path).rows == {label: Row((8, 1, 1))}


@seeded
@pytest.mark.filterwarnings("ignore::tunekit.TunekitWarning")
@given(st.lists(st.sampled_from(["k", ";1", ";0", ";", "-", '"', "\n", "\r", "\0", "lws", " wbsm", "k;1;1;1"])))
def test_any_text_gives_legal_rows_or_names_a_line(parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            entries = open_table(written(Path(folder), "".join(parts))).entries()
        except TableError as error:
            assert ", line " in str(error)
        else:
            assert all(entry.winner and min(entry.winner.best.config.local_size or [1]) > 0 for entry in entries)


@pytest.mark.parametrize("line", ["Total;5;3;2", "GRAND TOTAL;;;2", "Summe;5;3;2", ";5;3;2"])
def test_a_row_of_totals_is_no_key(tmp_path: Path, line: str) -> None:
    with pytest.warns(TunekitWarning, match="line 4 is a row of totals"):
        assert list(read_acl(written(tmp_path, f"{TEXT}k_g76_MP1;1;1;1\n{line}\n")).rows) == [*ROWS, "k_g76_MP1"]


def test_a_kernel_that_only_looks_like_totals_is_kept(tmp_path: Path) -> None:
    text = f"{TEXT}k_g76_MP1;1;1;1\nsum_g76_MP10;5;3;2\nmine;1;1;1\n"
    assert len(read_acl(written(tmp_path, text)).rows) == 5
