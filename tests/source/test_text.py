from pathlib import Path

import numpy as np
import pytest

import tunekit
from tunekit.source.text import expand, identifiers


@pytest.mark.parametrize("unit", ["/* x\n", " \\\n", '\\"', "#/*\n", "/**/\\\n"])
def test_what_is_never_closed_is_scanned_once(unit):
    """Scanned again from each line, a megabyte of these would take hours."""
    text = "int include;\n" + unit * 300_000
    assert expand(text) == text
    assert "include" in identifiers(text)


def test_quotes_open_no_comment_and_comments_hide_includes(tmp_path):
    (tmp_path / "a.h").write_text("int inner;")
    text = 'char q = \'"\'; /*\n#include "a.h"\n*/ char *s = "/*"; int TILE;\n /* c */ #include "a.h"\n#include "a.h"\n'
    expanded = expand(text, [tmp_path])
    assert expanded.count("inner") == 2 and '#line 4 "<source>"' in expanded and '#line 5 "<source>"' in expanded
    assert "TILE" in identifiers(text)


def test_an_include_that_no_file_could_match_is_left_to_the_compiler():
    text = f'#include "{"x" * 300}"\n#include "a\0b"\n'
    assert expand(text) == text


def test_includes_nest_only_so_deep(tmp_path):
    for depth in range(400):
        (tmp_path / f"{depth}.h").write_text(f'#include "{depth + 1}.h"\n')
    with pytest.raises(tunekit.TunekitError, match="nested more than 200 deep"):
        expand(tmp_path / "0.h")


@pytest.mark.parametrize(("source", "message"), [(Path("a\0b"), "cannot name a file"), ("// \udcff", "no character")])
def test_what_cannot_be_a_source(source, message):
    with pytest.raises(tunekit.TunekitError, match=message):
        tunekit.Problem(source, "k", [np.zeros(4)], 4)
