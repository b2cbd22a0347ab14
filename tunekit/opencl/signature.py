"""Checks arguments against a kernel's signature, and gives plain Python numbers their types."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tunekit.errors import InputError
from tunekit.opencl.outcomes import Parameter, stored_lanes
from tunekit.problem.arguments import Scalar, kind_of

_WANTED = {
    "buffer": "an array",
    "image": "a tunekit.Image",
    "local": "a tunekit.Local",
    "sampler": "a tunekit.Sampler",
    "scalar": "a number",
}


def check_arguments(kernel: str, signature: Sequence[Parameter], args: Sequence[Any]) -> None:
    if len(args) != len(signature):
        listed = ", ".join(f"{parameter.type_name} {parameter.name}" for parameter in signature)
        odd = f"'{signature[len(args)].name}' is missing" if len(args) < len(signature) else "there are too many"
        raise InputError(f"{kernel}({listed}) takes {len(signature)} arguments, but got {len(args)}: {odd}")
    for index, (parameter, argument) in enumerate(zip(signature, args, strict=True)):
        kind, dtype = kind_of(argument), getattr(argument, "dtype", None)
        if kind == "buffer" and parameter.kind == "scalar" and parameter.lanes > 1 and dtype is not None:
            fault = "pass a vector as a pyopencl.cltypes value, or as the array's .tobytes()"
        elif kind != parameter.kind:
            fault = f"it needs {_WANTED[parameter.kind]}, not {_WANTED[str(kind)]}"
        elif dtype is not None and not _agrees(parameter, dtype):
            lanes = f" × {parameter.lanes}" if parameter.lanes > 1 else ""
            fault = f"it needs {np.dtype(parameter.dtype)}{lanes}, not {dtype}"
        else:
            if kind == "scalar" and not isinstance(argument, Scalar):
                typed(kernel, index, parameter, argument)
            continue
        raise _error(kernel, index, parameter, fault)


def needs_type(argument: object) -> bool:
    """Whether it is a number that takes its type from the signature."""
    return isinstance(argument, int | float | Scalar) and not isinstance(argument, np.generic)


def typed(kernel: str, index: int, parameter: Parameter | None, value: Any) -> Any:
    """A scalar as the kernel takes it. Anything but a plain number brings its own bytes, as it does for pyopencl."""
    if not needs_type(value):
        return value
    if parameter is None:
        raise InputError(
            f"argument {index} of {kernel} has no known type; pass a NumPy scalar such as np.int32({value})"
        )
    if parameter.dtype is None or parameter.lanes > 1:
        raise _error(kernel, index, parameter, "a plain number cannot stand for this type; pass a NumPy value")
    dtype = np.dtype(parameter.dtype)
    if dtype.kind in "iu" and (value % 1 != 0 or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max):
        raise _error(kernel, index, parameter, f"it cannot hold {value!r}")
    return dtype.type(value)


def _agrees(parameter: Parameter, given: np.dtype[Any]) -> bool:
    """Signedness is let pass, as are bytes viewed as anything and structures, whose layout a driver does not tell."""
    if parameter.dtype is None:
        return True
    wanted = np.dtype(parameter.dtype)
    if parameter.kind == "scalar" and given.itemsize != wanted.itemsize * stored_lanes(parameter.lanes):
        return False
    if given.kind == "V" or (parameter.kind == "buffer" and 1 in (wanted.itemsize, given.itemsize)):
        return True
    lane = np.finfo(given).dtype if given.kind == "c" else given
    return lane.itemsize == wanted.itemsize and ((lane.kind == "f") == (wanted.kind == "f") or lane.itemsize == 2)


def _error(kernel: str, index: int, parameter: Parameter, fault: str) -> InputError:
    return InputError(f"argument {index} of {kernel} is '{parameter.type_name} {parameter.name}': {fault}")
