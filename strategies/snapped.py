"""Lets Optuna's own samplers search a space with constraints."""

import copy
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from tunekit.plugin import Axis, InputError, Rows

_NAMED = {"tpe": "TPESampler", "gp": "GPSampler", "cmaes": "CmaEsSampler"}
_NEEDS = {"GPSampler": "torch", "CmaEsSampler": "cmaes"}


class OptunaAxis:
    """An axis as Optuna sees it. Stock samplers give categories no neighbours, so for them numbers become ranks."""

    def __init__(self, axis: Axis, as_rank: bool) -> None:
        self.ordered = not any(isinstance(value, str) for value in axis.values)
        order = np.argsort(np.array(axis.values)) if self.ordered else np.arange(len(axis.values))
        self._codes, self._ranks = axis.codes, np.argsort(order)
        self.last = len(order) - 1
        self.name = axis.name
        self.distribution: BaseDistribution = CategoricalDistribution([axis.values[code] for code in order])
        if as_rank and self.ordered:
            self.name, self.distribution = f"{axis.name}_rank", IntDistribution(0, self.last)

    def value(self, row: int) -> Any:
        return self.distribution.to_external_repr(int(self._ranks[self._codes[row]]))

    def has(self, value: Any, rows: Rows) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self._ranks[self._codes[rows]] == self.distribution.to_internal_repr(value)
        return found

    def distance(self, value: Any, rows: Rows) -> NDArray[np.float64]:
        gaps = np.abs(self._ranks - self.distribution.to_internal_repr(value))
        scaled: NDArray[np.float64] = gaps / self.last if self.ordered else np.sign(gaps)
        return scaled[self._codes[rows]]


class SnappedSampler(BaseSampler):
    """Lets any Optuna sampler propose, then takes the nearest free row. The study records the row, not the proposal."""

    def __init__(
        self,
        parameters: Sequence[OptunaAxis],
        sampler: BaseSampler | str,
        free: Callable[[], Rows],
        rng: np.random.Generator,
    ) -> None:
        self._parameters, self._inner, self._free, self._rng = parameters, _resolve(sampler, rng), free, rng

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {parameter.name: parameter.distribution for parameter in self._parameters}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        inner = self._inner
        wanted = dict(inner.sample_relative(study, trial, inner.infer_relative_search_space(study, trial)))
        wanted |= trial.system_attrs.get("fixed_params", {})
        draft = copy.deepcopy(trial)  # A sampler may look at the values that the trial has so far.
        for name, distribution in search_space.items():
            if name not in wanted:
                wanted[name] = inner.sample_independent(study, draft, name, distribution)
            draft.params[name], draft.distributions[name] = wanted[name], distribution
        row = self._nearest(wanted)
        return {parameter.name: parameter.value(row) for parameter in self._parameters}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise InputError(f"{param_name!r} is not a parameter of this search")

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        self._inner.before_trial(study, trial)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._inner.after_trial(study, trial, state, values)

    def _nearest(self, wanted: dict[str, Any]) -> int:
        rows = self._free()
        if not len(rows):  # Only an enqueued trial is asked for then, and it will be refused.
            return 0
        distance = np.zeros(len(rows))
        for parameter in self._parameters:
            distance += parameter.distance(wanted[parameter.name], rows)
        return int(self._rng.choice(rows[distance <= distance.min() + 1e-9]))


def _resolve(sampler: BaseSampler | str, rng: np.random.Generator) -> BaseSampler:
    kind = _NAMED.get(sampler.lower()) if isinstance(sampler, str) else type(sampler).__name__
    if kind is None or not isinstance(sampler, BaseSampler | str):
        raise InputError(f"sampler must be an Optuna sampler or one of {', '.join(_NAMED)}, not {sampler!r}")
    # Optuna would only say so after the start-up trials.
    if (package := _NEEDS.get(kind)) and importlib.util.find_spec(package) is None:
        raise InputError(f"Optuna's {kind} needs the package {package}; install it")
    if isinstance(sampler, BaseSampler):
        return sampler
    made: BaseSampler = getattr(optuna.samplers, kind)(seed=int(rng.integers(2**31)))
    return made
