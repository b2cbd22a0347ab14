"""What a verdict depends on beyond the keys of its problem. A verdict on another reference says nothing here."""

import zlib
from functools import cached_property
from typing import Any

import numpy as np

from tunekit.problem.arguments import Image, kind_of
from tunekit.problem.keys import check_key, form_of
from tunekit.problem.overlap import overlaps
from tunekit.problem.problem import Problem
from tunekit.records import Config, Status, Trial
from tunekit.source.text import digest


class Reference:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def digest(self, baseline: Config) -> str:
        """For `Trial.reference`. Like the contents of arrays, the values of floating-point scalars are data."""
        problem = self._problem
        return digest(
            sorted(baseline.params.items()),
            problem.stamp(baseline),
            self._conditions,
            [stage.offset for stage in problem.stages],
            overlaps(problem.args),
            sorted(problem.expected),
            self._expected,
            check_key(problem),
        )

    def stamp(self, trial: Trial, timeout_s: float) -> str:
        """For `Trial.stamp`. A timeout holds only for this time limit, and a wrong result for this `expected`."""
        stamp = self._problem.stamp(trial.config)
        if trial.status is Status.timeout:
            return digest(stamp, float(timeout_s))
        return digest(stamp, self._expected) if trial.status is Status.wrong else stamp

    @cached_property
    def scalars(self) -> tuple[tuple[int, object], ...]:
        """The position and value of each scalar that counts."""
        return tuple(pair for pair in self._conditions if kind_of(self._problem.args[pair[0]]) == "scalar")

    @cached_property
    def _conditions(self) -> list[tuple[int, object]]:
        problem = self._problem
        ignored = {*problem.variables, *problem.harmless_scalars}
        return [(i, condition_of(arg)) for i, arg in enumerate(problem.args) if i not in ignored]

    @cached_property
    def _expected(self) -> list[int]:
        return [zlib.crc32(np.ascontiguousarray(array).data) for _, array in sorted(self._problem.expected.items())]


def is_float(value: object) -> bool:
    """Whether a scalar surely holds no integer. A whole Python number may be meant for an integer parameter."""
    if not isinstance(value, np.generic | np.ndarray):
        return isinstance(value, float) and not value.is_integer()
    fields = [field[0].base for field in (value.dtype.fields or {}).values()]
    return all(dtype.kind in "fc" for dtype in fields or [value.dtype])


def condition_of(argument: Any) -> object:
    """What of an argument can make a right configuration wrong, or change how its output is compared."""
    kind = kind_of(argument)
    if kind == "scalar":
        if is_float(argument):
            return None
        is_number = isinstance(argument, int | float) or np.asarray(argument).dtype.kind in "biu"
        return int(argument) if is_number else argument if isinstance(argument, bytes) else argument.tobytes()
    if kind == "image" and not isinstance(argument, Image):
        return argument.width, argument.height, argument.depth, str(argument.format)
    if kind == "sampler" and hasattr(argument, "int_ptr"):
        return bool(argument.normalized_coords), int(argument.addressing_mode), int(argument.filter_mode)
    # A kernel cannot see how long a bare buffer is.
    return form_of(argument) if kind != "buffer" or hasattr(argument, "dtype") else argument is None
