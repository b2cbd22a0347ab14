"""Writes one launch as a TOML problem that a person can read and extend."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from tunekit.errors import InputError
from tunekit.formats.arrays import COMPLEX_PARTS, Array, is_zero, type_name
from tunekit.formats.template import quoted
from tunekit.problem.arguments import Image, Local, Sampler, SubBuffer, kind_of
from tunekit.problem.problem import Problem, rewrite_names
from tunekit.problem.reference import is_float

SOURCE_FILE = "kernel.cl"
_LONGEST_STEM = 60
_BYTES_PER_GROUP = 4
_HEADING = "# One launch of a program, with its real arguments. Give its folder to `tunekit tune`."
_NOTES = {
    "exact_source": "The source is read as a program's own text is, so that its winners are found.",
    "local_size": "The program's own local size, which the search keeps.",
    "baseline_local_size": "The program's own local size, which the search tries to beat.",
    "environment_options": "What PYOPENCL_BUILD_OPTIONS held.",
}
_HINT = """\
# To search values for a macro of the kernel, list them here, and remove any definition of it from the
# source and the build options. The first value of each is the baseline.
# [params]
# TILE = [8, 16, 32]
"""

Keys = dict[str, Any]


def write_problem(problem: Problem, path: Path, names: Sequence[str]) -> None:
    """The source and the arrays go beside `path`. `names` are the arguments' own, as far as they are known."""
    if problem.values or problem.expected or not isinstance(problem.kernel, str):
        raise InputError("a capture is one launch of one kernel, without parameters or expected outputs")
    text = problem.text({})
    (path.parent / SOURCE_FILE).write_bytes(_escaped(text).encode())
    lines = [_HEADING, *_lines({"source": SOURCE_FILE, "exact_source": _reads_differently(text), **_launch(problem)})]
    arguments = _Arguments(problem, path.parent, names)
    lines += ["args = [", *(f"    {_shown(arguments.keys(i))}," for i in range(len(problem.args))), "]", ""]
    if problem.sizes:  # Text would be read as an expression.
        sizes = {name: value for name, value in problem.sizes.items() if type(value) in (int, float)}
        lines.append(tomlkit.dumps({"sizes": sizes}))
    path.write_bytes("\n".join([*lines, _HINT]).encode())


def _reads_differently(text: str) -> bool:
    """From a file, a lone carriage return would end a line, and an include that was not found might find that file."""
    return "\r" in text or text.startswith("\ufeff") or bool(re.search(rf'["</]{re.escape(SOURCE_FILE)}[">]', text))


def _escaped(text: str) -> str:
    """Reading a program's text drops one byte-order mark, and one carriage return before each line feed."""
    return "\ufeff" * text.startswith("\ufeff") + text.replace("\r\n", "\r\r\n")


def _launch(problem: Problem) -> Keys:
    stage, environment = problem.main, os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()
    local_size = [formula.extent({}) for formula in stage.local_size or ()]
    return {
        "kernel": stage.kernel,
        "global_size": [formula.extent({}) for formula in stage.global_size],
        "global_offset": list(stage.offset or ()),
        "local_size": not stage.searched and (local_size or "driver"),
        "baseline_local_size": list(problem.first_local_size or ()),
        "build_options": [quoted(option) for option in problem.own_options if option],
        "environment_options": " ".join(environment),
        "bounds_checked": problem.bounds_checked,
        "right_at_every_size": problem.right_at_every_size,
        "harmless_scalars": list(problem.harmless_scalars),
        "rewrite": problem.rewrites and (problem.rewrites == rewrite_names(True) or sorted(problem.rewrites)),
        "operation": problem.operation,
        "config_id": problem.config_id,
    }


def _lines(keys: Keys) -> Iterator[str]:
    for key, value in keys.items():
        if value:
            yield f"{key} = {_shown(value)}" + (f"  # {_NOTES[key]}" if key in _NOTES else "")


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_shown(each)}" for key, each in value.items()) + " }" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, str):  # tomlkit writes an escape character in a way that only TOML 1.1 reads.
        return '"' + r"\u001b".join(tomlkit.string(part).as_string()[1:-1] for part in value.split("\x1b")) + '"'
    return str(tomlkit.item(value).as_string())


class _Arguments:
    def __init__(self, problem: Problem, folder: Path, names: Sequence[str]) -> None:
        self._problem, self._folder = problem, folder
        self._names = {i: name for i, name in enumerate(names) if name and name not in names[:i]}
        self._first_use: dict[int, int] = {}
        """The position at which each array or image was written, by its `id`."""

    def keys(self, position: int) -> Keys:
        named = {"name": self._names[position]} if position in self._names else {}
        return named | self._described(position, self._problem.args[position])

    def _described(self, position: int, argument: Any) -> Keys:
        if argument is None:
            return {"null": True}
        if isinstance(argument, Local):
            return {"type": "uchar", "local": self._problem.variables[position].extent({})}
        if isinstance(argument, Sampler):
            return {"sampler": vars(argument)}
        if isinstance(argument, SubBuffer):
            return self._memory(position, argument.array) | {"part": [int(argument.start), int(argument.stop)]}
        if kind_of(argument) == "scalar" and position not in self._problem.variables:
            return _scalar(argument)
        if isinstance(argument, np.ndarray | Image):
            return self._memory(position, argument)
        raise InputError(f"argument {position} is a {type(argument).__name__}, which a capture cannot hold")

    def _memory(self, position: int, whole: Array | Image) -> Keys:
        if (first := self._first_use.setdefault(id(whole), position)) != position:
            return {"same_as": self._names.get(first, first)}
        if not isinstance(whole, Image):
            return self._array(position, whole.T if whole.flags.fnc else whole)  # Memory is passed as it lies.
        form = {"channels": whole.channels, "normalized": whole.normalized, "order": whole.order}
        return self._array(position, whole.data) | {"image": {key: value for key, value in form.items() if value}}

    def _array(self, position: int, array: Array) -> Keys:
        if (name := type_name(array.dtype)) and is_zero(array):
            return {"type": name, "shape": list(array.shape)}
        stem = re.sub(r"\W", "_", self._names.get(position, "argument"), flags=re.ASCII)[:_LONGEST_STEM]
        file = f"{position}-{stem}.npy"
        np.save(self._folder / file, array, allow_pickle=False)
        return {"file": file}


def _scalar(value: Any) -> Keys:
    """As a number where that gives the same bits back, and otherwise as bytes."""
    if isinstance(value, bytes):
        return {"bytes": value.hex(" ", -_BYTES_PER_GROUP)}
    if not isinstance(value, np.generic | np.ndarray):
        return {"value": int(value) if isinstance(value, int) else value}
    number: Any = np.asarray(value, np.uint8 if value.dtype.kind == "b" else None)
    if number.dtype.name in COMPLEX_PARTS and (parts := _decimals(np.array([number.real, number.imag]))):
        return {"type": number.dtype.name, "value": parts}
    name = type_name(number.dtype)
    if name and (listed := _decimals(number.reshape(1))):
        return {"type": name, "value": listed[0]}
    if is_float(value):  # Its value is then data, on which no verdict depends.
        lanes = [field[0].base for field in (number.dtype.fields or {}).values()] or [number.dtype]
        name = type_name(min((np.finfo(lane).dtype for lane in lanes), key=lambda lane: lane.itemsize))
    return ({"type": name} if name else {}) | _scalar(number.tobytes())


def _decimals(numbers: Array) -> list[Any] | None:
    """The shortest that read back as these. None for a NaN with a sign or a payload."""
    listed = [float(str(each)) for each in numbers] if numbers.dtype.kind == "f" else numbers.tolist()
    return listed if np.array(listed, numbers.dtype).tobytes() == numbers.tobytes() else None
