"""What makes a local size legal: the rules of the device and the range, and the limits of the built kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tunekit.records import DeviceInfo, Size
from tunekit.space.space import Integers


@dataclass(frozen=True)
class KernelLimits:
    """What a built kernel says about itself, less what its driver is known to understate."""

    max_work_group_size: int
    required_size: Size | None = None
    local_mem_bytes: int = 0
    preferred_multiple: int = 1

    def required(self, rank: int) -> Size | None:
        return self.required_size and self.required_size[:rank]

    def obstacle(self, local_size: Size | None, argument_bytes: int = 0, capacity: float = math.inf) -> str | None:
        """Why the kernel cannot run so, as the end of a sentence about it. `capacity` is the device's local memory."""
        if (needed := self.local_mem_bytes + argument_bytes) > capacity:
            return f"needs {needed:,} bytes of local memory; the device has {capacity:,}"
        if local_size and self.required_size and local_size != self.required(len(local_size)):
            return f"requires groups of {self.required_size}, not {local_size}"
        if local_size and not self.required_size and math.prod(local_size) > self.max_work_group_size:
            return f"runs in groups of at most {self.max_work_group_size} work-items, not {local_size}"
        return None


@dataclass(frozen=True)
class GroupRules:
    """What the device and the build allow of any kernel."""

    max_total: int
    max_extents: tuple[int, ...]
    non_uniform: bool = False
    """The last group along an axis may be smaller."""
    padded: bool = False
    """The global size may be rounded up."""

    @classmethod
    def of(cls, device: DeviceInfo, options: Sequence[str] = (), bounds_checked: bool = False) -> Self:
        """Without `-cl-std`, every device compiles OpenCL C 1.x, where groups must divide the global size."""
        words = " ".join(options).lower()
        asked = any(flag in words for flag in ("-cl-std=cl2", "-cl-std=cl3", "-cl-arm-non-uniform-work-group-size"))
        non_uniform = device.non_uniform and asked and "-cl-uniform-work-group-size" not in words
        return cls(device.max_work_group_size, device.max_work_item_sizes, non_uniform, bounds_checked)

    def allow(self, global_size: Sequence[Any], local_size: Sequence[Any]) -> Any:
        """Whether the launch is legal. Extents may be numbers or NumPy columns."""
        legal = (len(global_size) == len(local_size)) & (math.prod(local_size) <= self.max_total)
        for whole, extent, most in zip(global_size, local_size, self.max_extents, strict=False):
            legal = legal & (extent >= 1) & (extent <= most) & (extent % 1 == 0)
            if not (self.non_uniform or self.padded):
                legal = legal & (whole % np.maximum(extent, 1) == 0)
        return legal

    def list(self, global_size: Sequence[int], powers_of_two: bool = False) -> Integers:
        """Every legal local size, one per row. No extent goes past the power of two that covers its axis."""
        sizes = np.ones((1, 0), np.int32)
        for axis, whole in enumerate(global_size):
            cover = 1 << (whole - 1).bit_length() if self.padded else whole
            extents = np.arange(1, min(cover, self.max_extents[axis], self.max_total) + 1)
            if not (self.non_uniform or self.padded):
                extents = extents[whole % extents == 0]
            if powers_of_two:
                extents = extents[extents & (extents - 1) == 0]
            # Each size so far takes the leading extents that keep it within the total.
            counts = np.searchsorted(extents, self.max_total // sizes.prod(axis=1), side="right")
            picks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            sizes = np.column_stack([sizes.repeat(counts, axis=0), extents[picks]]).astype(np.int32)
        return sizes

    def cover(self, global_size: Sequence[int], local_size: Sequence[int] | None) -> tuple[int, ...]:
        """The global size to launch with."""
        return round_up(global_size, local_size if self.padded else None)


def round_up(global_size: Sequence[int], local_size: Sequence[int] | None) -> tuple[int, ...]:
    if not local_size:
        return tuple(global_size)
    return tuple(-(-whole // extent) * extent for whole, extent in zip(global_size, local_size, strict=True))
