"""What a verdict depends on beyond the keys of its problem. A verdict on another reference says nothing here."""

import zlib
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from tunekit.problem.arguments import Image, Sampler, kind_of
from tunekit.problem.expected import ReferenceKernel, source_of
from tunekit.problem.keys import check_key, form_of, function_key
from tunekit.problem.overlap import overlaps
from tunekit.problem.problem import Problem
from tunekit.records import Config, Status, Trial
from tunekit.source.text import digest

# OpenCL's own numbers for a sampler's modes, which spare loading pyopencl.
_ADDRESSING = {"none": 0x1130, "clamp_to_edge": 0x1131, "clamp": 0x1132, "repeat": 0x1133, "mirrored_repeat": 0x1134}
_FILTERS = {"nearest": 0x1140, "linear": 0x1141}


class Reference:
    def __init__(self, problem: Problem, floats: Collection[int] = ()) -> None:
        """`floats` are the positions of scalars that the kernel takes as floats, however they are given."""
        self._problem, self._floats = problem, floats

    def digest(self, baseline: Config) -> str:
        """For `Trial.reference`. Like the contents of arrays, the values of floating-point scalars are data."""
        problem = self._problem
        return digest(
            sorted(baseline.params.items()),
            problem.stamp(baseline),
            self._conditions,
            [stage.offset for stage in problem.stages],
            overlaps(problem.args),
            sorted(problem.outputs),
            self._expected,
            check_key(problem),
        )

    def stamp(self, trial: Trial, timeout_s: float) -> str:
        """For `Trial.stamp`. A timeout holds only for this time limit, and a wrong result for this `expected`."""
        stamp = self._problem.stamp(trial.config)
        if trial.status is Status.timeout:
            return digest(stamp, "launch", float(timeout_s))  # Release 0.1 held builds to this limit too.
        return digest(stamp, self._expected) if trial.status is Status.wrong else stamp

    @cached_property
    def scalars(self) -> tuple[tuple[int, object], ...]:
        """The position and value of each scalar that counts."""
        return tuple(pair for pair in self._conditions if kind_of(self._problem.args[pair[0]]) == "scalar")

    @cached_property
    def placement(self) -> str:
        """A digest of what else may differ between the calls of one launch: the arguments' forms and overlaps."""
        scalars = dict(self.scalars)
        return digest([pair for pair in self._conditions if pair[0] not in scalars], overlaps(self._problem.args))

    @cached_property
    def _conditions(self) -> list[tuple[int, object]]:
        problem = self._problem
        ignored = {*problem.variables, *problem.harmless_scalars}
        counted = (pair for pair in enumerate(problem.args) if pair[0] not in ignored)
        return [(i, None if i in self._floats else condition_of(arg)) for i, arg in counted]

    @cached_property
    def _expected(self) -> list[object]:
        outputs = self._problem.outputs
        return [self._key_of(source_of(outputs[position])) for position in sorted(outputs)]

    def _key_of(self, wanted: Any) -> object:
        if isinstance(wanted, ReferenceKernel):
            return digest(*self._problem.reference_launches[wanted])
        if callable(wanted):
            return digest(function_key(wanted))
        return None if wanted is None else zlib.crc32(np.ascontiguousarray(wanted).data)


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
    # A problem's image or sampler gives the same as the pyopencl object that stands for it.
    if kind == "image":
        if isinstance(argument, Image):
            return *(*argument.extents, 0)[:3], f"ImageFormat({', '.join(argument.format_names)})"
        return argument.width, argument.height, argument.depth, str(argument.format)
    if kind == "sampler":
        if isinstance(argument, Sampler):
            modes = _ADDRESSING.get(argument.addressing.lower()), _FILTERS.get(argument.filter.lower())
            return bool(argument.normalized_coords), *modes
        return bool(argument.normalized_coords), int(argument.addressing_mode), int(argument.filter_mode)
    # A kernel cannot see how long a bare buffer is.
    return form_of(argument) if kind != "buffer" or hasattr(argument, "dtype") else argument is None
