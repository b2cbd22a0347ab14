"""The interface of an observer, and how a search finds those that it needs."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from tunekit import registry
from tunekit.errors import DeviceError, InputError, TunekitError, suggest
from tunekit.opencl.outcomes import Failure
from tunekit.records import Config, DeviceInfo


@dataclass(frozen=True)
class Running:
    """A configuration that is being launched again and again, with no pause, until its observers have returned."""

    config: Config
    time_ms: Callable[[], float]
    """Gives the time of one launch: the median so far."""


class Observer(ABC):
    """Takes readings other than time, such as energy. It runs in the process that asked for the search.

    An instance serves one search at a time. Its methods are called one after another, though not always on the same
    thread.
    """

    units: ClassVar[Mapping[str, str]]
    """The unit of each reading that it gives. A reading's name must be fit for a formula, as `energy` is."""

    def open(self, device: DeviceInfo) -> None:  # noqa: B027 - optional
        """Get ready to observe this device. Raise `DeviceError` with the reason if it cannot."""

    @abstractmethod
    def read(self, running: Running) -> Mapping[str, float]:
        """Watch for as long as it takes, and give each reading. Amounts, such as energy, are for one launch."""

    def close(self) -> None:  # noqa: B027 - optional
        """The search is over. It is called once after each `open` that succeeded."""


class Observers:
    """Those of one search."""

    def __init__(self) -> None:
        self._opened: list[Observer] = []
        self.units: dict[str, str] = {}

    def open(self, names: Sequence[str], given: Sequence[Observer], device: DeviceInfo, known: Collection[str]) -> None:
        """Find one for each name: among those given, and then those installed. `known` are a formula's other names."""
        reasons: dict[str, list[str]] = {}
        for observer in _candidates(given, lambda: not self.units.keys() >= {*names}):
            if any(name in names and name not in self.units for name in observer.units):
                try:
                    observer.open(device)
                except DeviceError as error:
                    for name in observer.units:
                        reasons.setdefault(name, []).append(str(error))
                    continue
                self._opened.append(observer)
                self.units = {**observer.units, **self.units}
            known = {*known, *observer.units}
        for name in (name for name in names if name not in self.units):
            if name in reasons:
                raise InputError(f"no observer can read {name} on {device.name}: {'; '.join(reasons[name])}")
            raise InputError(f"{name!r} is no reading, metric, parameter or size; {suggest(name, known)}")

    def read(self, running: Running) -> dict[str, float]:
        readings: dict[str, float] = {}
        for observer in self._opened:
            try:
                found = dict(observer.read(running))
            except (TunekitError, Failure):
                raise
            except Exception as error:
                raise DeviceError(f"the observer {type(observer).__name__} failed: {error!r}") from error
            for name in observer.units:
                if not (isinstance(value := found.get(name), numbers.Real) and math.isfinite(value)):
                    raise DeviceError(f"the observer {type(observer).__name__} gave {value!r} for {name}, not a number")
                readings.setdefault(name, float(value))
        return readings

    def close(self) -> None:
        while self._opened:
            with suppress(Exception):  # It must not hide the search's result, or its error.
                self._opened.pop().close()


def _candidates(given: Sequence[Observer], needs_more: Callable[[], bool]) -> Iterator[Observer]:
    yield from given
    for name in registry.plugins("observers") if needs_more() else ():
        if needs_more():
            made = registry.load("observers", name)()
            if not isinstance(made, Observer):
                raise InputError(f"the observer {name} must be a subclass of tunekit.plugin.Observer")
            yield made
