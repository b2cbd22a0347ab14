"""The arrays and scalars that problem files describe: made from a shape and a fill, or read from a file."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError, suggest
from tunekit.problem.expressions import Expression
from tunekit.records import Size

MAX_ARRAY_BYTES = 16 << 30
MAX_TOTAL_BYTES = 64 << 30
_CHUNK = 1 << 18  # Elements computed at once, so that a large array needs no large temporaries.
_SCANNED_BYTES = 1 << 20

Array = NDArray[Any]

_C_NAMES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8"}
_C_NAMES |= {"ulong": "u8", "half": "f2", "float": "f4", "double": "f8"}
_TYPES = _C_NAMES | {np.dtype(code).name: code for code in _C_NAMES.values()} | {"bool": "u1"}
COMPLEX_PARTS = {"complex64": "float2", "complex128": "double2"}
"""The types of complex scalars, and the vectors that are laid out like them."""


class Element(NamedTuple):
    """An OpenCL scalar or vector type."""

    dtype: np.dtype[Any]
    lanes: int = 1
    """As laid out in memory: a 3-vector takes 4."""

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * self.lanes

    def shape(self, shape: Size) -> Size:
        """The shape of an array that holds `shape` of these."""
        return shape if self.lanes == 1 else (*shape, self.lanes)


def element_of(name: str) -> Element:
    """By its name in OpenCL C or NumPy. `float16` is refused, as the two disagree."""
    name = name.strip().lower()
    if name == "float16":
        raise InputError("'float16' is ambiguous; write 'half', or 'float' with a last axis of 16")
    if name in _TYPES:
        return Element(np.dtype(_TYPES[name]))
    if (vector := re.fullmatch(r"([a-z]+)(2|3|4|8|16)", name)) and vector[1] in _C_NAMES:
        return Element(np.dtype(_C_NAMES[vector[1]]), 4 if vector[2] == "3" else int(vector[2]))
    raise InputError(f"there is no type {name!r}; {suggest(name, _TYPES)}")


def type_name(dtype: np.dtype[Any]) -> str | None:
    """In OpenCL C, if it has this type of number."""
    return next((name for name, code in _C_NAMES.items() if dtype == code), None)


def is_zero(array: Array) -> bool:
    """Whether it is contiguous and every bit of it is zero. Most other arrays are told by their first piece."""
    if not array.flags.forc:
        return False
    raw = array.ravel("K").view(np.uint8)
    return not any(raw[at : at + _SCANNED_BYTES].max() for at in range(0, len(raw), _SCANNED_BYTES))


def convert(values: Any, dtype: np.dtype[Any]) -> Array:
    """Numbers as `dtype`. Floats may be rounded; nothing may wrap around, overflow or lose a fraction."""
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise InputError(f"{values!r:.60} is not a number that {dtype} can hold")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
        lost = np.isinf(converted) & np.isfinite(given) if dtype.kind == "f" else converted != given
    if lost.any():
        raise InputError(f"{dtype} cannot hold {given[lost].flat[0]}")
    return converted


def scalar(value: Any, element: Element) -> Any:
    """A kernel argument of this type, from one number or one for each lane."""
    lanes = convert(value, element.dtype).ravel()
    if (element.lanes, len(lanes)) == (4, 3):
        lanes = np.append(lanes, lanes[-1:])
    if len(lanes) not in (1, element.lanes):
        raise InputError(f"its type takes {element.lanes} number(s), not {len(lanes)}")
    return lanes[0] if element.lanes == 1 else np.resize(lanes, element.lanes).tobytes()


def scalar_from_bytes(raw: bytes, element: Element | None) -> Any:
    """A kernel argument with exactly these bytes. `element` is the type of all their numbers, if there is one."""
    if element is None:
        return raw
    if len(raw) % element.nbytes:
        raise InputError(f"{len(raw)} bytes are no whole number of its type, which takes {element.nbytes}")
    numbers = np.frombuffer(raw, element.dtype)
    return numbers[0] if len(numbers) == 1 else np.frombuffer(raw, [("numbers", element.dtype, numbers.shape)])[0]


class Arrays:
    """Makes the arrays of one problem, within the limits."""

    def __init__(self) -> None:
        self._nbytes = 0

    def reserve(self, nbytes: int) -> int:
        self._nbytes += nbytes
        for asked, limit, what in ((nbytes, MAX_ARRAY_BYTES, "one"), (self._nbytes, MAX_TOTAL_BYTES, "all")):
            if asked > limit:
                raise InputError(f"{asked / 2**30:,.1f} GiB exceeds the limit of {limit >> 30} GiB for {what} array(s)")
        return nbytes

    def constant(self, shape: Size, dtype: np.dtype[Any], value: Any = 0) -> Array:
        self.reserve(math.prod(shape) * dtype.itemsize)
        return np.full(shape, convert(value, dtype)) if value else np.zeros(shape, dtype)

    def random(self, shape: Size, dtype: np.dtype[Any], bounds: Sequence[Any] | None, seed: int) -> Array:
        """Uniform from the first bound up to but without the second: by default 0 to 1, or to 100 for integers."""
        low, high = bounds or (0, 1 if dtype.kind == "f" else 100)
        convert([low, high if dtype.kind == "f" else high - 1], dtype)
        if not 0 < high - low < math.inf:
            raise InputError(f"there are no random numbers from {low} up to {high}")
        array, rng = self.constant(shape, dtype), np.random.default_rng(seed)
        for part in np.array_split(array.reshape(-1), array.size // _CHUNK + 1):
            if dtype.kind == "f":
                part[:] = rng.uniform(low, high, len(part))
            else:
                part[:] = rng.integers(int(low), int(high), len(part), dtype)
        return array

    def computed(self, shape: Size, dtype: np.dtype[Any], text: str, names: Mapping[str, Any]) -> Array:
        """Element by element from `i`, the flat index, and `names`, among which arrays give their own element `i`."""
        expression, array = Expression(text), self.constant(shape, dtype)
        inputs = {n: v.reshape(-1) for n, v in names.items() if n in expression.names and isinstance(v, np.ndarray)}
        for name, given in inputs.items():
            if given.size != array.size:
                raise InputError(f"{name} has {given.size:,} elements, and this array {array.size:,}")
        for start in range(0, array.size, _CHUNK):
            part = slice(start, min(start + _CHUNK, array.size))
            wide = {n: v[part].astype(float if v.dtype.kind == "f" else np.int64) for n, v in inputs.items()}
            values = expression({"i": np.arange(part.start, part.stop), **names, **wide})
            if isinstance(values, list):
                raise InputError(f"{text!r} gives a list; it must give one number for each element")
            array.reshape(-1)[part] = convert(values, dtype)
        return array

    def npy(self, path: Path) -> Array:
        """A `.npy` file of numbers. Pickled objects are never loaded."""
        try:
            mapped = np.lib.format.open_memmap(path, "r")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except Exception as error:  # NumPy parses the header as Python, and lets its tokenizer's errors through.
            raise InputError(f"{path} is not a whole .npy file of numbers ({error}); use numpy.save") from None
        self.reserve(mapped.nbytes)
        return np.array(mapped, mapped.dtype.newbyteorder("="), order="C", ndmin=1)

    def raw(self, path: Path, shape: Size, dtype: np.dtype[Any]) -> Array:
        """A file that holds the elements and nothing else."""
        wanted = self.reserve(math.prod(shape) * dtype.itemsize)
        try:
            if (found := path.stat().st_size) != wanted:
                raise InputError(f"{path} has {found:,} bytes, but the argument takes {wanted:,}")
            return np.fromfile(path, dtype).reshape(shape)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
