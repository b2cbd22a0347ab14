"""One launch that needs a configuration."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from tunekit.devices import describe
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Failure
from tunekit.problem.keys import subject_of
from tunekit.problem.overlap import unguardable
from tunekit.problem.problem import Problem
from tunekit.problem.reference import Reference, is_float
from tunekit.records import Config, Status, Subject, Varying
from tunekit.rules.fitting import Fitter
from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.watch import Watch
from tunekit.source.code import NotUnderstood
from tunekit.space.plan import Plan
from tunekit.space.planner import Planner

if TYPE_CHECKING:
    from tunekit.measure.inspection import Inspector
    from tunekit.source.facts import KernelFacts
    from tunekit.space.rewriting import RewritingPlanner

device_info = lru_cache(maxsize=32)(describe)
_ALLOWS_VARIABLES = re.compile(r"-cl-std=cl(c\+\+|[23])", re.IGNORECASE)


class Request(Fitter, ABC):
    """What it reads from the source is read only when asked for, so that a table hit needs no parser."""

    def __init__(self, problem: Problem, queue: cl.CommandQueue, wait_for: list[cl.Event]) -> None:
        device = device_info(queue.device)
        super().__init__(problem, device)
        self.queue, self.wait_for, self.exact = queue, wait_for, self.subject
        self.subject = _filed(problem, self.exact)
        self.reference, self.varying = Reference(problem), Varying()
        self.stand_in: Config | None = None
        """What runs in place of the baseline, where the table shows that to fail."""
        self.baseline_misleads = False
        """Whether it failed by missing expected outputs, which a check without them would not notice again."""
        self.earlier_stand_in: Config | None = None
        """That of an earlier call, which the table may have filed under other sizes."""
        self.obstacle = unguardable(problem.args) if problem.rewrites else None
        """Why this call can get nothing but the baseline, if so."""
        self.expected_may_be_stale = False
        """Whether `expected` was given with an earlier call, whose data may have changed since."""
        self.takes_blind_checks = False
        """Whether a check goes on although the data shows nothing, as the baseline cannot run instead."""
        self.meets_expected = False
        """Once it is decided: whether its answer is known to give the expected outputs."""

    @abstractmethod
    def runner(self, config: Config) -> Any:
        """What launches this configuration in the caller's context. Raises `Failure` if nothing can."""

    @abstractmethod
    def watch(self, runner: Any, varying: Varying | None) -> Watch:
        """What tells the later calls that an answer holds for from those that it does not."""

    @property
    def whole_floats(self) -> set[int]:
        return {i for i, arg in enumerate(self.problem.args) if type(arg) is float and not is_float(arg)}

    def floats(self) -> set[int]:
        """The positions of the numbers that the kernels take as floats, where their own types may not tell."""
        return set()

    def settle_reference(self, is_known: Callable[[str], bool]) -> None:
        """A whole Python float may be meant for an integer, so it is data only if the signature says so.

        Reading that may take a build. A verdict that took it for data has proved as much, and spares the build.
        """
        problem, whole = self.problem, self.whole_floats
        if problem.right_at_every_size or (whole and is_known(self.reference_digest)):
            return
        as_data = Reference(problem, whole)
        if floats := whole if whole and is_known(as_data.digest(self.baseline)) else self.floats():
            self.reference = Reference(problem, floats)
            self.reference_digest = self.reference.digest(self.baseline)

    def plan(self, config: Config) -> Plan:
        """Raises `Failure` for rewrites that cannot be made."""
        try:
            return (self._rewriter if config.rewrites else Planner(self.generator)).plan(config)
        except NotUnderstood as doubt:
            raise Failure(Status.build_failed, str(doubt)) from None

    @property
    def rewrite_obstacle(self) -> str | None:
        return self._rewriter.offer(self.baseline).obstacle

    @property
    def refusal(self) -> str | None:
        """Why it takes no answer but a stored winner, if so."""
        return None

    @property
    def to_search(self) -> Problem:
        """It has the same keys as `problem`."""
        return self.problem

    @property
    def takes_guesses(self) -> bool:
        return True

    @cached_property
    def unrewritten(self) -> list[Subject]:
        """Where a search without rewrites files this launch. Its winner serves until there is one with them."""
        if not self.problem.rewrites:
            return []
        plain = replace(self.problem, rewrite=False)
        exact = subject_of(plain, self.exact.device, self.exact.global_size)
        return [exact, _filed(plain, exact)]

    @property
    def key(self) -> object:
        """Equal for requests that differ only in their data and scalars."""
        return self.subject.launch, self.subject.operation, *self.subject.sizes.items()

    @cached_property
    def reference_digest(self) -> str:
        return self.reference.digest(self.baseline)

    @cached_property
    def group_use(self) -> str | None:
        """What lets the result depend on a local size that the tuner chooses, as a sentence."""
        return self._inspector.group_use(self._plan)

    @property
    def has_loops(self) -> bool:
        return any(facts.loops for facts in self._facts)

    @property
    def outputs(self) -> set[int] | None:
        """The positions of the arguments that the baseline may write to; None if that is not known."""
        return self._inspector.outputs(self._plan)

    @cached_property
    def has_state(self) -> bool:
        """Whether it uses variables of its program, which neither a copy nor another build would share."""
        possible = _ALLOWS_VARIABLES.search(" ".join(self.problem.options))
        return bool(possible) and any(facts.doubt or facts.variables for facts in self._facts)

    @property
    def untriable(self) -> str | None:
        """Why no trial can stand for this launch, if none can."""
        if self.has_state:
            return "its program has global variables, which no copy of the launch would share"
        if self.problem.right_at_every_size and self.problem.values:  # As in a search, its source is not parsed.
            return None
        effect = next((facts.side_effect for facts in self._facts if facts.side_effect), None)
        return effect and f"its {effect} cannot be checked"

    def is_safe_untried(self, config: Config) -> bool:
        """Whether a local size that the kernel cannot see is also sure not to take the process down."""
        needed = math.prod(config.local_size or ()) * max(facts.private_bytes for facts in self._facts)
        return needed <= quirks.private_bytes_per_group(self.subject.device.kind)

    def pads(self, config: Config) -> bool:
        whole = tuple(formula.extent(config.params) for formula in self.problem.main.global_size)
        return self.generator.rules.cover(whole, config.local_size) != whole

    def answer(self, config: Config, origin: Origin, why: str, **details: Any) -> Answer:
        return Answer(self.subject.kernel, self.subject.global_size, config, origin, why, **details)

    @cached_property
    def _inspector(self) -> "Inspector":
        from tunekit.measure.inspection import Inspector
        from tunekit.opencl.macros import driver_macros

        return Inspector(self.problem, partial(driver_macros, self.queue.context, self.queue.device))

    @cached_property
    def _rewriter(self) -> "RewritingPlanner":
        from tunekit.space.rewriting import RewritingPlanner

        planner = RewritingPlanner(self.generator, self._inspector.code, self.varying)
        planner.keeps_texts = True
        return planner

    @cached_property
    def _plan(self) -> Plan:
        return self.plan(self.baseline)

    @cached_property
    def _facts(self) -> "list[KernelFacts]":
        return self._inspector.steps(self._plan)


def _filed(problem: Problem, exact: Subject) -> Subject:
    """Equal slices of one range are filed as one launch."""
    if problem.global_offset is None or not problem.main.offset:
        return exact
    return replace(subject_of(replace(problem, global_offset=None), exact.device, exact.global_size), id=exact.id)
