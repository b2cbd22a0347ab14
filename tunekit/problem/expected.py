"""The forms of a problem's right outputs: arrays, functions of the arguments, and reference kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tunekit.errors import InputError
from tunekit.problem.arguments import Check, Image, Tolerance, kind_of
from tunekit.problem.formulas import Spec
from tunekit.problem.inputs import read_iterators
from tunekit.records import Size, Value


@dataclass(frozen=True, eq=False)
class ReferenceKernel:
    """A kernel that gives the right outputs. It runs once, where the trials run, on copies of the same arguments."""

    kernel: str
    source: str | Path | None = None
    """By default the problem's own, with each parameter at its default or else its first value."""
    _: KW_ONLY
    args: Sequence[int] | None = None
    """The positions of the problem's arguments that it takes; by default all."""
    global_size: Spec | Sequence[Spec] | None = None
    """By default the problem's, if that is one kernel's and depends on no parameter."""
    local_size: Spec | Sequence[Spec] | None = None
    """By default the driver's choice."""

    def __post_init__(self) -> None:
        read_iterators(self)


class ReferenceLaunch(NamedTuple):
    """A `ReferenceKernel` in plain numbers and text."""

    kernel: str
    text: str
    macros: tuple[tuple[str, Value], ...]
    args: tuple[int, ...]
    global_size: Size
    local_size: Size | None
    offset: Size | None
    variables: tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class AllOutputs:
    """A function or kernel that was given for the whole problem. Only running it shows which arrays are outputs."""

    source: Callable[..., Any] | ReferenceKernel


Expected = Mapping[int, Any] | Callable[..., Any] | ReferenceKernel


def by_position(expected: Expected, args: Sequence[Any], check: Check) -> Mapping[int, Any]:
    """Checked, and with a function or kernel for the whole problem standing at each array's position."""
    if callable(expected) or isinstance(expected, ReferenceKernel):
        if not (arrays := [i for i, argument in enumerate(args) if _array_of(argument) is not None]):
            raise InputError("expected needs some argument that is an array or an image; a bare buffer has no type")
        return dict.fromkeys(arrays, AllOutputs(expected))
    if not isinstance(expected, Mapping):
        raise InputError(
            "expected must map argument positions to their right outputs, as in expected={1: array}, or be a function "
            "of the arguments or a tunekit.ReferenceKernel"
        )
    for position, wanted in expected.items():
        if not (isinstance(wanted, AllOutputs) and position < len(args)):
            check_output(position, wanted, args, check)
    return expected


def check_output(position: object, wanted: Any, args: Sequence[Any], check: Check) -> None:
    array = _array_of(args[position]) if isinstance(position, int) and 0 <= position < len(args) else None
    if array is None:
        raise InputError(f"expected[{position!r}] must be keyed by the position of an array or image argument")
    if wanted is None and isinstance(check, Tolerance):
        raise InputError(f"expected[{position}] is None, which only a check function can judge by; leave it out")
    if holds_for_any_data(wanted):
        return
    try:
        values = np.asarray(wanted)
    except ValueError:  # Its rows differ in length.
        values = np.asarray(None)
    if values.dtype.kind in "OSU":
        raise InputError(f"expected[{position}] must be an array of numbers")
    if values.size != array.size and isinstance(check, Tolerance):
        raise InputError(
            f"expected[{position}] has {values.size:,} elements; its argument, {array.size:,}. Only a check function "
            "can compare those"
        )


def holds_for_any_data(wanted: object) -> bool:
    """Unlike an array, which is right only for the arguments that it was given with."""
    return wanted is None or callable(wanted) or isinstance(wanted, ReferenceKernel | AllOutputs)


def follow_from_arguments(outputs: Mapping[int, Any]) -> bool:
    """Whether there are some, and they can judge any call."""
    return bool(outputs) and all(map(holds_for_any_data, outputs.values()))


def source_of(wanted: Any) -> Any:
    return wanted.source if isinstance(wanted, AllOutputs) else wanted


def check_without(outputs: Mapping[int, Any], args: Sequence[Any], check: Check) -> Check:
    """The check against the baseline, for calls that `outputs` do not apply to.

    A check function is kept only if it has been comparing whole arrays. It might expect a sum, say, as its reference.
    """
    are_whole = (
        not holds_for_any_data(each) and np.size(each) == _array_of(args[i]).size for i, each in outputs.items()
    )
    return check if isinstance(check, Tolerance) or all(are_whole) else Tolerance()


def _array_of(argument: Any) -> Any:
    array = argument.data if isinstance(argument, Image) else argument
    return array if kind_of(array) == "buffer" and hasattr(array, "dtype") else None
