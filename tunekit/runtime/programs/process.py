"""What a run does inside one process: it applies answers, times launches, and has the hot ones captured."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl import clock
from tunekit.opencl.outcomes import Failure
from tunekit.problem.problem import rewrite_names
from tunekit.runtime import introspection
from tunekit.runtime.answers import Answer, Decision, SearchState
from tunekit.runtime.builds import KernelBuild
from tunekit.runtime.kernel_call import KernelLaunch, WrapOptions, problem_of
from tunekit.runtime.pending import Pending
from tunekit.runtime.programs.allowance import Allowance, least_search_s
from tunekit.runtime.programs.capturing import SECONDS_PER_CAPTURE, Capturer
from tunekit.runtime.programs.intercept import Interception
from tunekit.runtime.programs.minor import MinorLaunches
from tunekit.runtime.programs.profile import NEGLIGIBLE, LaunchUse, Profile
from tunekit.runtime.programs.recorder import NEVER, KernelRecord, Recorder, SizeRecord
from tunekit.runtime.programs.scalars import ScalarHistory
from tunekit.runtime.programs.settings import RunSettings
from tunekit.runtime.programs.uses import kernel_use, launch_use
from tunekit.runtime.tuner import Tuner

_EARLY_LOOKS = 8
"""A launch is looked at on each of its first so many calls, and then each time that their number has doubled."""
_WORTH_A_PAUSE_S = 3.0
"""A launch is tuned while the program runs once it has taken this much device time."""


class ProcessRun:
    def __init__(self, settings: RunSettings, folder: Callable[[], Path]) -> None:
        """`folder` gives the place for captures, which moves if the process that owns the run ends first."""
        self._folder, self.times_every_launch = folder, settings.table is None
        self.tuner: Tuner | None = None
        if settings.table is not None:
            options: Any = {
                "budget": settings.budget,
                "time_limit_s": settings.time_limit_s,
                "timeout_s": settings.timeout_s,
                **settings.goal_options,
            }
            self.tuner = Tuner(
                settings.tables, settings.strategy, settings.on_sight, in_process=settings.in_process, **options
            )
            if settings.by_allowance:
                self.tuner.chooser.allowance_s = lambda: self._allowance.left_s()
        # Arm's file cannot hold a rewrite, nor tell two local sizes of a program apart.
        self._has_arm_table = bool(self.tuner and self.tuner.table.winners_only)
        self.settings = replace(settings, rewrite=settings.rewrite and not self._has_arm_table)
        self.interception, self._minor = Interception(self), MinorLaunches(settings.table)
        self._inherited: list[Recorder | None] = []
        self.restart()

    def restart(self) -> None:
        """From nothing, as a forked child must."""
        self._inherited.append(vars(self).get("recorder"))  # A parent's events are not ours to free.
        self.recorder, self._pending, self._lock = Recorder(), Pending(), threading.RLock()
        self._builds = WeakValueDictionary[KernelRecord, KernelBuild]()
        """Weak, as a build may keep alive a context that the program has done with."""
        self._answers: dict[SizeRecord, list[Answer]] = {}
        """As of the latest look, for when the build has gone."""
        self._scalars: dict[SizeRecord, ScalarHistory] = {}
        self._tuned: set[SizeRecord] = set()
        self._own_s = 0.0
        self._allowance: Allowance = Allowance(self.settings, self._folder, lambda: self.spent_s)
        self._capturer = Capturer(self.settings, self._folder, self._allowance, self._minor, self.recorder.contexts)
        self._chosen_s = self.tuner.chooser.spent_s if self.tuner else 0.0
        self.on_first_launch: Callable[[], None] | None = None
        self.interception.forget()

    @property
    def spent_s(self) -> float:
        return self._own_s + (self.tuner.chooser.spent_s - self._chosen_s if self.tuner else 0)

    def meet(self, kernel: cl.Kernel, queue: cl.CommandQueue) -> tuple[KernelRecord, KernelBuild | None]:
        built = introspection.describe_kernel(kernel, queue.device)
        first, self.on_first_launch = self.on_first_launch, None
        if first:
            first()
        if context := _context_of(queue):
            self.recorder.contexts[built.device] = context
        if (record := self.recorder.kernels.get(built)) is None:
            self.recorder.note_queue(queue)
            self.recorder.transfers.tick_ns = tick_ns = self._tick_ns(context, queue.device)
            record = self.recorder.kernels.setdefault(built, KernelRecord(built, bool(context), tick_ns=tick_ns))
        if not (self.tuner and context and self.settings.wants(built.name)):
            return record, None
        build = self._builds[record] = self.tuner.builds.of(built, queue, self._wrap_options(built.name))
        return record, build

    def size_of(self, record: KernelRecord, launch: KernelLaunch) -> SizeRecord:
        return record.size(launch.valid_ranges(), first_look=1)

    def look(
        self, record: KernelRecord, size: SizeRecord, launch: KernelLaunch, run: Callable[[], cl.Event]
    ) -> cl.Event:
        count = size.count
        is_profiled = bool(size.tick_ns and launch.queue.properties & cl.command_queue_properties.PROFILING_ENABLE)
        size.next_look = count + 1 if count < _EARLY_LOOKS else 2 * count
        # How long a launch takes is known only after its first call, and that may be its last.
        if self.settings.capture_bytes or (count > 1 and self._is_due(record, size)):
            self._consider(record, size, launch, count)
        with self.interception.own_work():
            event = run() if is_profiled else self._timed_by_clock(size, launch, run)
        if is_profiled:
            self.recorder.time(size, event)
        self._note_answers(record, size)
        if count == 1:
            record.obstacle = record.obstacle or introspection.obstacle(launch.arguments(), record.built.argument_count)
            if self._is_due(record, size) or self.settings.capture_bytes:
                self._consider(record, size, replace(launch, wait_for=[event]), 0)
        if is_profiled and not (self.settings.capture_bytes or self._is_due(record, size)):
            size.next_look = NEVER
        return event

    def profile(self, inspect: bool) -> Profile:
        """With `inspect`, the sources are read to say what can be tuned, where nothing else has shown it."""
        recorder, kernels = self.recorder, []
        recorder.collect()
        self._allowance.tell_others()
        for record in list(recorder.kernels.values()):
            sizes = [size for size in (*list(record.by_ranges.values()), record.others) if size.count]
            kernel = kernel_use(record)
            kernel.sizes = [self._launch_use(record, size) for size in sizes]
            if sizes and inspect:
                from tunekit.runtime.programs.tunability import tunability

                hottest = max(sizes, key=lambda size: size.total_ms).ranges
                context = recorder.contexts.get(record.built.device)
                found = tunability(record, context, bool(hottest and hottest.local_size), self.settings)
                kernel.tunable, kernel.tuning = found.any, found.words
            kernels += [kernel] * bool(sizes)
        transfers, builds = recorder.transfers, recorder.builds
        return Profile(
            kernels, transfers.count, transfers.total_ms, builds.count, builds.total_ms, 0, self.spent_s * 1e3
        )

    def _wrap_options(self, name: str) -> WrapOptions:
        names = tuple(sorted(rewrite_names(self.settings.rewrite)))
        return WrapOptions(
            any_local_size=self.settings.vouches_for(name), rewrite=names, replaces_local_size=not self._has_arm_table
        )

    def _decision(self, record: KernelRecord, size: SizeRecord) -> Decision | None:
        build = self._builds.get(record)
        return build.latest(*size.ranges) if build and size.ranges else None

    def _is_due(self, record: KernelRecord, size: SizeRecord) -> bool:
        """Whether the allowance should go to it. A search whose data checked nothing needs a `--tune-for`."""
        decision = self._decision(record, size) if self.settings.by_allowance and self.settings.tune_for != 0 else None
        again = [SearchState.blind] if self.settings.tune_for else []
        return decision is not None and decision.search in (SearchState.due, *again)

    @contextmanager
    def _working(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            with self._lock, self.interception.own_work():
                yield
        finally:
            self._own_s += time.perf_counter() - began

    @staticmethod
    def _tick_ns(context: cl.Context | None, device: cl.Device) -> float | None:
        """A timer that cannot be tested is believed, as the program must go on."""
        with suppress(cl.Error, Failure):
            if context:
                return clock.tick_ns(context, device)
        return 1.0

    def _timed_by_clock(self, size: SizeRecord, launch: KernelLaunch, run: Callable[[], cl.Event]) -> cl.Event:
        """For a queue that was made before the run began, and so keeps no times; or a device without a timer."""
        with self._lock:
            is_idle = self._pending.finish(launch.queue, launch.wait_for)
        began, event = time.perf_counter_ns(), run()
        if is_idle:
            event.wait()
            elapsed = time.perf_counter_ns() - began
            size.ns, size.timed = min(size.ns, elapsed) if size.timed else elapsed, 1
        return event

    def _consider(self, record: KernelRecord, size: SizeRecord, launch: KernelLaunch, number: int) -> None:
        """Capture it if it has earned that. `number` is as `Capturer` takes it."""
        assert size.ranges
        try:
            problem = problem_of(
                record.built, self._wrap_options(record.built.name), size.ranges, launch.offset, launch.arguments()
            )
        except (InputError, cl.Error, TypeError):  # The launch itself will say if something is wrong with it.
            return
        case = self._scalars.setdefault(size, ScalarHistory(problem)).note(problem)
        wanted = self._capturer.wants(record, size, number)
        case = case if case and self._capturer.wants_case(size, case) else None
        is_hot = self.settings.by_allowance and size.total_ms > _WORTH_A_PAUSE_S * 1e3 and number > 0
        with self._lock:  # Waiting for the program's own work is no cost of tuning.
            if not ((wanted or case or is_hot) and self._pending.finish(launch.queue, launch.wait_for)):
                return
        with self._working():
            self.recorder.collect()
            if wanted and (number == 1 or size.total_ms >= NEGLIGIBLE * self.recorder.kernel_ms):
                self._capturer.capture(record, size, problem, launch, number)
            if case:
                self._capturer.capture_case(size, case, problem, launch)
            if is_hot and self._capturer.number_kept(size) is not None:
                self._tune_now(record, size)

    def _tune_now(self, record: KernelRecord, size: SizeRecord) -> None:
        """So that the rest of a long run gains."""
        from tunekit.runtime.programs.spending import tune_capture

        build, left_s = self._builds.get(record), self._allowance.left_s()
        slice_s = left_s * size.total_ms / self.recorder.kernel_ms
        if self.tuner and build and size.ranges and slice_s >= SECONDS_PER_CAPTURE + least_search_s(size.each_ms):
            use, settings = self._launch_use(record, size), replace(self.settings, folder=str(self._folder()))
            tune_capture(kernel_use(record), use, slice_s, left_s, self.tuner.chooser.table, settings)
            if use.tuned_now:
                self._tuned.add(size)
                self._answers.pop(size, None)
                build.forget(*size.ranges)

    def _launch_use(self, record: KernelRecord, size: SizeRecord) -> LaunchUse:
        self._note_answers(record, size)
        return launch_use(record, size, self._scalars.get(size), self._answers.get(size, []), size in self._tuned)

    def _note_answers(self, record: KernelRecord, size: SizeRecord) -> None:
        if (build := self._builds.get(record)) and size.ranges and (answers := build.answers(*size.ranges)):
            self._answers[size] = answers


def _context_of(queue: cl.CommandQueue) -> cl.Context | None:
    try:
        return queue.context
    except cl.Error:
        return None
