from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tunekit import Problem, Tolerance, TunekitError
from tunekit.problem.keys import subject_of
from tunekit.records import DeviceInfo
from tunekit.source.text import expand

DEVICE = DeviceInfo("Mali-G76", driver="1.0", compute_units=10)
PROBLEM = Problem("kernel void k() {}", "k", [np.zeros(8, np.float32), np.int32(8)], (8,), params={"A": [1, 2]})


def key(problem=PROBLEM, device=DEVICE):
    return subject_of(problem, device, (8,)).id


@pytest.mark.parametrize(
    "change",
    [
        {"source": "kernel void k() { }"},
        {"kernel": "other"},
        {"build_options": "-cl-fast-relaxed-math"},
        {"global_size": (4,)},
        {"global_offset": (1,)},
        {"args": [np.zeros(8, np.int32), np.int32(8)]},
        {"args": [np.zeros(9, np.float32), np.int32(8)]},
        {"args": [np.zeros(8, np.float32), np.uint32(8)]},
        {"args": [np.zeros(8, np.float32), np.int32(7)]},
        {"check": Tolerance(rtol=0.5)},
        {"check": lambda got, want: True},
    ],
)
def test_a_change_makes_the_table_miss(change):
    assert key(replace(PROBLEM, **change)) != key()


def test_the_driver_and_the_environments_options_count(monkeypatch):
    assert key(device=replace(DEVICE, driver="1.1")) != key()
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DX")
    assert key(replace(PROBLEM)) != key()


def test_data_candidates_and_the_devices_position_do_not():
    same = replace(PROBLEM, args=[np.ones(8, np.float32), np.int32(8)], params={"A": [4, 1]}, constraints=["A > 0"])
    assert key(same, replace(DEVICE, address="3:1")) == key()


def test_keys_are_stable_across_releases():
    subject = subject_of(PROBLEM, DEVICE, (8,))
    assert (subject.id, subject.label) == ("55cc93ee70a17d91bf1c82ed", "k_8_a9fcdc26_g76_MP10")


def test_includes_count_and_may_nest_cycle_and_be_saved_on_windows(tmp_path):
    folder = tmp_path / "mes noyaux é"
    (folder / "lib").mkdir(parents=True)
    (folder / "k.cl").write_text('// #include "absent.h"\n#include "lib/a.h"\nkernel void k() {}\n')
    (folder / "lib/a.h").write_text('#pragma once\n#include "b.h"\n')
    (folder / "lib/b.h").write_text('#include "a.h"\n#define B 1\n')
    first = key(replace(PROBLEM, source=folder / "k.cl"))
    (folder / "lib/b.h").write_bytes(b'\xef\xbb\xbf#include "a.h"\r\n#define B 1\r\n')
    assert key(replace(PROBLEM, source=folder / "k.cl")) == first
    (folder / "lib/b.h").write_text("#define B 2\n")
    assert key(replace(PROBLEM, source=folder / "k.cl")) != first


def test_sources_that_cannot_be_read_are_named(tmp_path):
    (tmp_path / "wide.cl").write_text("kernel", encoding="utf-16")
    for source, said in [
        (tmp_path / "none.cl", "none.cl"),
        (tmp_path / "wide.cl", "UTF-8"),
        ("#include NAME", "macro"),
    ]:
        with pytest.raises(TunekitError, match=said):
            expand(source)
    with pytest.raises(TunekitError, match="looks like a file name"):
        replace(PROBLEM, source="kernels/k.cl")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('#include "a.h"', ["-DX=1 -I inc"]),
        ('#include "a.h"', ["-I inc -DX=1"]),
        ('#include "a.h"', ["-DX=1", "-I", Path("inc")]),
        ('#include "b.h"', ["-DX=1", "-I", "inc/old -new"]),
        ('#include "inc/a.h"', ["-DX=1"]),
        ('/* one */ # /* two */ include /* three */ "inc/a.h"', ["-DX=1"]),
        ('#include \\\n "inc/a.h"', ["-DX=1"]),
    ],
)
def test_every_include_that_a_compiler_finds_counts(tmp_path, monkeypatch, line, options):
    monkeypatch.chdir(tmp_path)
    for path in map(Path, ("inc/a.h", "inc/old -new/b.h", "src/k.cl")):
        path.parent.mkdir()
        path.write_text("int found;" if path.suffix == ".h" else f"/* a */ int kept; /* b */\n{line}\n")
    problem = replace(PROBLEM, source=Path("src/k.cl"), build_options=options)
    assert problem.options == ["-DX=1"]
    assert "int kept;" in problem.text({})
    assert "int found;" in problem.text({})


@pytest.mark.parametrize("hold", [np.float32, np.atleast_1d, lambda x: {"atol": x}, lambda x: [x], lambda x: lambda: x])
def test_what_a_check_function_holds_counts(hold):
    def holding(bound):
        def check(got, want):
            return bound and check

        return key(replace(PROBLEM, check=check))

    assert holding(hold(0.5)) == holding(hold(0.5)) != holding(hold(0.25))
