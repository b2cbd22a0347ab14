"""Brings the rewrites of `tunekit.source` to a problem: which it is offered, and the plan of each."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from tunekit.problem.overlap import overlaps
from tunekit.records import Config, Launch, Size, Varying
from tunekit.source import disk_cache
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.facts import ArgumentFacts, kernel_facts
from tunekit.source.rewrites.interface import Rewritten, Settings, Situation, launch_range, pins
from tunekit.source.text import digest
from tunekit.space.generator import Generator
from tunekit.space.legality import round_up
from tunekit.space.plan import Build, Plan, WinnerSource
from tunekit.space.planner import Planner

_KEPT_TEXTS = 256


class Offer(NamedTuple):
    """The rewrites that a problem's space may hold."""

    combinations: list[Settings]
    """The likeliest first."""
    obstacle: str | None = None
    """Why there are none, if so."""


class _Order(NamedTuple):
    """All that decides a rewritten text."""

    code: Code
    kernel: str
    settings: Settings
    situation: Situation

    def text(self) -> Rewritten:
        from tunekit.source.rewrites import rewriter

        return rewriter.rewrite(*self)


class RewritingPlanner(Planner):
    """It rewrites the step whose local size a `Config` holds. `plan` raises `NotUnderstood` where it cannot."""

    keeps_texts = False
    """Whether its texts go to the disk, so that later processes need not load the rewrites to use a winner."""

    def __init__(self, generator: Generator, code_of: Callable[[Build], Code | None], varying: Varying) -> None:
        super().__init__(generator)
        self._code_of, self._varying, self._main = code_of, varying, generator.problem.main
        self._texts = LRUCache[object, tuple[Rewritten, Build]](_KEPT_TEXTS)

    def offer(self, baseline: Config) -> Offer:
        from tunekit.source.rewrites import rewriter

        try:
            plan, launch = self._original(baseline)
            code, situation = self._code(plan.build), self._situation(plan, launch, None)
        except NotUnderstood as doubt:
            return Offer([], str(doubt))
        combinations = rewriter.combinations(code, launch.kernel, situation, self._problem.rewrites)
        obstacle = None if combinations else rewriter.obstacle(code, launch.kernel) or "none could matter"
        return Offer(combinations, obstacle)

    def plan(self, config: Config) -> Plan:
        if not config.rewrites:
            return super().plan(config)
        plan, launch = self._original(config)
        build = self._rewritten(config)[1]
        whole, padded = launch_range(config.rewrites, self._range(config))
        whole = round_up(whole, launch.local_size) if padded else whole
        changed = launch._replace(global_size=whole)
        return Plan(build, tuple(changed if each is launch else each for each in plan.launches), plan.variables)

    def source_of(self, config: Config) -> WinnerSource:
        if not config.rewrites:
            return super().source_of(config)
        rewritten, plan = self._rewritten(config)[0], self.plan(config)
        recipe = self._recipe(config, plan, rewritten.conditions)
        return WinnerSource(plan, rewritten.changes, rewritten.conditions, recipe)

    def has_short_loops(self, config: Config) -> bool:
        from tunekit.source.rewrites import rewriter

        try:
            plan, launch = self._original(config)
            situation = replace(self._situation(plan, launch, None), scalars=self._integers(plan, launch, ()))
            given = self._varying.scalars if config.rewrites.get("constants") else launch.args
            open_scalars = [i for i, at in enumerate(launch.args) if at in {*given} - {*self._problem.harmless_scalars}]
            return rewriter.has_short_loops(self._code(plan.build), launch.kernel, situation, open_scalars)
        except NotUnderstood:
            return False

    def _rewritten(self, config: Config) -> tuple[Rewritten, Build]:
        plan, launch = self._original(config)
        key = Config(config.params, launch.local_size if pins(config.rewrites) else None)
        if key not in self._texts:
            order = self._order(config)
            found = disk_cache.kept(order, order.text) if self.keeps_texts else order.text()
            name, kernels = digest(found.text, found.options, plan.build.kernels), plan.build.kernels
            self._texts[key] = found, Build(name, found.text, (), found.options, kernels, rewritten=True)
        return self._texts[key]

    def _order(self, config: Config) -> _Order:
        settings, (plan, launch) = config.rewrites, self._original(config)
        if pins(settings) and not launch.local_size:
            raise NotUnderstood("a pinned group size needs a local size")
        pinned = launch.local_size if pins(settings) else None
        situation = self._situation(plan, launch._replace(global_size=self._range(config)), pinned)
        return _Order(self._code(plan.build), launch.kernel, dict(sorted(settings.items())), situation)

    def _original(self, config: Config) -> tuple[Plan, Launch]:
        plan = super().plan(replace(config, params=config.own_params))
        launches = [launch for launch in plan.launches if launch.kernel == self._main.kernel]
        if len(launches) != 1 or not self._main.when(config.params):
            raise NotUnderstood(f"{self._main.kernel} is not launched exactly once")
        return plan, launches[0]

    def _range(self, config: Config) -> Size:
        """Before any rounding up."""
        return tuple(formula.extent(config.params) for formula in self._main.global_size)

    def _code(self, build: Build) -> Code:
        if (code := self._code_of(build)) is None:
            raise NotUnderstood("the driver's macros are not known")
        return code

    def _integers(self, plan: Plan, launch: Launch, free: Collection[int]) -> tuple[tuple[int, int], ...]:
        """The index and the value of each integer argument, but for those at the `free` positions."""
        arguments = kernel_facts(self._code(plan.build), launch.kernel).arguments
        values = {**dict(enumerate(self._problem.args)), **dict(plan.variables)}
        steady = (
            (index, position) for index, position in enumerate(launch.args[: len(arguments)]) if position not in free
        )
        scalars = ((index, _integer(arguments[index], values[position])) for index, position in steady)
        return tuple((index, value) for index, value in scalars if value is not None)

    def _situation(self, plan: Plan, launch: Launch, local_size: Size | None) -> Situation:
        return Situation(
            global_size=launch.global_size,
            offset=None if self._varying.offset else launch.offset,
            local_size=local_size,
            offset_varies=self._varying.offset,
            scalars=self._integers(plan, launch, {*self._problem.harmless_scalars, *self._varying.scalars}),
            overlapping=self._overlapping,
            device_kind=self._device.kind,
        )

    @cached_property
    def _overlapping(self) -> tuple[tuple[int, int], ...]:
        return tuple(pair[:2] for pair in overlaps([self._problem.args[position] for position in self._main.args]))


def _integer(argument: ArgumentFacts, value: Any) -> int | None:
    """What the kernel reads from this argument, if it takes one integer. It may read the bits with another sign."""
    if not (argument.kind == "scalar" and argument.dtype and argument.dtype[0] in "iu" and argument.lanes == 1):
        return None
    dtype = np.dtype(argument.dtype)
    if isinstance(value, bytes | np.generic | np.ndarray):
        raw = value if isinstance(value, bytes) else value.tobytes()
        return int(np.frombuffer(raw, dtype)[0]) if len(raw) == dtype.itemsize else None
    return int(value) if isinstance(value, int | float) and value % 1 == 0 else None
