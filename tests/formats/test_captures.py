import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tunekit
from tunekit.errors import InputError
from tunekit.formats.captures import Usage, captures_in, note_usage, save_capture, usage_of
from tunekit.formats.template import anchored, quoted
from tunekit.problem.reference import Reference

SOURCE = "kernel void k(global float *a) { a[get_global_id(0)] = 1; }\n"
SCALARS = [
    *(kind(value) for kind in (np.float16, np.float32, np.float64) for value in (0.1, -0.0, np.nan, -np.inf, 6e-8)),
    *(np.uint64(2**64 - 1), np.int64(-(2**63)), np.int8(-128), np.longlong(5), np.float32(3), np.bool_(True)),
    *(np.complex64(complex(0.1, -0.0)), np.complex128(complex(np.nan, np.inf))),
    *(np.frombuffer(bytes.fromhex("0100c0ff"), "f4")[0], np.frombuffer(bytes.fromhex("0100c0ff" * 2), "c8")[0]),
    *(np.array((1, 2.5), dtype)[()] for dtype in ("i4,f4", "f4,f8")),
    *(b"\x00", np.array([1, np.nan, -0.0, 4], "f4").tobytes()),
]


def launch(args=None, source=SOURCE, **keys):
    return tunekit.Problem(source, "k", [np.ones(8, "f4")] if args is None else args, 8, **keys)


def reloaded(problem, folder):
    return tunekit.load_problem(save_capture(problem, folder / "capture"))


def test_scalars_keep_every_bit(tmp_path):
    problem = launch(SCALARS)
    loaded = reloaded(problem, tmp_path)
    assert [np.asarray(each).tobytes() for each in loaded.args] == [np.asarray(each).tobytes() for each in SCALARS]
    assert Reference(loaded).scalars == Reference(problem).scalars


@pytest.mark.parametrize(
    "source",
    [
        "\ufeff" + SOURCE.replace("\n", "\r\n"),
        "\ufeff\ufeff// é\r" + SOURCE + "\r\r\n",
        '#include "common.h"\n#line 7 "mine.cl"\n' + SOURCE,
        '#ifdef OTHER\n#include "kernel.cl"\n#include <missing.h>\n#endif\n' + SOURCE,
    ],
)
def test_the_text_comes_back_the_same(tmp_path, source):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "common.h").write_text("#pragma once\n#define ONE 1\n")
    problem = launch(source=source, build_options=["-I", str(tmp_path / "my headers"), "-DN=1"])
    loaded = reloaded(problem, tmp_path)
    assert (loaded.text({}), loaded.options) == (problem.text({}), ["-DN=1"])


@settings(max_examples=200, deadline=None)
@given(st.text("a \t'\"\\#=", min_size=1).filter(lambda option: option == option.strip()))
@example(r'-DPATH="C:\my files\a"')
def test_an_option_is_read_back_in_one_piece(option):
    assert anchored([quoted(option)], Path()) == [option]


def test_text_stays_text(tmp_path):
    text = 'a"\n[x]\n\\ \x1b\x7f\x00 é'
    options = ["-D", "A='\"'", "-DB=x y", "-DC=\\"]
    problem = launch(build_options=options, operation=text, config_id=text, sizes={"a b": 3})
    path = save_capture(problem, tmp_path / "capture", names=["../" + text])
    note_usage(path.parent, Usage(1, 2.0, 'A "quoted"\\ GPU'))
    loaded = tunekit.load_problem(path)
    assert (loaded.options, loaded.operation, loaded.config_id, loaded.sizes) == (options, text, text, {"a b": 3})
    assert usage_of(path).device == 'A "quoted"\\ GPU' and len(list(path.parent.iterdir())) == 3


def test_the_environments_options_count_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DB=2 -w")
    assert reloaded(launch(build_options="-DA=1"), tmp_path).options == shlex.split("-DA=1 -DB=2 -w")
    monkeypatch.delenv("PYOPENCL_BUILD_OPTIONS")
    assert tunekit.load_problem(tmp_path / "capture").options == shlex.split("-DA=1 -DB=2 -w")


@pytest.mark.parametrize("rewrite", [False, True, ("restrict",)])
def test_declarations_and_rewrites_are_kept(tmp_path, rewrite):
    keys = {"bounds_checked": True, "right_at_every_size": True, "harmless_scalars": (1,), "rewrite": rewrite}
    problem = launch([np.ones(8, "f4"), b"1234"], baseline_local_size=4, **keys)
    loaded = reloaded(problem, tmp_path)
    for name in ("bounds_checked", "right_at_every_size", "harmless_scalars", "rewrites", "first_local_size"):
        assert getattr(loaded, name) == getattr(problem, name)


def test_the_file_is_tidy_and_takes_parameters(tmp_path):
    args = [np.ones(8, "f4"), np.zeros(8, "f4"), np.float32(0.1), np.full(2, -0.0)]
    path = save_capture(launch(args, local_size=4), tmp_path / "capture", names=["src", "dst", "scale", "signed"])
    note_usage(path.parent, Usage(3, 1.5, "GPU"))
    assert {each.name for each in path.parent.iterdir()} == {"problem.toml", "kernel.cl", "0-src.npy", "3-signed.npy"}
    text = path.read_text()
    assert '    { name = "dst", type = "float", shape = [8] },\n' in text
    assert '    { name = "scale", type = "float", value = 0.1 },\n' in text
    path.write_text(text.replace("# [params]\n# TILE", "[params]  # mine\nTILE"))
    note_usage(path.parent, Usage(4, 2.5, "CPU"))
    assert tunekit.load_problem(path).values == {"TILE": (8, 16, 32)}
    assert usage_of(path) == (4, 2.5, "CPU") and "# mine" in path.read_text()


def test_a_capture_replaces_an_earlier_one_and_nothing_else(tmp_path):
    folder = tmp_path / "capture"
    save_capture(launch(), folder, names=["old"])
    (folder / "notes.txt").write_text("mine")
    save_capture(launch([np.zeros(8, "f4")]), folder)
    assert {path.name for path in tmp_path.rglob("*")} == {"capture", "problem.toml", "kernel.cl", "notes.txt"}
    with pytest.raises(InputError, match="holds files and is not a capture"):
        save_capture(launch(), tmp_path)
    with pytest.raises(InputError, match="cannot write"):
        save_capture(launch(), folder / "notes.txt")


def test_a_kill_leaves_the_earlier_capture(tmp_path):
    path = save_capture(launch(), tmp_path / "capture")
    script = f"""if True:
        import os, pathlib, sys, numpy, tunekit
        from tunekit.formats.captures import save_capture
        assert not {{"pydantic", "pyopencl"}} & set(sys.modules)
        pathlib.Path.rename = lambda *_: os._exit(9)
        save_capture(tunekit.Problem({SOURCE!r}, "k", [numpy.full(8, 2, "f4")], 8), pathlib.Path({str(path.parent)!r}))
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert captures_in(tmp_path) == [path] and tunekit.load_problem(path).args[0].tolist() == [1] * 8


def test_captures_are_listed_by_device_time(tmp_path):
    for name, device_ms in {"cold": 1.0, "hot": 9.0, "deep/warm": 5.0, "broken": 99.0}.items():
        save_capture(launch(), tmp_path / name)
        note_usage(tmp_path / name, Usage(1, device_ms, ""))
    (tmp_path / "broken" / "problem.toml").write_text("[usage")
    for name in ("Enqueue_10_k", "Enqueue_2_k"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "worksizes.txt").touch()
    listed = [path.relative_to(tmp_path).parts[0] for path in captures_in(tmp_path)]
    assert listed == ["hot", "deep", "cold", "Enqueue_2_k", "Enqueue_10_k", "broken"]
    assert captures_in(tmp_path / "hot") == [tmp_path / "hot" / "problem.toml"]
    assert captures_in(tmp_path / "missing") == []


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ('bytes = "xy"', "two hexadecimal digits"),
        ('bytes = ""', "two hexadecimal digits"),
        ('bytes = "000000", type = "float"', "3 bytes are no whole number"),
        ("null = false", "it can only be true"),
        ('same_as = "b"', "no argument is named 'b'"),
        ("same_as = 1", "1 is not an array or an image that comes before"),
        ('same_as = "a", part = [4, 9]', "8 elements has no part from 4 up to 9"),
        ('same_as = "a", part = [0.5, 2]', "has no part from 0.5"),
        ('type = "complex64", value = 1', "its real and its imaginary part"),
        ('type = "float", shape = [2, 2], image = { order = "bgra" }', "has no order 'bgra'"),
        ('type = "float", shape = [2, 2], image = {}, part = [0, 1]', "'image' does not go with 'part'"),
    ],
)
def test_a_faulty_argument_is_explained(tmp_path, argument, message):
    (tmp_path / "k.cl").write_text(SOURCE)
    args = f'[{{ name = "a", type = "float", shape = 8 }}, {{ {argument} }}]'
    (tmp_path / "p.toml").write_text(f'source = "k.cl"\nkernel = "k"\nglobal_size = 8\nargs = {args}')
    with pytest.raises(InputError, match=rf"args\[1\].*{message}"):
        tunekit.load_problem(tmp_path / "p.toml")
