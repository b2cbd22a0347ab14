"""The space generator: a problem's legal configurations on one device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.problem.expressions import truth
from tunekit.problem.formulas import LOCAL_NAMES, Formula
from tunekit.problem.problem import Problem, scope_of
from tunekit.records import Config, DeviceInfo, Size
from tunekit.source.rewrites.interface import launch_range, pins, used
from tunekit.space.filters import Filters, names_in
from tunekit.space.legality import GroupRules, KernelLimits
from tunekit.space.listing import MAX_ROWS, SAMPLE_ROWS, Filter, list_params
from tunekit.space.space import Integers, Rows, Space

_TEXT_DISTANCE = 1e9
"""Text chooses among algorithms, so a default that is text is the last to be given up."""


class Generator:
    """Lists the parameters first, as the baseline must be built before its local sizes can be known."""

    def __init__(self, problem: Problem, device: DeviceInfo) -> None:
        self.problem, self.device = problem, device
        self.rules = GroupRules.of(device, problem.options, problem.bounds_checked)
        self.filters = Filters(problem, device, self.rules)

    @cached_property
    def params(self) -> Space:
        """The legal parameters, each with the local size that follows from them, or else the baseline's."""
        problem = self.problem
        codes, complete = list_params(problem.values, self.filters.on_params)
        if not len(codes):
            raise InputError(self._why_empty())
        if problem.defaults and not complete:
            default = list_params(problem.values, [*self.filters.defaults(), *self.filters.on_params]).codes[:1]
            codes = np.concatenate([default, codes[~(codes == default).all(axis=1)]]) if len(default) else codes
        space = Space(problem.values, codes, np.empty((len(codes), 0), np.int32), complete=complete)
        main, active = problem.main, self.column([problem.main.when], space).astype(bool)
        whole = np.where(active, self.column(main.global_size, space), 1)
        local = self.column(main.local_size, space) * active if main.local_size else np.zeros_like(whole)
        baseline = self._baseline(codes)
        if problem.first_local_size and active[baseline]:
            if not self.rules.allow(whole[baseline].tolist(), problem.first_local_size):
                raise InputError(f"baseline_local_size {problem.first_local_size} is not legal for this global size")
            local[baseline] = problem.first_local_size
        return replace(space, local=local, global_size=whole, baseline=baseline)

    def space(self, limits: KernelLimits | None) -> Space:
        """Parameters × local sizes. `limits` are the baseline's, if it could be built."""
        params, main = self.params, self.problem.main
        space = replace(params, preferred_multiple=limits.preferred_multiple if limits else 1)
        if not main.searched:
            return space
        rules = self.rules
        if limits and limits.required_size:
            return space if len(params) > 1 else self._required(space, limits.required_size)
        if limits and len(params) == 1:  # With several builds, one build's limits say nothing of the others.
            rules = replace(rules, max_total=min(rules.max_total, limits.max_work_group_size))
        parents, local, complete = self._with_local_sizes(rules)
        own = params.local[params.baseline]
        if own.any() and not ((parents == params.baseline) & (local == own).all(axis=1)).any():
            parents, local = np.r_[params.baseline, parents], np.r_[[own], local]
        assert params.global_size is not None
        space = replace(space, codes=params.codes[parents], local=local)
        first = np.asarray((parents == params.baseline) & (local == params.local[params.baseline]).all(axis=1))
        legal = self.meets_size_constraints(space, limits) | first
        parents = parents[legal]
        return replace(
            space,
            codes=space.codes[legal],
            local=local[legal],
            global_size=params.global_size[parents],
            baseline=int(np.flatnonzero(first[legal])[0]),
            searches_local=True,
            complete=params.complete and complete,
        )

    def meets_size_constraints(self, space: Space, limits: KernelLimits | None) -> NDArray[np.bool_]:
        """Per row: whether its searched local size meets the constraints, and leaves room for its local memory."""
        main, legal = self.problem.main, np.ones(len(space), bool)
        static_bytes = limits.local_mem_bytes if limits and len(self.params) == 1 else 0
        for names, test in (*self.filters.on_sizes, self.filters.fitting(main, static_bytes)) if main.searched else ():
            legal &= truth(test(_scope(space, names | main.when.names)))
        return legal | ~space.local.any(axis=1)

    def allows(self, config: Config) -> bool:
        """Whether a configuration from elsewhere, such as a table or a rule, is one of this problem's."""
        values, main, local = self.problem.values, self.problem.main, config.local_size
        own = config.own_params
        if own.keys() != values.keys() or any(v not in values[n] for n, v in own.items()):
            return False
        try:
            if not all(truth(test(config.params)) for _, test in self.filters.on_params):
                return False
            if config.rewrites and not self._allows_rewrites(config):
                return False
            if not (main.searched and local):
                return True
            scope = scope_of(config)
            whole = [formula(scope) for formula in main.global_size]
            return bool(config.rewrites or self.rules.allow(whole, local)) and all(
                truth(test(scope)) for _, test in self.filters.on_sizes
            )
        except InputError:  # such as a division by zero
            return False

    def _allows_rewrites(self, config: Config) -> bool:
        """Whether they are among the problem's, and the local size suits their range."""
        main, settings = self.problem.main, config.rewrites
        if not (self.problem.rewrites.issuperset(used(settings)) and main.when(config.params)):
            return False
        local = config.local_size if main.searched else [each.extent(config.params) for each in main.local_size or ()]
        whole, padded = launch_range(settings, tuple(each.extent(config.params) for each in main.global_size))
        return bool(
            replace(self.rules, non_uniform=False, padded=padded).allow(whole, local) if local else not pins(settings)
        )

    @staticmethod
    def column(formulas: Sequence[Formula], space: Space) -> Integers:
        scope = _scope(space, names_in(formulas))
        columns = np.empty((len(formulas), len(space)), np.int64)
        with np.errstate(invalid="ignore"):  # Rows that skip the step may hold NaN.
            for column, formula in zip(columns, formulas, strict=True):
                column[:] = formula(scope)
        return columns.T

    def _baseline(self, codes: Integers) -> int:
        """The first legal row, in the order in which the user listed the values, among those with the defaults."""
        rows, values = np.arange(len(codes)), self.problem.values
        for name, value in self.problem.defaults.items():
            rows = rows[codes[rows, list(values).index(name)] == values[name].index(value)]
        if not len(rows):
            rows = self._nearest_to_defaults(codes)
        for column in codes.T:
            rows = rows[column[rows] == column[rows].min()]
        return int(rows[0])

    def _nearest_to_defaults(self, codes: Integers) -> Rows:
        """Where every configuration is declared right, any may stand in for defaults that the device cannot run."""
        problem, device = self.problem, self.device
        defaults, values = dict(problem.defaults), problem.values
        constraints = [each for _, each in self.filters.constraints()]
        if not len(list_params(values, [*self.filters.defaults(), *constraints]).codes):
            raise InputError(f"the defaults {defaults} break a constraint")
        if not problem.right_at_every_size:
            raise InputError(
                f"the defaults {defaults} cannot be launched on {device.name}: their sizes do not fit one another, or "
                f"pass its limits of {device.max_work_group_size:,} work-items in a group and "
                f"{device.local_mem_bytes:,} bytes of local memory"
            )
        distance = np.zeros(len(codes))
        for name, value in defaults.items():
            steps = np.abs(codes[:, list(values).index(name)].astype(int) - values[name].index(value))
            distance += np.where(steps, _TEXT_DISTANCE, 0) if isinstance(value, str) else steps
        return np.flatnonzero(distance == distance.min())

    def _required(self, space: Space, required: Size) -> Space:
        assert space.global_size is not None
        whole = space.global_size[0].tolist()
        if not replace(self.rules, max_total=2**31).allow(whole, required[: len(whole)]):
            raise InputError(f"the kernel's reqd_work_group_size {required} does not fit the global size {whole}")
        return replace(space, local=np.array([required[: len(whole)]]))

    def _with_local_sizes(self, rules: GroupRules) -> tuple[Rows, Integers, bool]:
        """For each row of the product: its row of `params` and its local size. Then whether none was left out."""
        params, rng = self.params, np.random.default_rng(0)
        assert params.global_size is not None
        active = self.column([self.problem.main.when], params).astype(bool)
        shapes, group = np.unique(params.global_size * active, axis=0, return_inverse=True)
        group = group.ravel()  # NumPy 2.0.0 gives it two axes.
        members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
        driver = np.zeros((1, shapes.shape[1]), np.int32)
        sizes = [np.r_[driver, rules.list(shape)] if any(shape) else driver for shape in shapes.tolist()]
        total = sum(len(rows) * len(listed) for rows, listed in zip(members, sizes, strict=True))
        parents, local = [], []
        for rows, listed in zip(members, sizes, strict=True):
            count = len(rows) * len(listed)
            if total <= MAX_ROWS:
                picks = np.arange(count)
            else:
                picks = rng.choice(count, -(-count * SAMPLE_ROWS // total), replace=False)
                picks = np.union1d(picks, np.flatnonzero(rows == params.baseline) * len(listed))
            parents.append(rows[picks // len(listed)])
            local.append(listed[picks % len(listed)])
        return np.concatenate(parents), np.concatenate(local), total <= MAX_ROWS

    def _why_empty(self) -> str:
        kept: list[Filter] = []
        for condition, each in self.filters.constraints():
            kept.append(each)
            if not len(list_params(self.problem.values, kept).codes):
                return f"no configuration is legal: {condition.what} rules out the last of them"
        device = self.device
        return (
            f"no configuration can be launched on {device.name}: sizes must be whole numbers, a local size must divide "
            f"the global size (unless bounds_checked is set) and hold at most {device.max_work_group_size} work-items, "
            f"and local memory is limited to {device.local_mem_bytes:,} bytes"
        )


def _scope(space: Space, names: frozenset[str]) -> dict[str, Any]:
    scope: dict[str, Any] = {name: space.column(name) for name in names if name in space.values}
    for axis, name in enumerate(LOCAL_NAMES):
        if name in names:
            scope[name] = space.local[:, axis].clip(min=1).astype(np.int64) if axis < space.local.shape[1] else 1
    return scope
