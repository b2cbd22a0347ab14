"""What passes between a measurer and the bench that runs its kernels. Importing it does not load pyopencl."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tunekit.problem.arguments import Scratch, Tolerance
from tunekit.records import Status


class Failure(Exception):
    """One configuration cannot go on. It becomes that trial's status."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message


class Lost(Failure):
    """The process or its OpenCL context is gone, and with it all that was in its batch."""


class Parameter(NamedTuple):
    """One parameter of a kernel's signature."""

    name: str
    type_name: str
    kind: str
    """As `kind_of` names them."""
    dtype: str | None
    """NumPy's code for one lane of the type or of what it points to; None for a structure or `void`."""
    lanes: int = 1


@dataclass(frozen=True)
class Compiled:
    """A finished build, in a form that any process on this kind of device can load."""

    binary: bytes = field(repr=False)
    fingerprint: str
    """Equal for identical binaries."""
    signatures: Mapping[str, tuple[Parameter, ...]]
    seconds: float = 0.0
    suffix: str = ""
    """What the kernels' names end in, when several variants were packed into one program."""


Binaries = Mapping[str, Compiled]
"""By the id of their build."""


@dataclass(frozen=True, eq=False)
class Staged(Scratch):
    """Stands for a NumPy array. Its bytes follow in pieces, unless they are all zero."""

    dtype: Any
    shape: tuple[int, ...]
    order: str
    zero: bool


@dataclass(frozen=True)
class Workload:
    """A problem's data."""

    args: tuple[Any, ...]
    expected: Mapping[int, Any]
    check: Tolerance | bytes
    """A function comes pickled."""


def memory_order(array: Any) -> Any:
    """Memory is passed as it lies, as pyopencl does; only a strided view is gathered first."""
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


class Calibration(NamedTuple):
    """What running the first working configuration showed."""

    samples_ms: tuple[float, ...]
    repeatable: bool
    writes: bool
    """False if it changed no buffer, so that a check shows nothing."""
    blank: bool = False
    """True if every output holds nothing but zeros, which a wrong configuration could give as well."""
