"""Learns from a pyopencl kernel what it was built from, and what a call would pass to it."""

import os
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, wraps
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import unpatched
from tunekit.problem.arguments import kind_of
from tunekit.source.text import expand_as_built, split_options


class BuiltKernel(NamedTuple):
    """Equal for kernels that were built alike, as `program.name` may make a new kernel on each use."""

    name: str
    source: str
    """With its includes. Empty for a binary."""
    options: tuple[str, ...] | None
    """None where the driver has lost them."""
    argument_count: int
    device: cl.Device
    doubt: str | None
    """Why `source` may not be what the driver built, if so."""
    forced_options: str
    """Those of the environment that it was built with. They are not among `options`."""

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be built again, if so."""
        if not self.source:
            return "it was built from a binary, so its source is not known"
        if self.options is None:
            return LOST_OPTIONS
        return self.doubt if self.forced_options == _forced_options() else f"{_FORCING} has changed since it was built"


class _Recipe(NamedTuple):
    """The fields of `BuiltKernel` that all kernels of a program share."""

    source: str
    options: tuple[str, ...] | None
    doubt: str | None
    forced_options: str


_TEXT = "_tunekit_text"
"""On a kernel from `all_kernels`, to which pyopencl hands no text."""
LOST_OPTIONS = "the driver has forgotten its build options; keep a reference to its Program"
_FORCING = "PYOPENCL_BUILD_OPTIONS"
_OPTION = re.compile(r"""(?:\\"|"[^"]*"|\S)+""")
_IDLE_QUOTES = re.compile(r"""(?:[^"'\\]|"[^"'\\\s]*")*""")
"""An option that means the same without its double quotes."""


class _ProgramText(str):
    """A program's text. pyopencl hands it on to each kernel, which so comes to hold the program."""

    program: object
    read: dict[cl.Device, _Recipe]
    """What it was built from, by device."""


@cache
def keep_programs() -> None:
    """From now on, a program lives as long as its kernels. Intel's CPU runtime forgets it, and its options, sooner."""
    build, all_kernels = cl.Program.build, cl.Program.all_kernels

    @wraps(build)
    def keeping(program: Any, *args: Any, **options: Any) -> Any:
        built = build(program, *args, **options)
        if isinstance(source := vars(program).get("_source"), str | bytes):
            program._source = text = _ProgramText(_decoded(source))
            text.program, text.read = program._prg, {}
            if "include" in text:  # The files, and the working folder, may have changed by the time of a launch.
                with suppress(cl.Error):
                    text.read = {device: _recipe(str(text), program, device) for device in program.devices}
        return built

    @wraps(all_kernels)
    def telling(program: Any) -> Any:
        kernels: Any = all_kernels(program)
        for kernel in kernels:
            vars(kernel)[_TEXT] = vars(program).get("_source")
        return kernels

    cl.Program.build, cl.Program.all_kernels = keeping, telling  # type: ignore[assignment]


def describe_kernel(kernel: cl.Kernel, device: cl.Device) -> BuiltKernel:
    read = getattr(_text_of(kernel), "read", {})
    if device not in read:
        program = program_of(kernel)
        read[device] = _recipe(source_of(kernel, program), program, device)
    source, options, doubt, forced = read[device]
    return BuiltKernel(kernel.function_name, source, options, kernel.num_args, device, doubt, forced)


def _recipe(source: str, program: Any, device: cl.Device) -> _Recipe:
    try:
        given = str(program.get_build_info(device, cl.program_build_info.OPTIONS)).strip() if program else None
    except cl.Error:
        given = None
    if given is None:
        return _Recipe(source, None, None, "")
    # A `Problem` adds the environment's options by itself.
    forced = _forced_options() if given.endswith(_forced_options()) else ""
    options = _words(given.removesuffix(forced))
    try:
        return _Recipe(expand_as_built(source, split_options([*options, *forced.split()])[0]), options, None, forced)
    except InputError as error:
        return _Recipe(source, options, str(error), forced)


def _forced_options() -> str:
    return " ".join(os.environ.get(_FORCING, "").split())


def _words(options: str) -> tuple[str, ...]:
    """They reach a driver as they did before, for `-DMODE='a'` is not `-DMODE=a`."""
    return tuple(word.replace('"', "") if _IDLE_QUOTES.fullmatch(word) else word for word in _OPTION.findall(options))


def program_of(kernel: cl.Kernel) -> Any:
    try:
        return kernel.program
    except cl.Error:
        return None


def _text_of(kernel: cl.Kernel) -> Any:
    with suppress(AttributeError, TypeError):
        return vars(kernel).get(_TEXT) or getattr(kernel, "_source")  # noqa: B009 - not in pyopencl's stubs
    return None


def source_of(kernel: cl.Kernel, program: cl.Program | None) -> str:
    """The text that the user gave, or nothing for a binary. After pyopencl's cache, the driver has no source."""
    text = _decoded(_text_of(kernel) or (program and program.get_info(cl.program_info.SOURCE)) or "")
    return re.sub(r"\n\n__constant int pyopencl_defeat_cache_\w+ = 0;$", "", text)


def _decoded(source: object) -> str:
    return source.decode(errors="replace") if isinstance(source, bytes) else str(source)


def plain(value: Any) -> Any:
    """An argument as a `Problem` takes it. To pyopencl, a NumPy array is bytes passed by value."""
    if isinstance(value, np.ndarray | bytearray | memoryview):
        return bytes(value) if not isinstance(value, np.ndarray) else value.tobytes()
    return value.copy() if isinstance(value, np.void) else value  # An element of an array is a view of it.


def set_arguments(kernel: cl.Kernel, args: Sequence[Any]) -> dict[int, Any]:
    """Set the arguments, and return what each index was given.

    A kernel does not tell its `set_scalar_arg_dtypes`, so this listens to the setters that pyopencl's generated code
    calls. That also covers complex numbers, and arrays that become a buffer and an offset.
    """
    seen: dict[int, Any] = {}

    def listen(name: str, width: int) -> Any:
        setter = getattr(kernel, name)

        def record(flat: tuple[Any, ...]) -> None:
            setter(flat)
            for at in range(0, len(flat), width):
                index, *code, value = flat[at : at + width]
                seen[index] = _packed(code[0].decode(), value) if code else plain(value)

        return record

    widths = {"_set_arg_multi": 2, "_set_arg_buf_multi": 2, "_set_arg_buf_pack_multi": 3}
    listeners = {name: listen(name, width) for name, width in widths.items() if hasattr(kernel, name)}
    vars(kernel).update(listeners)
    try:
        unpatched.set_args(kernel, *args)
    finally:
        for name in listeners:
            del vars(kernel)[name]
    return seen


def passes_as_is(args: Sequence[Any], given: dict[int, Any]) -> bool:
    """Whether each argument became the index of the same number, and at most got the type of its parameter."""

    def is_same(passed: Any, got: Any) -> bool:
        if isinstance(got, np.number):
            return type(passed) in (int, float, bool) or (isinstance(passed, np.number) and passed.dtype == got.dtype)
        return got is passed

    return len(args) == len(given) and all(is_same(passed, given.get(index)) for index, passed in enumerate(args))


def obstacle(given: dict[int, Any], count: int) -> str | None:
    """Why no scratch copy of these arguments can be made, if none can."""
    for index in range(count):
        if index not in given:
            return f"argument {index} was set where the tuner could not see it"
        if kind_of(given[index]) is None:
            return f"argument {index} is a {type(given[index]).__name__}, which cannot be copied"
    return None


def _packed(code: str, value: Any) -> Any:
    if code in "fd":
        with np.errstate(over="ignore"):
            return np.dtype(code).type(value)
    if code == "c":
        return value if isinstance(value, bytes) else bytes([int(value) % 256])
    return np.array(int(value) % 256 ** struct.calcsize(code), code.upper()).view(code)[()]
