"""A kernel while it is being rewritten, and the interface of one rewrite."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tunekit.records import shown_size
from tunekit.source.rewrites.interface import Settings, Situation
from tunekit.source.rewrites.model import Block, Kernel
from tunekit.source.rewrites.printing import Namer
from tunekit.source.rewrites.usual import guesses


class Offer(NamedTuple):
    settings: Settings
    promise: float
    """How much likelier a winner is to have this than to lack the rewrite, as the logarithm of the odds."""


class Rewrite(Protocol):
    """A module of this package. Its columns are listed in `interface.COLUMNS`."""

    def offers(self, draft: "Draft") -> Iterable[Offer]:
        """The settings that are safe and could matter. It leaves the draft as it is."""

    def apply(self, draft: "Draft", settings: Settings) -> None:
        """As far as is safe. It is called only if one of its columns is set."""


@dataclass
class Axis:
    """How the work-items along one axis of the original range are dealt out."""

    launched: int
    """The axis of the rewritten launch that runs along it."""
    copies: int = 1
    apart: bool = False


class Version(NamedTuple):
    """A quicker body that is tried first, and may give up."""

    name: str
    body: Block


class Draft:
    def __init__(self, kernel: Kernel, situation: Situation) -> None:
        self.kernel, self.situation = kernel, situation
        self.namer = Namer(kernel.words)
        self.body, self.strides = guesses(kernel, situation.global_size, situation.offset, situation.scalars)
        self.versions: list[Version] = []
        self.attributes: list[str] = []
        self.declarations = {parameter.key: parameter.text for parameter in kernel.parameters}
        """Those of the kernel's parameters."""
        self.opening: list[str] = []
        """Statements for the start of the kernel."""
        self.constants: dict[str, str] = {}
        """By key, the declaration that takes the place of a parameter in each function."""
        self.names = dict(kernel.renamed)
        """What slots stand for."""
        self.restricted: list[str] = []
        """The keys of the buffers through which alone their memory is reached, if it is written at all."""
        self.axes = [Axis(axis) for axis in range(len(situation.global_size))]
        self.is_padded = self.is_interleaved = False
        self.changes: list[tuple[str, str]] = []
        self.conditions: list[str] = []

    @property
    def is_gpu(self) -> bool:
        return self.situation.device_kind == "gpu"

    @property
    def can_move(self) -> bool:
        return self.kernel.immovable is None

    def assume_size(self) -> None:
        self.conditions.append(f"the original global size is {shown_size(self.situation.global_size)}")

    def assume_offset(self) -> None:
        offset = self.situation.offset or ()
        self.conditions.append(f"the offset is {offset}" if any(offset) else "the launch has no offset")
