"""The Optuna side of the Bayesian strategy: a study whose trials are rows of a space."""

import copy
import importlib.util
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from tunekit.plugin import Axis, InputError, Rows, Search, Trial

_NAMED = {"tpe": "TPESampler", "gp": "GPSampler", "cmaes": "CmaEsSampler"}
_NEEDS = {"GPSampler": "torch", "CmaEsSampler": "cmaes"}


class _Parameter:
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

    def distance(self, value: Any, rows: Rows) -> NDArray[np.float64]:
        gaps = np.abs(self._ranks - self.distribution.to_internal_repr(value))
        scaled: NDArray[np.float64] = gaps / self.last if self.ordered else np.sign(gaps)
        return scaled[self._codes[rows]]


class RowSampler(BaseSampler):
    """tunekit's sampler. It proposes whole rows, since values that are drawn one by one may break a constraint."""

    row: int
    """The last one proposed."""

    def __init__(self, search: Search, choose: Callable[[], int], as_ranks: bool = False) -> None:
        self._choose = choose
        self._parameters = [_Parameter(axis, as_ranks) for axis in search.space.axes]
        self.distributions = {parameter.name: parameter.distribution for parameter in self._parameters}

    def params(self, row: int) -> dict[str, Any]:
        return {parameter.name: parameter.value(row) for parameter in self._parameters}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self.distributions

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        self.row = self._choose()
        return self.params(self.row)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise InputError(f"{param_name!r} is not a parameter of this search")


class SnappedSampler(RowSampler):
    """Lets any Optuna sampler propose, then takes the nearest free row. The study records the row, not the proposal."""

    def __init__(self, search: Search, sampler: BaseSampler | str, free: Callable[[], Rows]) -> None:
        super().__init__(search, self._nearest, as_ranks=True)
        self._inner, self._free, self._rng = _resolve(sampler, search.rng), free, search.rng

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        inner = self._inner
        self._wanted = dict(inner.sample_relative(study, trial, inner.infer_relative_search_space(study, trial)))
        draft = copy.deepcopy(trial)  # A sampler may look at the values that the trial has so far.
        for name, distribution in self.distributions.items():
            if name not in self._wanted:
                self._wanted[name] = inner.sample_independent(study, draft, name, distribution)
            draft.params[name], draft.distributions[name] = self._wanted[name], distribution
        return super().sample_relative(study, trial, search_space)

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        self._inner.before_trial(study, trial)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._inner.after_trial(study, trial, state, values)

    def _nearest(self) -> int:
        rows = self._free()
        distance = np.zeros(len(rows))
        for parameter in self._parameters:
            distance += parameter.distance(self._wanted[parameter.name], rows)
        return int(self._rng.choice(rows[distance <= distance.min() + 1e-9]))


def _resolve(sampler: BaseSampler | str, rng: np.random.Generator) -> BaseSampler:
    if isinstance(sampler, str) and sampler.lower() in _NAMED:
        sampler = getattr(optuna.samplers, _NAMED[sampler.lower()])(seed=int(rng.integers(2**31)))
    if not isinstance(sampler, BaseSampler):
        raise InputError(f"sampler must be an Optuna sampler or one of {', '.join(_NAMED)}, not {sampler!r}")
    # Optuna would only say so after the start-up trials.
    if (package := _NEEDS.get(type(sampler).__name__)) and importlib.util.find_spec(package) is None:
        raise InputError(f"Optuna's {type(sampler).__name__} needs the package {package}; install it")
    return sampler


class _Study(optuna.Study):
    def stop(self) -> None:
        """Grid samplers call this at their last point, and outside `optimize` Optuna raises. The loop ends a search."""


class RowStudy:
    """Asks and tells an Optuna study in terms of rows."""

    def __init__(self, search: Search, sampler: RowSampler, storage: BaseStorage | str | None) -> None:
        self._sampler = sampler
        self._open: dict[int, optuna.Trial] = {}
        name = f"{search.subject.kernel} on {search.device.name} {uuid.uuid4().hex[:8]}"
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would announce the study in the progress bar.
        try:
            opened = optuna.storages.get_storage(storage)
            optuna.create_study(storage=opened, sampler=sampler, study_name=name, direction="minimize")
        except Exception as error:  # Each kind of storage and database driver has errors of its own.
            raise InputError(f"cannot open the Optuna storage: {error}") from error
        finally:
            optuna.logging.set_verbosity(verbosity)
        self.study: optuna.Study = _Study(name, opened, sampler)

    def ask(self) -> int:
        trial = self.study.ask(self._sampler.distributions)
        self._open[self._sampler.row] = trial
        return self._sampler.row

    def tell(self, row: int, trial: Trial) -> None:
        """A failure is told as an infinite time, because Optuna's samplers ignore trials in the state FAIL."""
        notes = {"config": str(trial.config), "status": trial.status.value}
        if asked := self._open.pop(row, None):
            for key, note in notes.items():
                asked.set_user_attr(key, note)
            self.study.tell(asked, trial.time_ms)
        else:
            params, distributions = self._sampler.params(row), self._sampler.distributions
            self.study.add_trial(
                optuna.create_trial(params=params, distributions=distributions, value=trial.time_ms, user_attrs=notes)
            )

    def abandon_pending(self) -> None:
        while self._open:
            self.study.tell(self._open.popitem()[1], state=TrialState.FAIL)
