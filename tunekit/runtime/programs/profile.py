"""Where a program's time went. Each process of a run gives one profile, and they add up."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from tunekit.errors import InputError

NEGLIGIBLE = 0.002
"""A launch with less than this share of all kernel time is not worth a search."""


@dataclass
class LaunchUse:
    """One kernel at one global and local size, as the program asked for them."""

    name: str
    """Of its capture. It is the same in every process."""
    global_size: list[int]
    """Empty where it stands for all the sizes past those that are told apart."""
    local_size: list[int] | None
    launches: int = 0
    device_ms: float = 0.0
    answer: str = ""
    """What it ran under, or will from the next run on."""
    speedup: float | None = None
    """Of that answer over the program's own launch, if the table has times for both."""
    applied: float | None = None
    """The speed-up of the winner under which `device_ms` was measured, if there was one."""
    gain_ms: float | None = None
    """What that answer saved in one launch when it was tuned."""
    tuned_now: bool = False
    unfinished: bool = False
    """Whether its search ran out of time in this run."""
    varying_scalars: list[int] = field(default_factory=list)
    varying_offset: bool = False
    cases: list[str] = field(default_factory=list)
    """Where its scalars took only a few sets of values: a name for each."""

    def matters(self, profile: "Profile") -> bool:
        return profile.share(self.device_ms) >= NEGLIGIBLE

    @property
    def untuned_ms(self) -> float:
        return self.device_ms * (self.applied or 1)

    @property
    def saved_ms(self) -> float:
        """A busy machine stretches `device_ms`, and no winner saves that. So it is at most what tuning has shown."""
        saved_ms = self.untuned_ms * (1 - 1 / (self.speedup or 1))
        return saved_ms if self.gain_ms is None else min(saved_ms, self.launches * self.gain_ms)


@dataclass
class KernelUse:
    """One build of a kernel on one kind of device."""

    kernel: str
    build: str
    """A digest of its source, options and device."""
    device: str
    selector: str
    """As `device=` takes it."""
    tunable: bool | None = None
    """None if that was not looked into."""
    tuning: str = ""
    """What can be tuned, or why nothing can."""
    sizes: list[LaunchUse] = field(default_factory=list)

    @property
    def launches(self) -> int:
        return sum(use.launches for use in self.sizes)

    @property
    def device_ms(self) -> float:
        return sum(use.device_ms for use in self.sizes)


@dataclass
class Profile:
    kernels: list[KernelUse] = field(default_factory=list)
    """The most device time first."""
    transfers: int = 0
    transfer_ms: float = 0.0
    """Device time of copies, fills and maps."""
    builds: int = 0
    build_ms: float = 0.0
    wall_ms: float = 0.0
    """The program's own time, without tunekit's."""
    tuning_ms: float = 0.0
    """Time that tunekit spent on copying, checking and tuning launches."""

    @property
    def kernel_ms(self) -> float:
        return sum(kernel.device_ms for kernel in self.kernels)

    @property
    def host_ms(self) -> float:
        """What is left of the wall time. Where host and device worked at once, it is too low."""
        return max(self.wall_ms - self.kernel_ms - self.transfer_ms - self.build_ms, 0)

    @property
    def launches(self) -> list[tuple[KernelUse, LaunchUse]]:
        """The most device time first."""
        return sorted(((kernel, use) for kernel in self.kernels for use in kernel.sizes), key=lambda p: -p[1].device_ms)

    def share(self, device_ms: float) -> float:
        return device_ms / (self.kernel_ms or 1)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        totals = (
            {"launches": k.launches, "device_ms": k.device_ms, "share": self.share(k.device_ms)} for k in self.kernels
        )
        kernels = [asdict(kernel) | total for kernel, total in zip(self.kernels, totals, strict=True)]
        return vars(self) | {"kernels": kernels, "kernel_ms": self.kernel_ms, "host_ms": self.host_ms}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        kernels = [
            _made(KernelUse, kernel | {"sizes": [_made(LaunchUse, use) for use in kernel["sizes"]]})
            for kernel in data["kernels"]
        ]
        made: Self = _made(cls, data | {"kernels": kernels})
        return made


def case_folder(capture: Path, case: str) -> Path:
    """Beside a launch's capture: the one for one of its `cases`."""
    return capture.with_name(f"{capture.name}-{case}")


def load_profile(path: Path) -> Profile:
    try:
        profile = Profile.from_dict(json.loads(path.read_bytes()))
        profile.to_dict()  # Its sums show whether the numbers are numbers.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path} is not what 'tunekit profile --json' prints") from None
    return profile


def combined(profiles: Iterable[Profile]) -> Profile:
    """Its wall time is left at zero, as processes overlap."""
    total, kernels, uses = Profile(), dict[object, KernelUse](), dict[str, LaunchUse]()
    for profile in profiles:
        for name in ("transfers", "transfer_ms", "builds", "build_ms", "tuning_ms"):
            setattr(total, name, getattr(total, name) + getattr(profile, name))
        for kernel in profile.kernels:
            known = kernels.setdefault((kernel.kernel, kernel.build), replace(kernel, sizes=[]))
            if known.tunable is None:
                known.tunable, known.tuning = kernel.tunable, kernel.tuning
            for use in kernel.sizes:
                if (first := uses.get(use.name)) is None:
                    known.sizes.append(uses.setdefault(use.name, replace(use)))
                else:
                    first.launches, first.device_ms = first.launches + use.launches, first.device_ms + use.device_ms
                    first.varying_scalars = sorted({*first.varying_scalars, *use.varying_scalars})
                    first.varying_offset |= use.varying_offset
                    first.cases = first.cases if {*first.cases} == {*use.cases} else []
    total.kernels = sorted(kernels.values(), key=lambda kernel: -kernel.device_ms)
    for kernel in total.kernels:
        kernel.sizes.sort(key=lambda use: -use.device_ms)
    return total


def _made(record: Any, data: dict[str, Any]) -> Any:
    return record(**{name: value for name, value in data.items() if name in record.__dataclass_fields__})
