"""Compares an output with its reference, on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.problem.arguments import Check, Tolerance

_RTOL_BY_BITS = {16: 1e-2, 32: 1e-4, 64: 1e-9}
_CHUNK = 1 << 16


def mismatch(got: NDArray[Any], want: NDArray[Any], check: Check) -> str | None:
    """What is wrong with `got`, or None."""
    if not isinstance(check, Tolerance):
        try:
            return None if check(got, want) else "is refused by the check function"
        except AssertionError as error:
            return f"is refused by the check function: {error}"
        except Exception as error:
            raise InputError(f"the check function raised {error!r}") from None
    if got.dtype.names:
        fields = (name for name in got.dtype.names if not name.startswith("padding"))
        return next((found for name in fields if (found := mismatch(got[name], want[name], check))), None)
    got, want = got.ravel("K"), want.ravel("K")
    rtol, atol = _bounds(want, check)
    for start in range(0, len(got), _CHUNK):
        a, b = got[start : start + _CHUNK], want[start : start + _CHUNK]
        close = a == b
        if not close.all() and (rtol or atol or a.dtype.kind in "fc"):
            wide = np.result_type(a.dtype, np.float32)
            with np.errstate(all="ignore"):
                a, b = a.astype(wide, copy=False), b.astype(wide, copy=False)
                close |= np.abs(a - b) - rtol * np.abs(b) <= atol  # NaN, and so false, where `b` is infinite
                if not close.all():
                    close |= np.isnan(a) & np.isnan(b)
        if not close.all():
            at = start + int(close.argmin())
            return f"has {got[at]!s} at element {at}, where {want[at]!s} is right (rtol {rtol:g}, atol {atol:.3g})"
    return None


def _bounds(want: NDArray[Any], tolerance: Tolerance) -> tuple[float, float]:
    rtol, atol = tolerance.rtol, tolerance.atol
    if rtol is None:
        rtol = _RTOL_BY_BITS[np.finfo(want.dtype).bits] if want.dtype.kind in "fc" else 0.0
    if atol is None and rtol:
        # Sums that cancel carry the rounding error of their terms, so values near zero need the data's own scale.
        sample = np.abs(want[:: len(want) // 4099 | 1].astype(np.complex128))
        sample = sample[np.isfinite(sample) & (sample > 0)]
        atol = rtol * float(np.sort(sample)[len(sample) // 2]) if len(sample) else 0.0
    return rtol, atol or 0.0
