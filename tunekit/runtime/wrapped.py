"""A pyopencl kernel whose local size the tuner chooses."""

import math
import operator
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import unpatched
from tunekit.problem.arguments import kind_of
from tunekit.problem.problem import Problem
from tunekit.records import Config, Size, Value
from tunekit.runtime import capture
from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.chooser import REMEMBERED, Chooser
from tunekit.runtime.request import Request
from tunekit.source.text import expand, split_options
from tunekit.space.legality import GroupRules

Arguments = Callable[[], dict[int, Any]]
_INFO: Any = cl.kernel_work_group_info
_PADDED = GroupRules(0, (), padded=True)
_REFUSALS = (
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
)


@dataclass(frozen=True)
class Description:
    """What the user says about a kernel. See `Tuner.wrap`."""

    config_id: str | None = None
    operation: str = ""
    sizes: Mapping[str, Value] = field(default_factory=dict)
    tune: bool = True
    any_local_size: bool = False
    bounds_checked: bool = False


@dataclass
class _Known:
    answer: Answer
    attempt: int = 0
    launches: int = 0


class Site:
    """The local sizes of one build of a kernel on one device. It holds no OpenCL object."""

    def __init__(self, chooser: Chooser, description: Description, source: str, options: Sequence[str]) -> None:
        self._chooser, self._description, self._source, self._options = chooser, description, source, options
        self.settled: dict[Any, Size | None] = {}
        """By global size: all that a hit reads."""
        self._known: dict[Size, _Known] = {}

    def answer(self, global_size: Size) -> Answer | None:
        known = self._known.get(global_size)
        return known.answer if known else None

    def local_size(
        self, kernel: cl.Kernel, queue: Any, global_size: Any, offset: Any, events: Sequence[Any], arguments: Arguments
    ) -> Size | None:
        """For a launch that is not settled. One that is not valid gets None, so that pyopencl says what is wrong."""
        try:
            size = tuple(map(operator.index, global_size))
        except TypeError:
            return None
        if not 1 <= len(size) <= 3 or min(size) < 1 or (offset is not None and len(offset) != len(size)):
            return None
        if (known := self._known.get(size)) and not self._is_due(known):
            known.launches += 1
            return known.answer.config.local_size
        with self._chooser.lock:
            if (known := self._known.get(size)) is None or self._is_due(known):
                attempt = known.attempt + 1 if known else 0
                known = self._keep(self._choose(kernel, queue, size, offset, events, arguments(), attempt), attempt)
            known.launches += 1
            return known.answer.config.local_size

    def refused(self, error: cl.Error, global_size: Any) -> bool:
        """Whether the driver has refused the tuner's local size. If so, the driver chooses from now on."""
        if error.code not in _REFUSALS or (answer := self.answer(tuple(global_size))) is None:
            return False
        why = f"the driver refused {answer.config}, which was {answer.origin}"
        self._keep(self._left_alone(answer.kernel, answer.global_size, why), 0)
        return answer.config.local_size is not None

    @staticmethod
    def _is_due(known: _Known) -> bool:
        return 0 < known.answer.retry <= known.launches

    def _keep(self, answer: Answer, attempt: int) -> _Known:
        if len(self._known) >= REMEMBERED:  # The table has those that were tuned.
            self._known.clear()
            self.settled.clear()
        known = self._known[answer.global_size] = _Known(answer, attempt)
        if not answer.retry:
            self.settled[answer.global_size] = answer.config.local_size
        return known

    def _choose(
        self,
        kernel: cl.Kernel,
        queue: cl.CommandQueue,
        size: Size,
        offset: Any,
        events: Sequence[cl.Event],
        given: dict[int, Any],
        attempt: int,
    ) -> Answer:
        told, name = self._description, kernel.function_name
        if reason := self._obstacle(kernel, queue.device) or capture.obstacle(given, kernel.num_args):
            return self._left_alone(name, size, reason)
        args = [given[index] for index in range(kernel.num_args)]
        most = int(kernel.get_work_group_info(_INFO.WORK_GROUP_SIZE, queue.device))
        try:
            problem = Problem(
                self._source,
                name,
                args,
                size,
                global_offset=offset,
                bounds_checked=told.bounds_checked,
                build_options=self._options,
                sizes=told.sizes,
                operation=told.operation,
                config_id=told.config_id,
            )
            program = capture.program_of(kernel)
            request = Request(problem, queue, partial(_within, most), program or kernel)
            if program is None:
                request.unstorable = "the driver has forgotten its build options; keep a reference to its Program"
            request.vouched, refusal = told.any_local_size, ""
            # One launch's output cannot show that such a kernel is right on the next launch's data.
            if word := request.group_word:
                refusal = f"it uses {word}, so its result may depend on the local size"
                if any(kind_of(arg) == "local" for arg in args):  # A stored winner may need more than it is given.
                    return self._left_alone(name, size, refusal)
            elif program and capture.has_state(program, queue.device, self._options):
                refusal = "its program has global variables, which tuning would change"
            return self._chooser.choose(request, events, attempt, refusal)
        except (InputError, cl.Error) as error:  # The tuner cannot describe it, but the launch itself may be sound.
            return self._left_alone(name, size, str(error))

    def _obstacle(self, kernel: cl.Kernel, device: cl.Device) -> str | None:
        if not self._description.tune:
            return "it is marked as never tuned"
        if not self._source:
            return "it was built from a binary, so its source is not known"
        if any(kernel.get_work_group_info(_INFO.COMPILE_WORK_GROUP_SIZE, device)):
            return "it declares reqd_work_group_size"
        return None

    def _left_alone(self, name: str, size: Size, why: str) -> Answer:
        return self._chooser.note((self, size), Answer(name, size, Config(), Origin.driver, why))


def _within(most: int, answer: Answer) -> bool:
    """A measured size may exceed the kernel's limit, which NVIDIA understates."""
    measured = answer.before_ms is not None or answer.origin in (Origin.nearest, Origin.learned)
    return measured or math.prod(answer.config.local_size or ()) <= most


class Sites:
    """Kernels that were built alike share their sites, as `program.name` makes a new kernel on each use."""

    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        self._sites: dict[object, Site] = {}

    def of(self, kernel: cl.Kernel, device: cl.Device, description: Description, known: dict[int, Site]) -> Site:
        """`known` holds this kernel's sites by device, so that a change of queue is cheap."""
        if device.int_ptr not in known:
            known[device.int_ptr] = self._find(kernel, device, description)
        return known[device.int_ptr]

    def _find(self, kernel: cl.Kernel, device: cl.Device, description: Description) -> Site:
        program = capture.program_of(kernel)
        source = capture.source_of(kernel, program)
        # Where the options are lost, one that no other build has keeps this kernel from sharing answers.
        options = capture.options_of(program, device) if program else [f"-Dunknown_{os.urandom(8).hex()}"]
        with suppress(InputError):  # It comes up again, and is told, when the launch is described.
            source = source and expand(source, split_options(options)[0])
        key = source, *options, kernel.function_name, device.int_ptr, repr(description)
        if (site := self._sites.get(key)) is None:
            if len(self._sites) >= REMEMBERED:
                self._sites.clear()
            site = self._sites.setdefault(key, Site(self._chooser, description, source, options))
        return site


def events_of(args: Sequence[Any], wait_for: Any) -> list[cl.Event]:
    """All that a launch waits for: pyopencl arrays bring their own events."""
    return [*(wait_for or ()), *(event for arg in args for event in getattr(arg, "events", ()))]


class TunedKernel:
    """Called like a pyopencl kernel, from any thread. Other attributes are the kernel's own."""

    __slots__ = ("_call", "_current", "_description", "_lock", "_on_device", "_pads", "_program", "_sites", "kernel")

    def __init__(self, kernel: cl.Kernel, sites: Sites, description: Description) -> None:
        self.kernel, self._sites, self._description = kernel, sites, description
        self._call: Any = unpatched.call.__get__(kernel)
        self._pads = description.bounds_checked
        self._program = capture.program_of(kernel)  # Keeps it alive.
        self._lock = threading.Lock()
        self._on_device: dict[int, Site] = {}
        self._current: tuple[Any, Any] = (None, None)
        """The last queue, and its device's site."""

    def __call__(
        self, queue: cl.CommandQueue, global_size: Sequence[int], local_size: Any, *args: Any, **options: Any
    ) -> cl.Event:
        with self._lock:
            if local_size is not None:
                return self._call(queue, global_size, local_size, *args, **options)  # type: ignore[no-any-return]
            last, site = self._current
            if queue is not last:
                site = self._sites.of(self.kernel, queue.device, self._description, self._on_device)
                self._current = queue, site
            try:
                local_size = site.settled[global_size]
            except (KeyError, TypeError):
                local_size = site
            if local_size is site or options:
                local_size = choose_for_call(site, self.kernel, queue, global_size, args, options)
            whole = _PADDED.cover(global_size, local_size) if self._pads and local_size else global_size
            try:
                return self._call(queue, whole, local_size, *args, **options)  # type: ignore[no-any-return]
            except cl.Error as error:
                if not (local_size and site.refused(error, global_size)):
                    raise
            return self._call(queue, global_size, None, *args, **options)  # type: ignore[no-any-return]

    def answer(self, global_size: Sequence[int]) -> Answer | None:
        """What this size gets on the device last used, and why. None until it has been launched."""
        site: Site | None = self._current[1]
        return site.answer(tuple(global_size)) if site else None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "kernel"), name)


def choose_for_call(
    site: Site, kernel: cl.Kernel, queue: Any, global_size: Any, args: Sequence[Any], options: dict[str, Any]
) -> Size | None:
    """The local size for `kernel(queue, global_size, None, *args, **options)`, whose options it makes fit."""
    options.pop("g_times_l", None)  # It means nothing without a local size, and would scale the range by ours.
    try:
        return site.settled[tuple(global_size)]
    except (KeyError, TypeError):
        pass
    if options.get("wait_for") is not None:
        options["wait_for"] = list(options["wait_for"])
    events, arguments = events_of(args, options.get("wait_for")), partial(capture.set_arguments, kernel, args)
    return site.local_size(kernel, queue, global_size, options.get("global_offset"), events, arguments)
