"""Checks the plain values that a user gives a problem, and brings them to one form."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.expressions import MAX_ITEMS
from tunekit.problem.formulas import LOCAL_NAMES
from tunekit.records import Value


def parameter_values(name: str, values: Iterable[Value], sizes: Collection[str]) -> tuple[Value, ...]:
    """Without repeats, in the user's order."""
    if not (name.isascii() and name.isidentifier()) or name in (*LOCAL_NAMES, *sizes):
        raise InputError(f"{name!r} cannot name a parameter: it must be a C identifier that no size uses")
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"parameter {name} needs a list of values, such as [{values!r}]")
    plain = [plain_value(value, f"parameter {name}") for value, _ in zip(values, range(MAX_ITEMS + 1), strict=False)]
    if not 0 < len(plain) <= MAX_ITEMS:
        raise InputError(f"parameter {name} needs between 1 and {MAX_ITEMS:,} values")
    return tuple(dict.fromkeys(plain))


def read_iterators(record: object) -> None:
    """Turn each field that can be read only once, such as a generator, into a tuple.

    `dataclasses.replace` reads the fields again, and would find a generator of constraints empty.
    """
    for name, value in vars(record).items():
        if isinstance(value, Iterator):
            object.__setattr__(record, name, tuple(value))


def listed(given: Any) -> list[Any]:
    """One item may stand for a list of one."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def option_words(options: object) -> list[str]:
    try:
        return shlex.split(options) if isinstance(options, str) else [os.fsdecode(each) for each in listed(options)]
    except (ValueError, TypeError) as error:
        raise InputError(f"build_options must be text or a list of texts, not {options!r}: {error}") from None


def check_text(text: object, what: str) -> None:
    """Python keeps bytes that it could not decode as surrogates, which neither a compiler nor a table takes."""
    if isinstance(text, str) and not text.isascii() and (found := re.search("[\ud800-\udfff]", text)):
        raise InputError(f"{what} holds {found[0]!a}, which is no character; it may have been read in a wrong encoding")


def plain_value(value: object, what: str) -> Value:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, bool | int | float | str):
        raise InputError(f"{what} takes ints, floats, bools and text, not {value!r}")
    if isinstance(value, str) and re.search(r"[\x00-\x1f\\]|/[*/]", value):
        raise InputError(f"{what}: {value!r} cannot hold a line break, a backslash or a comment")
    check_text(value, what)
    if not isinstance(value, str) and not abs(value) < (2**63 if isinstance(value, int) else float("inf")):
        raise InputError(f"{what}: {value!r} is out of range")
    return value
