"""What a run does inside one process: it applies answers, and captures the launches that are worth tuning."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import pyopencl as cl

from tunekit.errors import InputError, TunekitError
from tunekit.opencl import clock
from tunekit.opencl.outcomes import Failure
from tunekit.problem.problem import rewrite_names
from tunekit.runtime import introspection
from tunekit.runtime.answers import Answer, Decision, SearchState
from tunekit.runtime.builds import KernelBuild
from tunekit.runtime.kernel_call import KernelLaunch, WrapOptions, problem_of
from tunekit.runtime.pending import Pending
from tunekit.runtime.programs.allowance import Allowance, least_search_s
from tunekit.runtime.programs.intercept import Interception
from tunekit.runtime.programs.minor import MinorLaunches
from tunekit.runtime.programs.profile import NEGLIGIBLE, LaunchUse, Profile
from tunekit.runtime.programs.recorder import NEVER, KernelRecord, Recorder, SizeRecord
from tunekit.runtime.programs.scalars import ScalarHistory
from tunekit.runtime.programs.settings import RunSettings
from tunekit.runtime.programs.uses import kernel_use, launch_use, name_of
from tunekit.runtime.request import device_info
from tunekit.runtime.tuner import Tuner

if TYPE_CHECKING:
    from tunekit.problem.problem import Problem
    from tunekit.runtime.programs.keeper import Keeper
    from tunekit.runtime.programs.tunability import Tunability

_EARLY_LOOKS = 8
"""A launch is looked at on each of its first so many calls, and then each time that their number has doubled."""
_TYPICAL_LAUNCH = 16
"""A capture is taken again at this launch, as the first ones often run on zeros."""
_RUN_CAPTURE_BYTES, _MOST_CAPTURES = 4 << 30, 256
_COPYING_SHARE, _RECOPYING_SHARE = 0.3, 0.05
"""Of the allowance: what may go on copying launches, and up to where they are copied again for better data."""
_SECONDS_PER_CAPTURE, _SMALL_BYTES = 1.0, 1 << 20
"""Larger captures are kept only as far as the allowance could tune them."""
_WORTH_A_PAUSE_S = 3.0
"""A launch is tuned while the program runs once it has taken this much device time."""


class ProcessRun:
    def __init__(self, settings: RunSettings, folder: Callable[[], Path]) -> None:
        """`folder` gives the place for captures, which moves if the process that owns the run ends first."""
        self.settings, self._folder, self.times_every_launch = settings, folder, settings.table is None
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
        self._is_arms = bool(self.tuner and self.tuner.table.winners_only)
        self._rewrites = settings.rewrite and not self._is_arms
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
        self._keeper: Keeper | None = None
        self._own_s = self._copying_s = 0.0
        self._allowance = Allowance(self.settings, self._folder, lambda: self.spent_s)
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
        build = self._builds[record] = self.tuner.builds.of(built, queue, self._told(built.name))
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
                hottest = max(sizes, key=lambda size: size.total_ms).ranges
                found = self._tunability(record, bool(hottest and hottest.local_size))
                kernel.tunable, kernel.tuning = found.any, found.words
            kernels += [kernel] * bool(sizes)
        transfers, builds = recorder.transfers, recorder.builds
        return Profile(
            kernels, transfers.count, transfers.total_ms, builds.count, builds.total_ms, 0, self.spent_s * 1e3
        )

    def _told(self, name: str) -> WrapOptions:
        names = tuple(sorted(rewrite_names(self._rewrites)))
        return WrapOptions(
            any_local_size=self.settings.vouches_for(name), rewrite=names, replaces_local_size=not self._is_arms
        )

    def _tunability(self, record: KernelRecord, has_local_size: bool) -> "Tunability":
        from tunekit.runtime.programs.tunability import tunability

        context = self.recorder.contexts.get(record.built.device)
        return tunability(record, context, has_local_size, replace(self.settings, rewrite=self._rewrites))

    def _decision(self, record: KernelRecord, size: SizeRecord) -> Decision | None:
        build = self._builds.get(record)
        return build.latest(*size.ranges) if build and size.ranges else None

    def _is_due(self, record: KernelRecord, size: SizeRecord) -> bool:
        """Whether the allowance should go to it. Blind data is tried again only if the user gives time."""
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
        """Capture it if it has earned that. `number` counts the launch about to be made; 0 is after the first."""
        assert size.ranges
        try:
            problem = problem_of(
                record.built, self._told(record.built.name), size.ranges, launch.offset, launch.arguments()
            )
        except (InputError, cl.Error, TypeError):  # The launch itself will say if something is wrong with it.
            return
        case = self._scalars.setdefault(size, ScalarHistory(problem)).note(problem)
        wanted = self._wants_capture(record, size, number)
        case = case if case and self._wants_case(size, case) else None
        is_hot = self.settings.by_allowance and size.total_ms > _WORTH_A_PAUSE_S * 1e3 and number > 0
        with self._lock:  # Waiting for the program's own work is no cost of tuning.
            if not ((wanted or case or is_hot) and self._pending.finish(launch.queue, launch.wait_for)):
                return
        with self._working():
            self.recorder.collect()
            if wanted and (number == 1 or size.total_ms >= NEGLIGIBLE * self.recorder.kernel_ms):
                self._capture(record, size, problem, launch, number)
            if case:
                self._capture_case(size, case, problem, launch)
            if is_hot and self._keeper and self._keeper.launch_kept(size) is not None:
                self._tune_now(record, size)

    def _wants_capture(self, record: KernelRecord, size: SizeRecord, number: int) -> bool:
        kept = self._keeper.launch_kept(size) if self._keeper else None
        if self.settings.by_allowance:
            share = _COPYING_SHARE if kept is None else _RECOPYING_SHARE
            if self._copying_s > share * self._allowance.total_s() or self._minor.holds(
                name_of(record, size), size.total_ms
            ):
                return False
        return kept is None or (kept == 0 < number) or (kept < _TYPICAL_LAUNCH <= number)

    def _wants_case(self, size: SizeRecord, case: str) -> bool:
        """Only rewrites gain from a winner for each set of scalars."""
        if not (self.settings.by_allowance and self._rewrites and self._keeper and self._keeper.lacks(size, case)):
            return False
        return self._copying_s <= _COPYING_SHARE * self._allowance.total_s()

    def _capture_case(self, size: SizeRecord, case: str, problem: "Problem", launch: KernelLaunch) -> None:
        assert self._keeper
        began = time.perf_counter()
        with suppress(TunekitError, cl.Error, OSError, MemoryError):  # The launch's one capture then stands for all.
            self._keeper.keep_case(size, case, problem, launch)
        self._copying_s += time.perf_counter() - began

    def _capture(
        self, record: KernelRecord, size: SizeRecord, problem: "Problem", launch: KernelLaunch, number: int
    ) -> None:
        from tunekit.measure.process import Worker
        from tunekit.runtime.host_copy import copied_bytes
        from tunekit.runtime.programs.keeper import Keeper

        settings, began, most = self.settings, time.perf_counter(), _MOST_CAPTURES
        if settings.by_allowance and copied_bytes(problem) > _SMALL_BYTES:
            most = min(int(self._allowance.total_s() / _SECONDS_PER_CAPTURE) + 1, most)
        self._keeper = keeper = self._keeper or Keeper(settings.capture_bytes or _RUN_CAPTURE_BYTES)
        if (displaced := keeper.displaced(size, problem, most)) is None:
            return
        tunable = self._tunability(record, launch.local_size is not None)
        try:
            if tunable.any or (settings.capture_bytes and settings.wants(record.built.name)):
                keeper.keep(size, problem, launch, tunable, self._folder() / name_of(record, size), number, displaced)
                if settings.by_allowance:
                    Worker.start_early(device_info(record.built.device).selector)
            else:
                size.next_look = NEVER
        except (TunekitError, cl.Error, OSError, MemoryError) as error:
            record.obstacle, size.next_look = f"it cannot be captured ({error})", NEVER
        self._copying_s += time.perf_counter() - began

    def _tune_now(self, record: KernelRecord, size: SizeRecord) -> None:
        """So that the rest of a long run gains."""
        from tunekit.runtime.programs.spending import tune_capture

        build, left_s = self._builds.get(record), self._allowance.left_s()
        slice_s = left_s * size.total_ms / self.recorder.kernel_ms
        if self.tuner and build and size.ranges and slice_s >= _SECONDS_PER_CAPTURE + least_search_s(size.each_ms):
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
