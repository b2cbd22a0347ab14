"""Compares an output with its reference, on the host."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyopencl.cltypes import vec_type_to_scalar_and_count

from tunekit.errors import InputError
from tunekit.opencl.outcomes import stored_lanes
from tunekit.problem.arguments import Check, Tolerance
from tunekit.records import shown_error

Floats = NDArray[np.floating[Any]]

_RTOL_BY_BITS = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_CHUNK = 1 << 16
_TYPICAL_OF = 8
"""The fewest values whose median is a fair scale. With fewer, one sum that cancels could set it."""
_SAMPLED_ELEMENTS, _LEAST_SAMPLED_ROWS, _SAMPLED_COLUMNS = 4099, 33, 128
_ROUNDING_OF_RTOL, _ROUNDING_ULPS = 0.02, 16
_LEAST_MARGIN, _ODDS = 4.0, 1e4
"""A rounding error exceeds those of n other values by more than the n-th root of the odds about once in so many."""


class Difference(NamedTuple):
    fault: str | None
    """What is wrong with the output, as the end of a sentence about it."""
    max_error: float = 0.0
    """As in `Trial`. A NaN or an infinity where none belongs counts as 1."""


def compare(got: NDArray[Any], want: NDArray[Any] | None, check: Check, lanes: int = 1) -> Difference:
    """`lanes` is the width of the vectors that the kernel takes the array for."""
    if want is None or want.shape != got.shape:  # Only a check function takes these, and no error can be measured.
        fault = _refusal(got, want, check)
        return Difference(fault, float(fault is not None))
    if isinstance(check, Tolerance):
        fault, error = _within(got, want, check, lanes)
    else:
        fault, error = _refusal(got, want, check), _within(got, want, Tolerance(), lanes).max_error
    return Difference(fault and f"{fault}; its largest error is {shown_error(error)}", error)


def compare_alone(got: NDArray[Any], check: Check) -> Difference:
    """Of an output that is its own reference. A check function may still refuse it, as one that is not sorted.

    A function that only compares would refuse NaNs and infinities beside themselves, so those are let through.
    """
    floats = (leaf for leaf in leaves(got) if leaf.dtype.kind == "f")
    if isinstance(check, Tolerance) or not all(np.isfinite(leaf).all() for leaf in floats):
        return Difference(None)
    return Difference(_refusal(got, got.copy("K"), check))


def telling(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which values a wrong kernel would be unlikely to give as well: all but zeros, NaNs and infinities."""
    if values.dtype.names:
        fields = [telling(values[name]).reshape(*values.shape, -1).any(axis=-1) for name in _fields(values.dtype)]
        return np.asarray(np.any(fields, axis=0))
    if values.dtype.kind == "V":
        return np.asarray(values != np.zeros((), values.dtype))
    return np.asarray((values != 0) & np.isfinite(values))


def leaves(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of the plain numbers: one for each field, and for each part of a complex number."""
    if values.dtype.names:
        return [leaf for name in _fields(values.dtype) for leaf in leaves(values[name])]
    return [values.real, values.imag] if values.dtype.kind == "c" else [values]


def _refusal(got: NDArray[Any], want: NDArray[Any] | None, check: Any) -> str | None:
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
    if got.dtype.kind == "b":  # NumPy takes any byte but 0 for True, and so would take the poison for an answer.
        got, want = got.view(np.uint8), want.view(np.uint8)
    if got.flags.f_contiguous and not got.flags.c_contiguous:
        got, want = got.T, want.T
    is_vectors = got.dtype.kind != "c" and got.size % stored_lanes(lanes) == 0
    return _Reference(want, tolerance, lanes if is_vectors else 1).judge(got)


class _Reference:
    """Right values in rows and columns. A column is an index of the last axis, in one lane of the kernel's vectors.

    Sums that cancel carry the rounding error of their terms, so a value near zero is judged at the scale of its
    column, and of its row or plane where that is smaller.
    """

    def __init__(self, want: NDArray[Any], tolerance: Tolerance, lanes: int) -> None:
        self._shape, self._lanes = want.shape, lanes
        self._width = math.lcm(want.shape[-1] if want.ndim > 1 else 1, stored_lanes(lanes))
        self._want, self._atol = want.reshape(-1, self._width), tolerance.atol
        floats = np.finfo(want.dtype) if want.dtype.kind in "fc" else None
        default = _RTOL_BY_BITS[floats.bits] if floats else 0.0
        self._rtol = default if tolerance.rtol is None else tolerance.rtol
        self._rounding = math.inf
        """The share of a scale up to which a gap may always be a rounding error."""
        if floats and self._rtol and self._atol is None:
            self._rounding = max(self._rtol * _ROUNDING_OF_RTOL, _ROUNDING_ULPS * float(floats.eps))
        self._wide = np.result_type(want.dtype, np.float32)
        self._planes: dict[int, Floats] = {}
        """By axis, the share of each plane, or NaN until it is needed."""

    def judge(self, got: NDArray[Any]) -> Difference:
        got, fault, largest = got.reshape(-1, self._width), None, 0.0
        step = max(math.ceil(len(got) / max(math.ceil(got.size / _CHUNK), 1)), 1)  # Even, so that none is too short.
        for start in range(0, len(got), step):
            a, b = got[start : start + step], self._want[start : start + step]
            if self._lanes == 3:
                a = np.where(np.arange(self._width) % 4 == 3, b, a)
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
        suspects = np.flatnonzero(differs & ~passes)
        suspects = suspects[~(np.isnan(a.flat[suspects]) & np.isnan(b.flat[suspects]))]
        rows, columns = np.divmod(suspects, self._width)
        gaps, sizes = gap[rows, columns], size[rows, columns]
        shares = np.minimum(self._row_shares(want, rows), self._plane_shares(start * self._width + suspects))
        scales = self._column_scales[columns] * shares
        errors[rows, columns] = np.nan_to_num(gaps / np.maximum(sizes, scales), nan=1, posinf=1)
        largest = float(np.fmax.reduce(errors, axis=None, initial=0))
        atols = self._rtol * scales if self._atol is None else np.full(len(rows), self._atol)
        wrong = np.flatnonzero(~(gaps - self._rtol * sizes <= atols) | (not self._rtol and not self._atol))
        if len(wrong):
            at, bounds = int(suspects[wrong[0]]), f"rtol {self._rtol:g}, atol {atols[wrong[0]]:.3g}"
        elif largest > self._rounding and (lost := self._lost_value(a, b, gap, size, suspects)):
            at, largest, bounds = lost[0], max(largest, lost[1]), "it is small, but rounding does not explain the gap"
        else:
            return Difference(None, largest)
        fault = f"has {got.flat[at]!s} at element {start * self._width + at}, where {want.flat[at]!s} is right"
        return Difference(f"{fault} ({bounds})" if describe else None, largest)

    def _lost_value(
        self, got: NDArray[Any], want: NDArray[Any], gap: Floats, size: Floats, suspects: NDArray[np.intp]
    ) -> tuple[int, float] | None:
        """The place and error of a small value, or part of a complex one, that is far off although its scale hides it.

        No median tells a total that is small by nature from one that has cancelled. The other values do: sums in
        another order leave errors of a like size in all of them.
        """
        parts, gaps, sizes, far_off = 1, gap.ravel(), size.ravel(), math.sqrt(self._rtol)
        if want.dtype.kind == "c":
            parts, gaps, sizes = 2, np.abs((got - want).ravel().view(gap.dtype)), np.abs(want.ravel().view(gap.dtype))
            suspects = np.flatnonzero(gaps > far_off * sizes)
        far = suspects[gaps[suspects] > far_off * sizes[suspects]]
        scales = np.maximum(size.ravel()[far // parts], self._column_scales[far // parts % self._width])
        far = far[np.minimum(gaps[far], sizes[far]) > self._rounding * scales]
        if not len(far):
            return None
        witnesses = gaps < self._rtol * sizes
        margin = max(_LEAST_MARGIN, _ODDS ** (1 / max(int(np.count_nonzero(witnesses)), 1)))
        far = far[np.minimum(gaps[far], sizes[far]) > margin * np.fmax.reduce(gaps * witnesses)]
        return (int(far[0]) // parts, float((gaps[far] / sizes[far]).max())) if len(far) else None

    @cached_property
    def _column_scales(self) -> Floats:
        want, stored = self._want, stored_lanes(self._lanes)
        if len(want) < min(_TYPICAL_OF, self._width):
            want = want.reshape(-1, stored)
        if len(want) < min(_TYPICAL_OF, want.shape[1]):
            want = want[:, : self._lanes].reshape(-1, 1)
        rows, columns = want.shape
        sampled = max(_SAMPLED_ELEMENTS // columns, _LEAST_SAMPLED_ROWS)
        scales = _typical(self._sizes(want[:: rows // sampled | 1]))
        if (sparse := scales == 0).any() and rows > sampled:
            scales[sparse] = _typical(self._sizes(want[:, sparse]))
        scales = np.tile(scales, self._width // columns)
        if self._lanes == 3:
            scales[3::4] = np.inf  # Whatever the spare lane holds, it sets no row's scale.
        return scales

    def _row_shares(self, want: NDArray[Any], rows: NDArray[np.intp]) -> Any:
        """For each of these rows, how much smaller its values are than those of their columns."""
        if want.shape[1] < _TYPICAL_OF or not len(rows):
            return 1.0
        distinct, each = np.unique(rows, return_inverse=True)
        step = self._width // _SAMPLED_COLUMNS | 1
        shares = _typical((self._sizes(want[distinct, ::step]) / self._column_scales[::step]).T)
        if step > 1 and (sparse := shares == 0).any():
            shares[sparse] = _typical((self._sizes(want[distinct[sparse]]) / self._column_scales).T)
        return np.minimum(shares, 1)[each]

    def _plane_shares(self, elements: NDArray[np.intp]) -> Any:
        """The same for the planes that these elements lie in, one for each axis but the last: the least of them."""
        shares: Any = 1.0
        for axis, extent in enumerate(self._shape[:-1] if len(elements) else ()):
            stride, count = math.prod(self._shape[axis + 1 :]), self._want.size // extent
            if extent == 1 or count < _TYPICAL_OF or count == stride == self._width:  # The last are the rows.
                continue
            if axis not in self._planes:
                self._planes[axis] = np.full(extent, np.nan, np.float32)
            known, planes = self._planes[axis], elements // stride % extent
            if len(new := np.unique(planes[np.isnan(known[planes])])):
                before, after = np.divmod(np.arange(0, count, count // _LEAST_SAMPLED_ROWS | 1)[:, None], stride)
                rows, columns = np.divmod((before * extent + new) * stride + after, self._width)
                typical = _typical(self._sizes(self._want[rows, columns]) / self._column_scales[columns])
                known[new] = np.where(typical > 0, typical, 1)
            shares = np.minimum(shares, known[planes])
        return shares

    def _sizes(self, values: NDArray[Any]) -> Floats:
        sizes: Floats = np.abs(values.astype(self._wide, copy=False))
        return sizes


def _typical(sizes: Floats) -> Floats:
    """Each column's median, of the values that are neither zero nor NaN nor infinite; 0 if it has none."""
    counted = telling(sizes)
    counts, ordered = counted.sum(axis=0), np.sort(np.where(counted, sizes, np.inf), axis=0)
    return np.where(counts > 0, ordered[counts // 2, np.arange(len(counts))], 0)
