"""The tests that a problem's configurations must pass on one device: its constraints, its ranges and its memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tunekit.problem.arguments import kind_of
from tunekit.problem.expressions import truth
from tunekit.problem.formulas import LOCAL_NAMES, Formula
from tunekit.problem.problem import Problem, Stage
from tunekit.records import DeviceInfo, shown_size
from tunekit.space.legality import GroupRules
from tunekit.space.listing import Filter


class Hurdle(NamedTuple):
    """One cause for which parameters are not legal."""

    filters: Sequence[Filter]
    """It stops those that pass all of these but the last."""
    reason: str
    is_unexpected: bool = False


class Filters:
    """No filter refers to this object: that cycle would keep the caller's buffers until the next collection."""

    def __init__(self, problem: Problem, device: DeviceInfo, rules: GroupRules) -> None:
        self._problem, self._device, self._rules = problem, device, rules
        filters = [Filter(condition.names, condition) for condition in problem.conditions]
        for stage in problem.stages:
            filters.append(_launching(rules, stage))
            filters += self._memory_filters(stage)
        self.on_params = [self._bound(each) for each in filters if not self._needs_search(each)]
        """Those that the parameters alone decide."""
        self.on_sizes = [each for each in filters if self._needs_search(each)]
        """Those that read a local size which is searched."""

    def constraints(self) -> list[tuple[Formula, Filter]]:
        """The user's constraints that the parameters alone decide, each with its filter."""
        pairs = ((condition, Filter(condition.names, condition)) for condition in self._problem.conditions)
        return [(condition, self._bound(each)) for condition, each in pairs if not self._needs_search(each)]

    def defaults(self) -> list[Filter]:
        """They pass only the parameters that agree with the defaults."""
        pairs = self._problem.defaults.items()
        return [Filter(frozenset([name]), partial(_equals, name, value)) for name, value in pairs]

    def fitting(self, stage: Stage, static_bytes: int) -> Filter:
        """Whether the step's local-memory arguments fit beside the bytes that its kernel declares."""
        return _fitting_in(stage, self._memory(stage), max(self._device.local_mem_bytes - static_bytes, 0))

    def hurdles(self) -> list[Hurdle]:
        """The tests that list the parameters, taken apart so that each has one cause and one remedy."""
        device, unlimited = self._device, 2**62
        any_divisor = replace(self._rules, padded=True)
        any_size = replace(any_divisor, max_total=unlimited, max_extents=(unlimited,) * 3)
        fractional = "a range or a local size would not be a whole number of at least 1; ceil_div rounds one up"
        too_large = (
            f"the work-group would pass this device's limit of {device.max_work_group_size:,} work-items, or of "
            f"{shown_size(device.max_work_item_sizes)} along the axes; a smaller local size would fit"
        )
        undivided = (
            "the local size would not divide the global size; if the kernel ignores work-items outside its data, "
            "set bounds_checked"
        )
        too_much = (
            f"the local memory would pass this device's {device.local_mem_bytes:,} bytes; smaller tiles would fit"
        )
        found = [
            Hurdle([Filter(c.names, c)], f"{c.what} stands in the way; loosen it, or list values that meet it")
            for c in self._problem.conditions
        ]
        for stage in self._problem.stages:
            whole, fits, divides = (_launching(rules, stage) for rules in (any_size, any_divisor, self._rules))
            found += [Hurdle([whole], fractional), Hurdle([whole, fits], too_large)]
            found += [Hurdle([fits, divides], undivided, is_unexpected=True)]
            found += [Hurdle([each], too_much) for each in self._memory_filters(stage)]
        return [
            hurdle._replace(filters=[self._bound(each) for each in hurdle.filters])
            for hurdle in found
            if not self._needs_search(hurdle.filters[-1])
        ]

    def _needs_search(self, each: Filter) -> bool:
        return self._problem.main.searched and not each.names.isdisjoint(LOCAL_NAMES)

    def _bound(self, each: Filter) -> Filter:
        """The filter on parameters alone, where it reads a local size that follows from them."""
        if each.names.isdisjoint(LOCAL_NAMES):
            return each
        local = self._problem.main.local_size or ()

        def test(scope: Mapping[str, Any]) -> Any:
            extents = (*(formula(scope) for formula in local), 1, 1, 1)
            return each.test({**scope, **dict(zip(LOCAL_NAMES, extents, strict=False))})

        return Filter(each.names.difference(LOCAL_NAMES) | names_in(local), test)

    def _memory(self, stage: Stage) -> list[Formula]:
        return [self._problem.variables[i] for i in stage.args if kind_of(self._problem.args[i]) == "local"]

    def _memory_filters(self, stage: Stage) -> list[Filter]:
        """One for its local-memory arguments, and one for those with its `local_memory`, as far as it has these."""
        arguments, device = self._memory(stage), self._device
        filters = [self.fitting(stage, 0)] if arguments else []
        if stage.local_memory is not None:
            capacity = max(device.local_mem_bytes, device.declarable_local_bytes)
            filters.append(_fitting_in(stage, [stage.local_memory, *arguments], capacity))
        return filters


def _fitting_in(stage: Stage, memory: Sequence[Formula], free_bytes: int) -> Filter:
    return Filter(names_in([stage.when, *memory]), partial(_fits, stage, memory, free_bytes))


def _launching(rules: GroupRules, stage: Stage) -> Filter:
    formulas = (stage.when, *stage.global_size, *(stage.local_size or ()))
    return Filter(names_in(formulas), partial(_launches, rules, stage))


def _fits(stage: Stage, memory: Sequence[Formula], free_bytes: int, scope: Mapping[str, Any]) -> Any:
    return (sum(formula(scope) for formula in memory) <= free_bytes) | (truth(stage.when(scope)) ^ True)


def _launches(rules: GroupRules, stage: Stage, scope: Mapping[str, Any]) -> Any:
    active = truth(stage.when(scope))
    if active is False:
        return True
    whole, legal = [formula(scope) for formula in stage.global_size], True
    with np.errstate(invalid="ignore"):
        for extent in whole:
            legal = legal & (extent >= 1) & (extent % 1 == 0)
        if stage.local_size:
            legal = legal & rules.allow(whole, [formula(scope) for formula in stage.local_size])
    return legal | (active ^ True)


def names_in(formulas: Sequence[Formula]) -> frozenset[str]:
    return frozenset().union(*(formula.names for formula in formulas))


def _equals(name: str, value: object, scope: Mapping[str, Any]) -> Any:
    return scope[name] == value
