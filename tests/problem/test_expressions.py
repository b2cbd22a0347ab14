import contextlib
import itertools
from typing import Any

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunekit.errors import InputError
from tunekit.problem.expressions import MAX_CHARACTERS, MAX_ITEMS, Expression, truth

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7 // 2 + 7 / 2 - 7 % 2", 5.5),
        ("32 <= n * 4 <= 1024 and not n == 1", True),
        ("[1, 2] + list(range(32, 96 + 1, 32))", [1, 2, 32, 64, 96]),
        ("[2**i for i in range(4) if i != 1]", [1, 4, 8]),
        ("range(3)", [0, 1, 2]),
        ("ceil_div(n, 3), round_up(n, 3), log2(n), max([1, n]), min(n, 2)", [3, 9, 3, 8, 2]),
        ("sizeof('float3') + sizeof('unsigned char')", 17),
        ("n == 8 or 1 / 0", True),
        ("(n, 1) in [(8, 1)]", True),
        ("n  # the size\n + 1", 9),
        ("2**62", 2**62),
    ],
)
def test_values(text: str, value: object) -> None:
    assert Expression(text)({"n": 8}) == value


@pytest.mark.parametrize(
    "text",
    [
        "max([a, b, 2])",
        "2 ** (a - b)",
        "[10, 20, 30, 40][a]",
        "(a, b) in [(1, 2), (3, 0)]",
        "a not in range(1, 3)",
        "b != 0 and a % b == 0",
        "a if a > b else ceil_div(b, 2)",
    ],
)
def test_columns_give_what_single_values_do(text: str) -> None:
    rows = list(itertools.product(range(4), repeat=2))
    a, b = np.array(rows).T
    expression = Expression(text)
    assert expression({"a": a, "b": b}).tolist() == [expression({"a": x, "b": y}) for x, y in rows]


def test_division_by_zero_rules_out_only_its_row() -> None:
    assert truth(Expression("8 % b == 0")({"b": np.array([0, 2, 3])})).tolist() == [False, True, False]


def test_names_and_conjuncts() -> None:
    expression = Expression("max([i for i in range(a)]) and (b or c) and d")
    assert expression.names == {"a", "b", "c", "d"}
    assert [part.names for part in expression.conjuncts()] == [{"a"}, {"b", "c"}, {"d"}]


def doubled(depth: int) -> str:
    return "[[x, x] for x in " * depth + "[1]" + "]" * depth


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("2**2**99", "2**62"),
        ("1 << 10**9", "2**62"),
        ("range(10**12)", f"{MAX_ITEMS:,} items"),
        ("[0] * 10**9", "needs numbers"),
        ("'a' * 10**9", "needs numbers"),
        ("[0 for a in range(9999) for b in range(9999)]", "limit"),
        ("[range(99999) for a in range(9)]", "limit"),
        (f"{doubled(60)} == {doubled(60)}", "two deep"),
        ("1+" * MAX_CHARACTERS + "1", f"{MAX_CHARACTERS:,}"),
        ("1+" * 2000 + "1", "nested too deeply"),
        ("(" * 1000 + "1" + ")" * 1000, "nested"),
        ("open('file')", "no function 'open'"),
        ("n.real", "not plain arithmetic"),
        ("(lambda: 1)()", "not plain arithmetic"),
        ("f'{n}'", "not plain arithmetic"),
        ("1 in 'text'", "list is needed"),
        ("(-8) ** 0.5", "fractional power"),
        ("sizeof('flaot')", "OpenCL type"),
        ("n > 1 && n < 4", "write 'and'"),
        ("N", "did you mean 'n'"),
        ("n / 0", "division by zero"),
    ],
    ids=lambda text: text[:24],
)
def test_refusals_name_their_reason(text: str, reason: str) -> None:
    with pytest.raises(InputError) as raised:
        Expression(text)({"n": 8})
    assert reason in str(raised.value)


def compound(parts: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
    operators = st.sampled_from(["+", "-", "*", "//", "%", "<", "==", "!=", ">=", "and", "or"])
    return st.one_of(
        st.builds("({} {} {})".format, parts, operators, parts),
        st.builds("({} if {} else {})".format, parts, parts, parts),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), parts, parts),
        st.builds("({} {})".format, st.sampled_from(["not", "-"]), parts),
    )


@seeded
@given(st.recursive(st.sampled_from(["a", "b", "1", "2", "7"]), compound, max_leaves=8))
def test_agrees_with_python(text: str) -> None:
    wanted: dict[tuple[int, int], Any] = {}
    for a, b in itertools.product((-3, 0, 1, 4), repeat=2):
        with contextlib.suppress(ZeroDivisionError):
            wanted[a, b] = eval(text, {"a": a, "b": b})
    expression = Expression(text)
    assert [expression({"a": a, "b": b}) for a, b in wanted] == list(wanted.values())
    if len(wanted) == 16:
        first, second = np.array(list(wanted)).T
        assert np.broadcast_to(expression({"a": first, "b": second}), 16).tolist() == list(wanted.values())


TOKENS = "a 1 0 99 1e308 2.5 'x' None ( ) [ ] , + - * ** / << not in for if else and max range list sizeof int . :"


@seeded
@given(st.lists(st.sampled_from(TOKENS.split()), max_size=7).map(" ".join) | st.text(max_size=20))
def test_any_text_gives_a_value_or_an_input_error(text: str) -> None:
    with contextlib.suppress(InputError):
        assert isinstance(Expression(text)({"a": 3}), int | float | str | list)
