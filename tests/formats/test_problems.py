from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tunekit
from tunekit.errors import InputError
from tunekit.formats.problems import file_options, parse_sizes, sweep_of

BLUR = Path(__file__).parents[2] / "examples" / "blur.toml"


@pytest.mark.parametrize(
    ("texts", "sizes"),
    [
        (None, {}),
        (["64"], {"width": 64}),
        (["64X32"], {"width": 64, "height": 32}),
        (["64 × 32"], {"width": 64, "height": 32}),
        (["height = 32, width=64"], {"width": 64, "height": 32}),
        (["64", "height=32"], {"width": 64, "height": 32}),
    ],
)
def test_sizes(texts: list[str] | None, sizes: dict[str, int]) -> None:
    assert parse_sizes(texts, BLUR) == sizes


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1x2x3", r"has 2 size\(s\): width, height"),
        ("widht=1", "did you mean 'width'"),
        ("1,024", "takes a whole number"),
        ("width=1,2", "name every size or none"),
        ("width=1,width=2", "given twice"),
    ],
)
def test_bad_sizes(text: str, reason: str) -> None:
    with pytest.raises(InputError, match=reason):
        parse_sizes([text], BLUR)


def test_the_example() -> None:
    sizes: dict[str, Any] = {"width": np.int64(6)}
    assert tunekit.load_problem(str(BLUR), sizes).args[0].shape == (768, 6)
    assert len(sweep_of(BLUR)) == 6


def test_a_bundled_kernel() -> None:
    sizes = parse_sizes(["16x8"], "GEMV")
    assert list(sizes.values()) == [16, 8]
    assert sizes.items() <= tunekit.load_problem("GEMV", sizes).sizes.items()
    assert (file_options("gemv"), sweep_of("gemv")) == ({}, [{}])
    with pytest.raises(InputError, match="gemv"):
        tunekit.load_problem("gemv", dict.fromkeys(sizes, -1))


@pytest.mark.parametrize(
    ("name", "reason"),
    [("gemmm", "did you mean 'gemm'"), ("kernel.cl", "give a .toml file"), ("none.toml", "cannot read none.toml")],
)
def test_what_is_not_a_problem(name: str, reason: str) -> None:
    with pytest.raises(InputError, match=reason):
        tunekit.load_problem(name)


@pytest.mark.parametrize("options", ['["-I", "mes en-têtes"]', """'-I "mes en-têtes"'"""])
def test_an_include_folder_may_have_spaces(options: str, tmp_path: Path) -> None:
    (tmp_path / "mes en-têtes").mkdir()
    (tmp_path / "mes en-têtes" / "k.h").write_text("kernel void k() {}")
    (tmp_path / "k.cl").write_text('#include "k.h"')
    text = f'source = "k.cl"\nkernel = "k"\nglobal_size = 1\nargs = []\nbuild_options = {options}'
    (tmp_path / "k.toml").write_text(text, "utf-8")
    problem = tunekit.load_problem(tmp_path / "k.toml")
    assert "kernel void k" in problem.text({}) and not problem.options
