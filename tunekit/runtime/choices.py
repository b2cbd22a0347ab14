"""The answers of one launch over its calls: when to ask again, and what to run if the driver refuses one."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import pyopencl as cl
from cachetools import FIFOCache

from tunekit.errors import InputError
from tunekit.runtime.answers import REMEMBERED, Decision
from tunekit.runtime.chooser import Chooser
from tunekit.runtime.request import Request
from tunekit.runtime.watch import Watch

K = TypeVar("K")
V = TypeVar("V")
_REFUSALS = (
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
)


class Remembered(FIFOCache[K, V]):
    """A bounded cache, with plain dictionaries beside it for what a hit reads. A key leaves them all together."""

    def __init__(self) -> None:
        super().__init__(REMEMBERED)
        self._mirrors: list[dict[Any, Any]] = []

    def mirror(self) -> dict[Any, Any]:
        self._mirrors.append({})
        return self._mirrors[-1]

    def __delitem__(self, key: K, *details: Any) -> None:
        super().__delitem__(key, *details)
        for mirror in self._mirrors:
            mirror.pop(key, None)


class Call(ABC):
    """One call of a wrapped kernel or of a prepared launch."""

    @abstractmethod
    def key(self, watch: Watch) -> Hashable:
        """What the watch reads from this call."""

    @abstractmethod
    def request(self) -> Request:
        """The launch on this call's data."""

    def left_alone(self, error: Exception) -> Decision:
        """What runs if the tuner cannot describe the launch."""
        raise error

    def run(self, decision: Decision) -> cl.Event:
        raise NotImplementedError("this call is only decided, and launches nothing")

    def has_started(self, runner: Any) -> bool:
        """After `run` has failed: whether it had launched anything."""
        return False


@dataclass(slots=True)
class Choice:
    decision: Decision
    attempt: int = 0
    """How many earlier decisions were put off."""
    launches: int = 0


class Choices:
    def __init__(self, chooser: Chooser) -> None:
        self._chooser, self._lock = chooser, threading.Lock()
        self._known = Remembered[Hashable, Choice]()
        self._crowded: Decision | None = None
        """What further scalars get, once too many have been seen."""
        self.watch: Watch | None = None
        """None while one answer holds for every call. Its key is then None too."""
        self.settled: dict[Hashable, Decision] = self._known.mirror()
        """By key: the decisions that have run and will not be reconsidered. Callers may run these by themselves."""
        self.latest: Decision | None = None

    def launch(self, call: Call) -> cl.Event:
        key, choice = self.choose(call)
        choice.launches += 1
        try:
            event = call.run(choice.decision)
        except cl.Error as error:
            if error.code not in _REFUSALS or choice.decision.is_baseline or call.has_started(choice.decision.runner):
                raise
            request, answer = call.request(), choice.decision.answer
            why = f"the driver refused {answer.config}, which was {answer.origin}"
            with self._lock:
                self._known[key] = choice = Choice(self._chooser.fall_back(request, why))
                self.latest = choice.decision
                self.settled.pop(key, None)
            event = call.run(choice.decision)
        if not choice.decision.answer.retry and key in self._known:
            self.settled[key] = choice.decision
        return event

    def choose(self, call: Call) -> tuple[Hashable, Choice]:
        with self._lock:
            key = self.watch and call.key(self.watch)
            choice = self._known.get(key)
            if choice is None and self._crowded:
                choice = self._known[key] = Choice(self._crowded)
            elif choice is None or 0 < choice.decision.answer.retry <= choice.launches:
                attempt = choice.attempt + 1 if choice else 0
                choice = Choice(decision := self._decide(call, attempt), attempt)
                self._crowded = decision if decision.crowded else self._crowded
                if decision.watch and not (self.watch and self.watch.reads == decision.watch.reads):
                    self._forget(self._known)
                    self.watch, key = decision.watch, call.key(decision.watch)
                self._known[key] = choice
            self.latest = choice.decision
            return key, choice

    def keys_of(self, runner: Any) -> list[Hashable]:
        """Those for which this runner is known to be right."""
        with self._lock:
            return [key for key, choice in self._known.items() if choice.decision.runner is runner]

    def keep_only(self, decision: Decision) -> None:
        """The other decisions were made against a baseline that has since been judged."""
        with self._lock:
            self._forget(key for key, choice in self._known.items() if choice.decision is not decision)
            self._crowded = None

    def _forget(self, keys: Iterable[Hashable]) -> None:
        for key in list(keys):
            del self._known[key]

    def _decide(self, call: Call, attempt: int) -> Decision:
        try:
            return self._chooser.choose(call.request(), attempt)
        except (InputError, cl.Error) as error:
            return call.left_alone(error)


def events_of(args: Sequence[Any], wait_for: Any) -> list[cl.Event]:
    """All that a launch waits for: pyopencl arrays bring their own events."""
    return [*(wait_for or ()), *(event for arg in args for event in getattr(arg, "events", ()))]
