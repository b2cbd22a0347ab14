from dataclasses import replace

import numpy as np
import pytest

from tunekit import Image, Problem, Sampler, Scratch, Step, Tolerance, TunekitError
from tunekit.records import DeviceInfo
from tunekit.space.generator import Generator

X = np.ones(8, np.float32)


def legal(**changes):
    fields = {"source": "kernel void k() {}", "kernel": "k", "args": [X], "global_size": 8, "params": {"A": [0, 1, 3]}}
    return Generator(Problem(**fields | changes), DeviceInfo("any")).params.column("A").tolist()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"source": " \n"}, "is empty"),
        ({"kernel": None}, "a kernel's name"),
        ({"args": X}, "args must be a list"),
        ({"args": None}, "args must be a list"),
        ({"expected": [X]}, "argument positions"),
        ({"params": [("A", [1])]}, "params must be a dictionary"),
        ({"params": {1: [1]}}, "must be names"),
        ({"sizes": (8, 8)}, "sizes must be a dictionary"),
        ({"build_options": "-DX='a"}, "No closing quotation"),
        ({"build_options": [1]}, "build_options must be text"),
        ({"constraints": [max]}, "arguments name parameters"),
        ({"constraints": [lambda A: 8 % A == 0]}, "ZeroDivisionError"),
        ({"global_size": lambda A: (8, A)}, "each axis needs a formula"),
        ({"global_size": lambda A: None}, "must give one number"),
        ({"global_size": "A", "params": {"A": ["x", "y"]}}, "must give one number"),
    ],
)
def test_a_mistake_is_named(changes, said):
    with pytest.raises(TunekitError, match=said):
        legal(**changes)


@pytest.mark.parametrize(
    ("kind", "given"),
    [(Scratch, 0), (Scratch, "4 * A"), (Image, [[1]]), (Tolerance, "1e-3"), (lambda mode: Sampler(filter=mode), 1)],
)
def test_a_bad_argument_is_refused_where_it_is_made(kind, given):
    with pytest.raises(TunekitError):
        kind(given)


def test_one_item_stands_for_a_list():
    assert legal(constraints=lambda A: A > 0, global_size=np.array(8)) == [1, 3]
    assert legal(kernel=Step("k", 0, 8), global_size=None) == [0, 1, 3]


def test_a_constraint_guards_the_functions_after_it():
    assert legal(constraints=["A > 0", lambda A: 8 % A == 0]) == [1]
    assert legal(constraints=["A > 0"], global_size=lambda A: 9 // A) == [1, 3]


def test_a_changed_problem_keeps_what_was_given_as_a_generator():
    given = Problem(
        "kernel void k() {}",
        iter([Step("k", iter([0]), iter([8]))]),
        [X],
        params={"A": [0, 1, 3]},
        constraints=(f"A != {value}" for value in [0, 3]),
        build_options=(f"-D{name}" for name in "XY"),
    )
    changed = replace(given, operation="scale")
    assert Generator(changed, DeviceInfo("any")).params.column("A").tolist() == [1]
    assert changed.own_options == given.own_options == ["-DX", "-DY"]
    assert changed.main.args == (0,)
