"""What passes between a measurer and the bench that runs its kernels. Importing it does not load pyopencl."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tunekit.records import Status

HOPELESS = 8.0
"""A configuration that takes this many times the leader's time cannot win, however noisy the timings."""


class Failure(Exception):
    """One configuration cannot go on. It becomes that trial's status."""

    seconds = 0.0
    """How long its build took, if that is what failed."""

    def __init__(self, status: Status, message: str, max_error: float = 0.0) -> None:
        super().__init__(status, message, max_error)
        self.status, self.message, self.max_error = status, message, max_error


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

    @property
    def is_opaque(self) -> bool:
        """Whether its type is a name from the source, which may stand for a number."""
        return self.dtype is None and self.kind in ("buffer", "scalar")


def stored_lanes(lanes: int) -> int:
    """A vector of three takes the room of four."""
    return 4 if lanes == 3 else lanes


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


class Passed(NamedTuple):
    """A launch whose output was right."""

    time_ms: float
    max_error: float = 0.0
    digest: int = 0
    """Equal for launches whose outputs agree bit for bit."""


class Outputs(NamedTuple):
    """What the source says of the baseline's outputs, before it has run."""

    positions: Collection[int] | None = None
    """Of the arguments that it may write to; None if that is not known."""
    each_must_show: bool = False
    """Whether every one must show a result, as a parameter that changes the code can spoil one and no other."""


class Calibration(NamedTuple):
    """What running the first working configuration showed."""

    passed: Passed
    repeatable: bool = True
    blind: str = ""
    """Why a wrong configuration could pass on this data, if it could: the end of a sentence about the baseline."""
    tick_ns: float | None = 1.0
    """The length of a tick of the device's timer; None if launches are timed by the wall clock."""


class Overflow(NamedTuple):
    """An access outside a local or private array."""

    array: int
    """Its place among the arrays that the bounds-checked source names."""
    at: int
