import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tunekit import Sampler, Tolerance, tune
from tunekit.errors import InputError
from tunekit.formats.problems import file_options, load_problem, sweep_of

EVERYTHING = """
source = "k.cl"
constraints = ["TILE * local_x <= 64"]
build_options = "-I inc -cl-mad-enable"
bounds_checked = true
operation = "sum"
config_id = "mine"
[sizes]
n = 8
half = "n // 2"
[params]
TILE = "[2**i for i in range(3)]"
T = ["float", "int"]
[defaults]
TILE = 2
[metrics]
rate = "n / time_ms"
[tolerance]
rtol = 0.5
[tune]
budget = 7
[[args]]
name = "x"
type = "float"
shape = [2, "half"]
fill = "i + 1"
[[args]]
name = "y"
type = "int"
shape = "n"
fill = "random"
range = [-5, 5]
seed = 3
expected = { fill = "2 * x + y" }
[[args]]
type = "uint"
value = "n"
[[args]]
value = "n // TILE"
[[args]]
type = "float"
local = "local_x * TILE"
[[args]]
type = "float4"
scratch = "half"
[[args]]
type = "uchar4"
shape = [2, 3]
fill = 9
image = { channels = 4, normalized = true }
[[args]]
sampler = { filter = "linear" }
[[args]]
type = "float2"
value = [1, 2]
[[steps]]
kernel = "first"
args = ["y", 0]
global_size = "n // TILE"
global_offset = ["half"]
[[steps]]
kernel = "second"
args = [5]
global_size = 1
local_size = "driver"
when = "TILE > 1"
local_memory = "4 * TILE"
"""
HEAD = 'source = "k.cl"\nkernel = "k"\nglobal_size = 4\n'


@pytest.fixture
def path(tmp_path: Path) -> Path:
    (folder := tmp_path / "é dir" / "inc").mkdir(parents=True)
    (folder / "k.h").write_text("// from the header")
    (folder.parent / "k.cl").write_text('#include "k.h"')
    return folder.parent / "p.TOML"


def test_every_feature(path: Path) -> None:
    path.write_text(EVERYTHING, "utf-8-sig", newline="\r\n")
    problem = load_problem(path)
    x, y, count, _, _, scratch, image, sampler, pair = problem.args
    assert (x.dtype, x.tolist()) == (np.float32, [[1, 2, 3, 4], [5, 6, 7, 8]])
    assert y.dtype == np.int32 and -5 <= y.min() < y.max() < 5
    assert np.array_equal(y, load_problem(path).args[1])
    assert np.array_equal(problem.expected[1], 2 * x.ravel() + y)
    assert (type(count), count, scratch.nbytes, sampler) == (np.uint32, 8, 64, Sampler(filter="linear"))
    assert [formula({"TILE": 2, "local_x": 4}) for formula in problem.variables.values()] == [4, 32]
    assert (image.data.shape, image.data.max(), image.channels, image.normalized) == ((2, 3, 4), 9, 4, True)
    assert pair == np.array([1, 2], np.float32).tobytes()
    assert (problem.params, problem.defaults) == ({"TILE": (1, 2, 4), "T": ("float", "int")}, {"TILE": 2})
    assert [(s.args, s.searched, s.offset) for s in problem.stages] == [((1, 0), True, (4,)), ((5,), False, None)]
    assert problem.stages[0].local_memory is None and problem.stages[1].local_memory({"TILE": 4}) == 16
    assert not problem.stages[1].when({"TILE": 1}) and not problem.conditions[0]({"TILE": 4, "local_x": 32})
    assert "from the header" in problem.text({}) and "-cl-mad-enable" in problem.options
    assert (problem.check, problem.figures["rate"]({"time_ms": 2})) == (Tolerance(rtol=0.5), 4)
    assert (problem.bounds_checked, problem.operation, problem.config_id) == (True, "sum", "mine")
    assert (file_options(path), sweep_of(path)) == ({"budget": 7}, [{}])
    assert load_problem(path, {"n": 20}).sizes == {"n": 20, "half": 10}


def test_declarations(path: Path) -> None:
    args = 'args = [{shape = 4, type = "int"}, {value = 1}, {name = "seed", value = 7}]\n'
    for text, right, harmless in [
        ("", False, ()),
        ('right_at_every_size = true\nharmless_scalars = ["seed", 1]', True, (2, 1)),
        ('harmless_scalars = "seed"', False, (2,)),
    ]:
        path.write_text(HEAD + args + text)
        problem = load_problem(path)
        assert (problem.right_at_every_size, problem.harmless_scalars) == (right, harmless)


def test_npy_files(path: Path) -> None:
    data = np.asfortranarray(np.arange(6, dtype=">f8").reshape(2, 3))
    np.save(path.with_name("x.npy"), data)
    path.write_text(HEAD + 'args = [{file = "x.npy"}, {file = "x.npy", type = "int", expected = {file = "x.npy"}}]')
    problem = load_problem(path)
    assert [(a.dtype, a.flags.c_contiguous) for a in problem.args] == [(np.float64, True), (np.int32, True)]
    assert all(np.array_equal(array, data) for array in (*problem.args, problem.expected[1]))


@pytest.mark.parametrize("damage", ["pickled", "cut", "text"])
def test_only_whole_npy_files_of_numbers_load(path: Path, damage: str) -> None:
    np.save(npy := path.with_name("x.npy"), np.ones(9, object if damage == "pickled" else float))
    npy.write_bytes({"pickled": npy.read_bytes(), "cut": npy.read_bytes()[:-1], "text": b"1,2"}[damage])
    path.write_text(HEAD + 'args = [{file = "x.npy"}]')
    with pytest.raises(InputError, match=r"args\[0\]: .*x.npy is not a whole .npy file"):
        load_problem(path)


@pytest.mark.parametrize(
    ("sweep", "rows"),
    [
        ('[sweep]\nm = [1, 2]\nn = "range(3, 5)"', [(1, 3), (1, 4), (2, 3), (2, 4)]),
        ("[[sweep]]\nm = 1\nn = 2\n[[sweep]]\nm = [3, 1]\nn = 2", [(1, 2), (3, 2)]),
    ],
)
def test_sweeps(path: Path, sweep: str, rows: list[tuple[int, int]]) -> None:
    path.write_text(f"{HEAD}[sizes]\nm = 1\nn = 1\n{sweep}")
    assert sweep_of(path) == [{"m": m, "n": n} for m, n in rows]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("constrains = []", "there is no key 'constrains'; did you mean 'constraints'?"),
        ('args = [{shap = 4, type = "int"}]', "args[0]: there is no key 'shap'; did you mean 'shape'?"),
        ('[params]\nconstraints = ["A < 2"]', "'constraints' belongs above the file's first [table]"),
        ("[tune]\nlocal_size = 4", "'local_size' belongs above"),
        ("[tune]\nbudget = 0", "tune.budget: should be greater than 0"),
        ("bounds_checked = 'no'", "bounds_checked: should be a valid boolean"),
        ("right_at_every_size = 'yes'", "right_at_every_size: should be a valid boolean"),
        ("[params]\nharmless_scalars = [1]", "'harmless_scalars' belongs above"),
        ("[defaults]\nright_at_every_size = true", "'right_at_every_size' belongs above"),
        ("harmless_scalars = [true]", "harmless_scalars[0]: should be an argument's name or position"),
        ("harmless_scalars = [1]\nargs = [{value = 1}]", "harmless_scalars: there is no argument 1"),
        ("harmless_scalars = ['sede']\nargs = [{value = 1, name = 'seed'}]", "did you mean 'seed'?"),
        ("harmless_scalars = [0]\nargs = [{shape = 4, type = 'int'}]", "args[0] is not a scalar"),
        ("[params]\nA = 4", "params.A: should be a list of values"),
        ("[params]\nA = 'range(10**12)'", "exceed the limit"),
        ("[sizes]\nn = '2**2**99'", "sizes.n: cannot evaluate"),
        ("args = [{shape = 4}]", "add their type"),
        ('args = [{shape = 4, type = "flaot", name = "x"}]', "args[0] (x): there is no type 'flaot'; did you mean"),
        ('args = [{shape = 4, type = "int", fill = "randm"}]', "did you mean 'random'?"),
        ('args = [{shape = 4, type = "int", fill = 0.5}]', "int32 cannot hold 0.5"),
        ('args = [{shape = 4, type = "int", seed = 1}]', 'need fill = "random"'),
        ('args = [{shape = "10**12", type = "int"}]', "exceeds the limit of 16 GiB"),
        ('args = [{shape = "A", type = "int"}]\n[params]\nA = [1]', "cannot depend on the parameter A"),
        ('args = [{value = -1, type = "uint"}]', "uint32 cannot hold -1"),
        ("args = [{value = 1, fill = 1}]", "'fill' does not go with 'value'"),
        ('args = [{file = "none.npy"}]', "cannot read"),
        ("[sizes]\nn = 1\n[sweep]\nN = [1]", "sweep: 'N' is not in [sizes]"),
        ("[sizes]\nm = 1\nn = 1\n[sweep]\nm = 'range(999)'\nn = 'range(999)'", "limit of 10,000 problems"),
        ("version = 2\nnovelty = 1", "upgrade"),
        ("= 1", "line 4"),
        ("#" * (1 << 20), "limit of 1 MiB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(path: Path, text: str, reason: str) -> None:
    path.write_text(HEAD + text)
    with pytest.raises(InputError, match=rf"p\.TOML.*{re.escape(reason)}"):
        sweep_of(path)
        load_problem(path)


def test_any_value_on_any_line_gives_a_problem_or_an_input_error(path: Path) -> None:
    odd: list[Any] = ["-1", "nan", "1" + "0" * 400, "''", "'[[1]]'", "\"'text'\"", "[]", "[{}]", "2020-01-01"]
    for match in re.finditer(r"(?m)^\w+ = (.*)", EVERYTHING):
        for value in odd:
            path.write_text(EVERYTHING[: match.start(1)] + value + EVERYTHING[match.end(1) :])
            try:
                assert load_problem(path).stages
            except InputError as error:
                assert str(error).startswith(str(path))


def test_every_kind_of_argument_reaches_a_device(path: Path) -> None:
    path.with_name("k.cl").write_text("""
        __kernel void fetch(read_only image2d_t image, sampler_t sampler, __global float *middle) {
            middle[get_global_id(0)] = read_imagef(image, sampler, (int2)(get_global_id(0), 0)).x;
        }
        __kernel void finish(__global float *middle, __global float *out, float2 line, int n, __local float *held) {
            held[get_local_id(0)] = middle[get_global_id(0)];
            out[get_global_id(0)] = line.x * held[get_local_id(0)] + line.y + n / A;
        }""")
    path.write_text("""
        source = "k.cl"
        params = { A = [1, 2] }
        args = [
            { name = "image", type = "float", shape = [1, 8], fill = "i", image = {} },
            { sampler = {} },
            { type = "float", scratch = 8 },
            { type = "float", shape = 8, expected = { fill = "2 * image + 3 + 8" } },
            { type = "float2", value = [2, 3] },
            { value = "8 * A" },
            { type = "float", local = 4 },
        ]
        steps = [
            { kernel = "fetch", args = [0, 1, 2], global_size = 8, local_size = "driver" },
            { kernel = "finish", args = [2, 3, 4, 5, 6], global_size = 8, local_size = 4 },
        ]""")
    assert [trial.status for trial in tune(load_problem(path), "exhaustive").trials] == ["ok", "ok"]
