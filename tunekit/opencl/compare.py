"""Compares an output with its reference, on the host."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyopencl.cltypes import vec_type_to_scalar_and_count

from tunekit.errors import InputError
from tunekit.problem.arguments import Check, Tolerance
from tunekit.records import shown_error

Floats = NDArray[np.floating[Any]]

_RTOL_BY_BITS = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_CHUNK = 1 << 16
_TYPICAL_OF = 8
"""The fewest values whose median is a fair scale. With fewer, one sum that cancels could set it."""
_SAMPLED_ELEMENTS, _LEAST_SAMPLED_ROWS = 4099, 33


class Difference(NamedTuple):
    fault: str | None
    """What is wrong with the output, as the end of a sentence about it."""
    max_error: float = 0.0
    """As in `Trial`. A NaN or an infinity where none belongs counts as 1."""


def compare(got: NDArray[Any], want: NDArray[Any], check: Check, lanes: int = 1) -> Difference:
    """`lanes` is the width of the vectors that the kernel takes the array for."""
    if isinstance(check, Tolerance):
        fault, error = _within(got, want, check, lanes)
    else:
        fault, error = _refusal(got, want, check), _within(got, want, Tolerance(), lanes).max_error
    return Difference(fault and f"{fault}; its largest error is {shown_error(error)}", error)


def telling(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which values a wrong kernel would be unlikely to give as well: all but zeros, NaNs and infinities."""
    if values.dtype.names:
        fields = [telling(values[name]).reshape(*values.shape, -1).any(axis=-1) for name in _fields(values.dtype)]
        return np.asarray(np.any(fields, axis=0))
    if values.dtype.kind == "V":
        return np.asarray(values != np.zeros((), values.dtype))
    return np.asarray((values != 0) & np.isfinite(values))


def _refusal(got: NDArray[Any], want: NDArray[Any], check: Any) -> str | None:
    try:
        return None if check(got, want) else "is refused by the check function"
    except AssertionError as error:
        return f"is refused by the check function: {error}"
    except Exception as error:
        raise InputError(f"the check function raised {error!r}") from None


def _fields(dtype: np.dtype[Any]) -> tuple[str, ...]:
    """OpenCL leaves the fourth lane of a vector of three undefined."""
    names = dtype.names or ()
    return names[: vec_type_to_scalar_and_count[dtype][1]] if dtype in vec_type_to_scalar_and_count else names


def _within(got: NDArray[Any], want: NDArray[Any], tolerance: Tolerance, lanes: int) -> Difference:
    if got.dtype.names:
        found = {name: _within(got[name], want[name], tolerance, 1) for name in _fields(got.dtype)}
        faults = (f"{fault} in field {name}" for name, (fault, _) in found.items() if fault)
        return Difference(next(faults, None), max(each.max_error for each in found.values()))
    if got.dtype.kind not in "biufc":
        return Difference(None) if np.array_equal(got, want) else Difference("differs from the reference", 1.0)
    if got.flags.f_contiguous and not got.flags.c_contiguous:
        got, want = got.T, want.T
    stored_lanes = 4 if lanes == 3 else lanes
    is_vectors = lanes > 1 and got.dtype.kind != "c" and got.size % stored_lanes == 0
    width = stored_lanes if is_vectors else got.shape[-1] if got.ndim > 1 else 1
    used = lanes if is_vectors else width
    return _Reference(want.reshape(-1, width)[:, :used], tolerance, width).judge(got.reshape(-1, width)[:, :used])


class _Reference:
    """Right values in rows and columns.

    Sums that cancel carry the rounding error of their terms, so a value near zero is judged at the scale of its
    column, and of its row where that is smaller.
    """

    def __init__(self, want: NDArray[Any], tolerance: Tolerance, width: int) -> None:
        self._want, self._atol, self._width = want, tolerance.atol, width
        default = _RTOL_BY_BITS[np.finfo(want.dtype).bits] if want.dtype.kind in "fc" else 0.0
        self._rtol = default if tolerance.rtol is None else tolerance.rtol
        self._wide = np.result_type(want.dtype, np.float32)

    def judge(self, got: NDArray[Any]) -> Difference:
        fault, largest, step = None, 0.0, max(_CHUNK // got.shape[1], 1)
        for start in range(0, len(got), step):
            a, b = got[start : start + step], self._want[start : start + step]
            if (differs := a != b).any():
                with np.errstate(all="ignore"):
                    found, error = self._judge_rows(a, b, differs, start, describe=fault is None)
                fault, largest = fault or found, max(largest, error)
        return Difference(fault, largest)

    def _judge_rows(
        self, got: NDArray[Any], want: NDArray[Any], differs: NDArray[np.bool_], start: int, describe: bool
    ) -> Difference:
        a, b = got.astype(self._wide, copy=False), want.astype(self._wide, copy=False)
        gap, size = np.abs(a - b), np.abs(b)
        errors = gap / np.maximum(size, self._column_scales)
        # Most elements pass on their own size. Only the others need their row's scale.
        passes = (gap <= self._rtol * size) & (gap < np.inf) if self._rtol else np.False_
        rows, columns = np.nonzero(differs & ~passes & ~(np.isnan(a) & np.isnan(b)))
        gap, size = gap[rows, columns], size[rows, columns]
        scales = self._column_scales[columns] * self._row_shares(want, rows)
        errors[rows, columns] = np.nan_to_num(gap / np.maximum(size, scales), nan=1, posinf=1)
        largest = float(np.fmax.reduce(errors, axis=None, initial=0))
        atols = self._rtol * scales if self._atol is None else np.full(len(rows), self._atol)
        wrong = np.flatnonzero(~(gap - self._rtol * size <= atols) | (not self._rtol and not self._atol))
        if not (len(wrong) and describe):
            return Difference(None, largest)
        at = rows[wrong[0]], columns[wrong[0]]
        element, bounds = (start + at[0]) * self._width + at[1], f"rtol {self._rtol:g}, atol {atols[wrong[0]]:.3g}"
        return Difference(f"has {got[at]!s} at element {element}, where {want[at]!s} is right ({bounds})", largest)

    @cached_property
    def _column_scales(self) -> Floats:
        want, (rows, columns) = self._want, self._want.shape
        if rows < min(_TYPICAL_OF, columns):
            flat = want.reshape(-1, 1)
            return np.repeat(_typical(self._sizes(flat[:: len(flat) // _SAMPLED_ELEMENTS | 1])), columns)
        sampled = max(_SAMPLED_ELEMENTS // columns, _LEAST_SAMPLED_ROWS)
        scales = _typical(self._sizes(want[:: rows // sampled | 1]))
        if (sparse := scales == 0).any() and rows > sampled:
            scales[sparse] = _typical(self._sizes(want[:, sparse]))
        return scales

    def _row_shares(self, want: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        """For each of these rows, how much smaller its values are than those of their columns."""
        if want.shape[1] < _TYPICAL_OF or not len(rows):
            return 1.0
        distinct, each = np.unique(rows, return_inverse=True)
        return np.minimum(_typical((self._sizes(want[distinct]) / self._column_scales).T), 1)[each]

    def _sizes(self, values: NDArray[Any]) -> Floats:
        sizes: Floats = np.abs(values.astype(self._wide, copy=False))
        return sizes


def _typical(sizes: Floats) -> Floats:
    """Each column's median, of the values that are neither zero nor NaN nor infinite; 0 if it has none."""
    counted = telling(sizes)
    counts, ordered = counted.sum(axis=0), np.sort(np.where(counted, sizes, np.inf), axis=0)
    return np.where(counts > 0, ordered[counts // 2, np.arange(len(counts))], 0)
