"""The answers for each build of a wrapped kernel, by range."""

from collections.abc import Hashable
from threading import Lock
from typing import Any

import pyopencl as cl
from cachetools import LRUCache

from tunekit.records import Size
from tunekit.runtime.answers import REMEMBERED, Answer, Decision
from tunekit.runtime.choices import Choices, Remembered
from tunekit.runtime.chooser import Chooser
from tunekit.runtime.introspection import BuiltKernel
from tunekit.runtime.kernel_call import KernelCall, KernelLaunch, Ranges, WrapOptions

_KEPT_CONTEXTS = 4
"""For each device. A rewritten kernel keeps its context alive, and a program may make a new context for each job."""


class KernelBuild:
    """One build of a kernel on one device."""

    def __init__(self, chooser: Chooser, declared: WrapOptions, built: BuiltKernel) -> None:
        self.chooser, self.declared, self.built = chooser, declared, built
        self._by_range, self._lock = Remembered[Hashable, Choices](), Lock()
        self.settled: dict[Any, Ranges] = self._by_range.mirror()
        """By range: the sizes to launch with, where one answer holds for every call. A hit reads nothing else."""
        self.watched: dict[Any, Any] = self._by_range.mirror()
        """By range, where the answer depends on the arguments: its `Choices`."""

    def answer(self, global_size: Size) -> Answer | None:
        """Of the launch that left its local size open, or else of the latest that gave one."""
        with self._lock:
            keys = [key for key in self._by_range if isinstance(key, Ranges) and key.global_size == global_size]
            choices = self._by_range.get(global_size) or (self._by_range[keys[-1]] if keys else None)
        return choices.latest.answer if choices and choices.latest else None

    def latest(self, global_size: Size, local_size: Size | None) -> Decision | None:
        with self._lock:
            choices = self._by_range.get(range_key(global_size, local_size))
        return choices.latest if choices else None

    def answers(self, global_size: Size, local_size: Size | None) -> list[Answer]:
        """Those of this launch's calls, the latest first."""
        with self._lock:
            choices = self._by_range.get(range_key(global_size, local_size))
        return [each.answer for each in (choices.latest, *list(choices.settled.values())) if each] if choices else []

    def forget(self, global_size: Size, local_size: Size | None) -> None:
        """The table has something new for this launch."""
        with self._lock:
            self._by_range.pop(range_key(global_size, local_size), None)

    def hit(self, global_size: Any, local_size: Any) -> Ranges | None:
        try:
            return self.settled.get(range_key(global_size, local_size))
        except TypeError:
            return None

    def launch(self, launch: KernelLaunch) -> cl.Event:
        if (ranges := launch.valid_ranges()) is None:  # pyopencl says what is wrong.
            return launch.enqueue(launch.global_size, launch.local_size)
        with self._lock:
            if (choices := self._by_range.get(key := range_key(*ranges))) is None:
                choices = self._by_range[key] = Choices(self.chooser)
        event = choices.launch(KernelCall(self.chooser, self.built, self.declared, ranges, launch))
        with self._lock:
            decision = choices.settled.get(None)
            if choices.watch and key in self._by_range:
                self.watched[key] = choices
            elif decision and key in self._by_range:
                self.settled[key] = decision.runner
        return event


def range_key(global_size: Any, local_size: Any) -> Hashable:
    return tuple(global_size) if local_size is None else Ranges(tuple(global_size), tuple(local_size))


class KernelBuilds:
    """Kernels that were built alike share their answers."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser, self._lock = chooser, Lock()
        self._unrewritten = LRUCache[object, KernelBuild](REMEMBERED)
        self._by_context: dict[cl.Device, LRUCache[int, LRUCache[object, KernelBuild]]] = {}

    def of(self, built: BuiltKernel, queue: cl.CommandQueue, declared: WrapOptions) -> KernelBuild:
        with self._lock:
            builds = self._in_context(queue.context, built.device) if declared.rewrite else self._unrewritten
            if (build := builds.get(key := (built, repr(declared)))) is None:
                build = builds[key] = KernelBuild(self._chooser, declared, built)
            return build

    def _in_context(self, context: cl.Context, device: cl.Device) -> LRUCache[object, KernelBuild]:
        if device not in self._by_context:
            self._by_context[device] = LRUCache(_KEPT_CONTEXTS)
        if context.int_ptr not in (recent := self._by_context[device]):
            recent[context.int_ptr] = LRUCache(REMEMBERED)
        return recent[context.int_ptr]
