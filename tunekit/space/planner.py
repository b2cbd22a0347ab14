"""Turns a configuration into its plan."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from tunekit.problem.arguments import kind_of
from tunekit.problem.formulas import LOCAL_NAMES, Formula
from tunekit.problem.problem import scope_of
from tunekit.problem.reference import Reference
from tunekit.records import Config, Launch, Recipe, Value
from tunekit.source.text import digest, identifiers
from tunekit.space.generator import Generator
from tunekit.space.plan import Build, Plan, WinnerSource


@lru_cache(maxsize=256)
def _digest(text: str) -> str:
    return digest(text)


class Planner:
    def __init__(self, generator: Generator) -> None:
        self._problem, self._rules, self._device = generator.problem, generator.rules, generator.device
        self._generator = generator

    def plan(self, config: Config) -> Plan:
        problem, scope, launches = self._problem, scope_of(config), []
        for stage in problem.stages:
            if stage.when(scope):
                whole = [formula.extent(scope) for formula in stage.global_size]
                local = tuple(formula.extent(scope) for formula in stage.local_size) if stage.local_size else None
                local = config.local_size if stage is problem.main and not local else local
                launches.append(Launch(stage.kernel, stage.args, self._rules.cover(whole, local), local, stage.offset))
        used = {position for launch in launches for position in launch.args}
        variables = tuple((i, self._variable(i, f, config)) for i, f in problem.variables.items() if i in used)
        return Plan(self._build(config.params) if config.params else self._only_build, tuple(launches), variables)

    def has_short_loops(self, config: Config) -> bool:
        """Whether the same build could run far longer loops with other scalars. Only rewriting looks into that."""
        return False

    def source_of(self, config: Config) -> WinnerSource:
        plan = self.plan(config)
        return WinnerSource(plan, recipe=self._recipe(config, plan))

    def unused(self, params: Mapping[str, Value]) -> list[str]:
        """Parameters that neither the source nor any size mentions."""
        problem = self._problem
        read = problem.used_outside_source | {name for name, _ in self._build(params).macros}
        read |= set() if problem.macros is None else params.keys() - problem.macros  # The user has seen to these.
        return [] if callable(problem.source) else [name for name in params if name not in read]

    def _recipe(self, config: Config, plan: Plan, conditions: tuple[str, ...] = ()) -> Recipe:
        from tunekit.problem.makeup import files_digest_of, makeup_of  # A table hit does without it.

        problem, params = self._problem, self._generator.params
        baseline = params.config(params.baseline).params
        local = {position for position, _ in plan.variables if kind_of(problem.args[position]) == "local"}
        scalars = Reference(problem).scalars
        # A structure or a vector is more than a look-up in C can compare.
        conditions += tuple(f"argument {i} is as it was in tuning" for i, value in scalars if isinstance(value, bytes))
        is_generated, build = callable(problem.source), plan.build
        is_alone = len(problem.stages) == 1 and not (
            problem.variables or problem.conditions or problem.derived or is_generated
        )
        return Recipe(
            makeup_of(problem, baseline),
            files_digest_of(problem, baseline),
            plan.launches,
            local_bytes=tuple((position, int(value)) for position, value in plan.variables if position in local),
            computed=tuple((i, np.asarray(value).item()) for i, value in plan.variables if i not in local),
            integers=tuple((position, value) for position, value in scalars if isinstance(value, int)),
            offset=problem.main.offset,
            text=build.source if build.rewritten or is_generated else "",
            conditions=conditions,
            declared_right=problem.right_at_every_size,
            is_local_size_only=is_alone and problem.main.searched and config.params == baseline,
            defines="" if build.rewritten else self._with_unseen(build, config).code.define_lines,
            needs_sizes=bool(problem.derived and problem.sizes),
            launch_needs_sizes=bool(problem.hidden_sizes),
        )

    def _with_unseen(self, build: Build, config: Config) -> Build:
        """A program in C learns the parameters from the defines, so those that the source cannot see go in too."""
        taken = {*identifiers(build.text), *dict(build.macros)}
        unseen = [pair for pair in config.params.items() if pair[0] not in taken and self._problem.macros is None]
        return replace(build, macros=(*build.macros, *unseen))

    @cached_property
    def _only_build(self) -> Build:
        return self._build({})

    def _build(self, params: Mapping[str, Value]) -> Build:
        kernels = tuple(dict.fromkeys(stage.kernel for stage in self._problem.stages))
        text, options = self._problem.text(params), tuple(self._problem.options)
        macros = self._problem.macros_of(params, text)
        return Build(digest(_digest(text), macros, options, kernels), text, macros, options, kernels)

    def _variable(self, position: int, formula: Formula, config: Config) -> float:
        scope = scope_of(config)
        if kind_of(self._problem.args[position]) != "local":
            return formula(scope)  # type: ignore[no-any-return]
        if config.local_size is None and not formula.names.isdisjoint(LOCAL_NAMES):
            # The driver does not say what it will choose, so allow for the most that it can.
            sizes = self._rules.list([extent.extent(scope) for extent in self._problem.main.global_size])
            needs = np.atleast_1d(formula({**scope, **dict(zip(LOCAL_NAMES, sizes.T.astype(np.int64), strict=False))}))
            return int(needs[needs <= self._device.local_mem_bytes].max(initial=needs.min()))
        return max(int(formula(scope)), 1)
