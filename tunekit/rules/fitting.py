"""Fits a configuration from elsewhere, such as a table or a rule, to one problem on one device."""

from collections.abc import Mapping

import numpy as np

from tunekit.problem.keys import subject_of
from tunekit.problem.problem import Problem
from tunekit.records import Config, DeviceInfo, Size, Value
from tunekit.rules.nearness import FAR, LOCAL_REACH, gaps
from tunekit.space.generator import Generator

_MOST_LOCAL_SIZES_TRIED = 64


class Fitter:
    def __init__(self, problem: Problem, device: DeviceInfo) -> None:
        self.problem, self.generator = problem, Generator(problem, device)
        params = self.generator.params
        assert params.global_size is not None
        self.baseline = params.config(params.baseline)
        self.subject = subject_of(problem, device, tuple(params.global_size[params.baseline].tolist()))

    def legal(self, config: Config) -> Config | None:
        """The configuration with the local size at this launch's rank, or None if it cannot be launched."""
        rank, local = len(self.problem.main.global_size), config.local_size
        if local and any(extent != 1 for extent in local[rank:]):
            return None
        config = Config(config.params, local and (*local, 1, 1)[:rank])
        if not self.generator.allows(config):
            return None
        main = self.problem.main
        if not main.when(config.params):
            return Config(config.params)
        if main.searched:
            return config
        return Config(config.params, tuple(each.extent(config.params) for each in main.local_size or ()) or None)

    def fitted(self, proposed: Config, move_local: bool) -> Config | None:
        """What a rule's proposal comes to here. It may leave parameters out, or give values that are not legal."""
        params, main = self._nearest_params(proposed.params), self.problem.main
        if params is None:
            return None
        local = proposed.local_size
        if not (local and main.searched and main.when(params)):
            return self.legal(Config(params)) if proposed.params or not local else None
        if (config := self.legal(Config(params, local))) is None and move_local:
            config = self._nearest_local(params, local)
        return config or (self.legal(Config(params)) if proposed.params else None)

    def _nearest_params(self, wanted: Mapping[str, Value]) -> Mapping[str, Value] | None:
        space, baseline = self.generator.params, self.baseline.params
        given = {name: value for name, value in wanted.items() if name in space.values}
        if wanted and not given:
            return None
        if self.generator.allows(Config({**baseline, **given})):
            return {**baseline, **given}
        distance = np.zeros(len(space))
        for (name, values), codes in zip(space.values.items(), space.codes.T, strict=True):
            # What the rule leaves open stays near the baseline, but only as a tie-break.
            distance += (gaps(values, given[name]) if name in given else gaps(values, baseline[name]) / FAR**2)[codes]
        return space.config(int(distance.argmin())).params if distance.min() < FAR else None

    def _nearest_local(self, params: Mapping[str, Value], wanted: Size) -> Config | None:
        sizes = self.generator.rules.list([formula.extent(params) for formula in self.problem.main.global_size])
        distance = np.sum([gaps(axis, w) for axis, w in zip(sizes.T.tolist(), (*wanted, 1, 1), strict=False)], axis=0)
        near = [
            row for row in np.argsort(distance, kind="stable")[:_MOST_LOCAL_SIZES_TRIED] if distance[row] <= LOCAL_REACH
        ]
        return next(filter(None, (self.legal(Config(params, tuple(sizes[row].tolist()))) for row in near)), None)
