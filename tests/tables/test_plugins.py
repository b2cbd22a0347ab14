"""Kinds of table are found through entry points, the built-in ones without a scan of every package."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tunekit import registry
from tunekit.tables import open_table
from tunekit.testing.tables import sample_subject

MODULE = """
from tunekit.tables.memory import MemoryTable

class Marked(MemoryTable):
    def __init__(self, path):
        super().__init__()

    @classmethod
    def recognises(cls, path):
        return path.read_bytes().startswith(b"MARK")

def factory(path):
    return MemoryTable()
"""
POINTS = """
[tunekit.tables]
broken = no_such_module:Table
db = marked_tables:Marked
made = marked_tables:factory
marked = marked_tables:Marked
"""


@pytest.fixture(autouse=True)
def installed(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    (info := tmp_path / "marked-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: marked\nVersion: 1\n")
    (info / "entry_points.txt").write_text(POINTS)
    (tmp_path / "marked_tables.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    forget()
    yield
    forget()


def forget() -> None:
    registry.plugins.cache_clear()
    registry._installed.cache_clear()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("t.marked", "", "Marked"),
        ("t.made", "anything", "MemoryTable"),
        ("t.csv", "MARK", "Marked"),
        ("t.csv", "key;1;1;1\n", "AclTable"),
        ("t.db", "", "SqliteTable"),
    ],
)
def test_a_plugin_is_found_by_suffix_or_contents(tmp_path: Path, name: str, content: str, kind: str) -> None:
    (tmp_path / name).write_text(content)
    assert type(open_table(tmp_path / name)).__name__ == kind


@pytest.mark.parametrize("name", ["t.db", "t.jsonl"])
def test_a_built_in_kind_needs_no_scan(tmp_path: Path, name: str) -> None:
    for _ in ("new", "existing"):
        with open_table(tmp_path / name) as table:
            table.store(sample_subject())
    assert registry._installed.cache_info().misses == 0
