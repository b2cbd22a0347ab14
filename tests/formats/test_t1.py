import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tunekit
from tunekit.errors import InputError, TunekitWarning
from tunekit.formats.problems import file_options, load_problem
from tunekit.formats.t1 import T1File

SCALE = Path(__file__).parents[1] / "fixtures" / "scale.T1.json"


def edited(folder: Path, old: str, new: str) -> Path:
    assert old in SCALE.read_text()
    shutil.copy(SCALE.with_name("scale.cl"), folder)
    (path := folder / "p.json").write_text(SCALE.read_text().replace(old, new))
    return path


def test_the_problem() -> None:
    problem = load_problem(SCALE, {"ProblemSize_0": 64})
    x, y, a, _ = problem.args
    assert (problem.params, problem.defaults) == ({"GROUP": (8, 16), "WORK": (1, 4)}, {"GROUP": 16, "WORK": 1})
    assert (x.tolist(), repr(a)) == (list(range(68)), "np.float32(0.5)")
    assert y.min() >= 0 and 1 < y.max() <= 5
    assert problem.variables[3]({"GROUP": 8}) == 32
    assert [extent({"WORK": 4}) for extent in problem.main.global_size] == [16]
    assert (np.asarray(problem.expected[1])[3], problem.check) == (1.5, tunekit.Tolerance(rtol=0, atol=0.001))


@pytest.mark.parametrize("version", ["1", "1.0", '"1"', '"0.0.1"', '"1.0.0"'])
def test_a_version_may_be_a_number_or_text(tmp_path: Path, version: str) -> None:
    path = edited(tmp_path, '"Search"', f'"General": {{"FormatVersion": {version}}}, "Search"')
    assert load_problem(path).params == load_problem(SCALE).params


def test_search_and_budget(tmp_path: Path) -> None:
    assert file_options(SCALE) == {"strategy": "exhaustive", "budget": 3, "time_limit_s": 60}
    path = edited(tmp_path, '"brute_force"', '"pso", "Attributes": [{"Name": "max_fevals", "Value": 2}]')
    with pytest.warns(TunekitWarning, match="no search named 'pso'"):
        assert file_options(path) == {"strategy": "bayesian", "budget": 2, "time_limit_s": 60}


def test_a_cuda_file_has_a_space_but_no_problem(tmp_path: Path) -> None:
    path = edited(tmp_path, '"OpenCL"', '"CUDA", "Misc": {"jitify": true}, "Stream": null')
    assert len(T1File(path).listing().codes) == 3
    with pytest.raises(InputError, match="runs only OpenCL"):
        load_problem(path)


def test_a_global_size_in_groups(tmp_path: Path) -> None:
    problem = load_problem(edited(tmp_path, '"Language"', '"GlobalSizeType": "CUDA", "Language"'))
    assert problem.main.global_size[0]({"WORK": 4, "GROUP": 8}) == 512


@pytest.mark.parametrize(("default", "kept"), [("4", {}), ("[1]", {"GROUP": 16}), ('"1"', {"GROUP": 16, "WORK": 1})])
def test_only_legal_defaults_count(tmp_path: Path, default: str, kept: dict[str, int]) -> None:
    assert load_problem(edited(tmp_path, '"Default": 1}', f'"Default": {default}}}')).defaults == kept


def test_raw_data(tmp_path: Path) -> None:
    np.full(260, 7, np.float32).tofile(tmp_path / "x.bin")
    path = edited(tmp_path, '"Generator", "DataSource": "i"', '"BinaryRaw", "DataSource": "x.bin"')
    assert load_problem(path).args[0].tolist() == [7] * 260
    with pytest.raises(InputError, match="has 1,040 bytes, but the argument takes 272"):
        load_problem(path, {"ProblemSize_0": 64})


def test_absolute_difference_adds_up(tmp_path: Path) -> None:
    check: Any = load_problem(edited(tmp_path, "SideBySideComparison", "AbsoluteDifference")).check
    assert [check(np.full(count, 0.0004), np.zeros(count)) for count in (2, 3)] == [True, False]
    assert not check(np.array([np.nan]), np.zeros(1))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"Conditions"', '"Condtions"', "did you mean 'Conditions'"),
        ('"KernelName": "scale",', "", "KernelSpecification.KernelName is missing"),
        ('"[1, 4]"', '"range(10**12)"', "TuningParameters.WORK: .*limit"),
        ('"[1, 4]"', '"[1, 2.5]"', "2.5 is not of its Type, uint"),
        ('"Name": "WORK"', '"Name": "GROUP"', "listed twice"),
        ("max(WORK)", "WORK", r"Arguments\[0\] x: .*write max\(WORK\)"),
        ('"TargetName": "y"', '"TargetName": "Y"', "did you mean 'y'"),
        ('"Random"', '"Script"', "Script is not supported"),
        ('"Local",', '"Shared",', r"Arguments\[3\].MemoryType: should be"),
        ('"Search"', '"General": {"FormatVersion": 2}, "Search"', "FormatVersion"),
        ('"Search"', '"General": {"FormatVersion": "10.0.1"}, "Search"', "versions up to 1"),
        ("[256],", "[256],,", "not valid JSON.*line 15"),
    ],
)
def test_a_mistake_is_named(tmp_path: Path, old: str, new: str, reason: str) -> None:
    with pytest.raises(InputError, match=f"p.json: .*{reason}"):
        load_problem(edited(tmp_path, old, new))


def test_any_value_in_any_place_gives_a_problem_or_an_input_error(tmp_path: Path) -> None:
    path = edited(tmp_path, "", "")
    document = json.loads(path.read_text())
    places, waiting = [], [document]
    while waiting:
        holder = waiting.pop()
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        waiting += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
    for holder, key in places:
        original = holder[key]
        for holder[key] in (None, -1, 10**400, "", "[[1]]", [], {"X": 1}):
            path.write_text(json.dumps(document))
            try:
                assert load_problem(path).stages
            except InputError as error:
                assert str(error).startswith(str(path))
        holder[key] = original


def test_tunes_live_against_its_references() -> None:
    result = tunekit.tune(load_problem(SCALE), **file_options(SCALE))
    statuses = {tuple(trial.config.params.values()): trial.status for trial in result.trials}
    assert statuses == {(8, 1): "ok", (16, 1): "ok", (8, 4): "wrong"}
