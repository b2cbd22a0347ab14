"""tunekit's model as an Optuna sampler, for any study."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState

from tunekit.plugin import InputError, Space

from .gaussian import one_thread
from .grid import Grid, Legal, allows
from .guide import Guide
from .reader import StudyReader


class GuidedSampler(BaseSampler):
    """Proposes the combination of values that a model of the study's trials finds most promising.

    It learns from every trial, whoever made it. A running trial's combination is not proposed, and a failed, pruned or
    infeasible one counts as the worst. No combination is proposed twice while another is left.

    Args:
        space: The values to choose from: a list or an Optuna distribution for each name, or a tunekit `Space`. By
            default they are those of the parameters that all the study's completed trials have. Any other parameter is
            drawn at random.
        legal: Is given a combination as a dictionary, and says whether it may be proposed. It needs `space`.
        seed: Repeats the proposals, given the same results in the same order.
    """

    def __init__(
        self,
        space: Space | Mapping[str, BaseDistribution | Sequence[Any]] | None = None,
        *,
        legal: Legal | None = None,
        seed: int | None = None,
    ) -> None:
        if not (space is None or isinstance(space, Space) or (isinstance(space, Mapping) and space)):
            raise InputError(f"space must give the values of each parameter, or be a tunekit Space, not {space!r}")
        if legal and not isinstance(space, Mapping):
            raise InputError("legal needs a space that gives the values of each parameter")
        self._space, self._legal = space, legal
        self._rng, self._random = np.random.default_rng(seed), RandomSampler(seed)
        self._lock = threading.Lock()
        self._study: Study | None = None
        self._reader: StudyReader | None = None
        self._ranges: Mapping[str, BaseDistribution | Sequence[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lock": None, "_study": None, "_reader": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def follow(self, study: Study, guide: Guide) -> StudyReader:
        """Serve this study through a guide that is at hand, with its warm start and its view of costs."""
        self._space, self._legal = guide.space, None
        self._reader = StudyReader(study, Grid(guide.space), guide)
        return self._reader

    def reseed_rng(self) -> None:
        self._rng = np.random.default_rng()
        self._random.reseed_rng()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._study = study

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """None, as that would tie each name to one kind of `suggest` call. A trial's first call settles all values."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        with self._lock:
            if self._study and self._study.study_name == study.study_name:
                study = self._study  # Some pruners pass a view of it that hides trials.
            reader = self._reader
            if not (reader and reader.study is study and trial.number in reader.chosen):
                with one_thread():
                    if reader := self._current(study):
                        reader.choose(trial)
            if reader and param_name in reader.grid:
                value = reader.grid.value(param_name, reader.chosen[trial.number])
                if allows(param_distribution, value):
                    return value
                if self._space is not None:
                    raise InputError(f"the sampler's space has {param_name}={value!r}, outside {param_distribution}")
            return self._random.sample_independent(study, trial, param_name, param_distribution)

    def _current(self, study: Study) -> StudyReader | None:
        """A reader that is up to date; or None, while there is nothing to choose among."""
        if len(study.directions) > 1:
            raise InputError("GuidedSampler needs a study with one objective")
        reader = self._reader if self._reader and self._reader.study is study else None
        if isinstance(self._space, Space):
            reader = reader or self._read(study, Grid(self._space))
        else:
            trials = study.get_trials(deepcopy=False)
            ranges = self._space or _common_distributions(trials)
            if reader:
                reader.catch_up()
            if not reader or reader.lacks_rows or ranges != self._ranges:
                promised, self._ranges = reader.proposals() if reader else {}, ranges
                known = [*(trial.params for trial in trials), *promised.values()]
                reader = self._read(study, Grid.of(ranges, self._rng, self._legal, known)) if ranges else None
                if reader:
                    reader.adopt(promised)
        if reader:
            reader.catch_up()
        self._reader = reader
        return reader

    def _read(self, study: Study, grid: Grid) -> StudyReader:
        if not grid.space.axes:
            raise InputError("the sampler's space needs a parameter with more than one value")
        return StudyReader(study, grid, Guide(grid.space, self._rng))


def _common_distributions(trials: Sequence[FrozenTrial]) -> dict[str, BaseDistribution]:
    """Those that all completed trials share. Until one has completed, those of the trial that has most."""
    complete = [trial.distributions for trial in trials if trial.state is TrialState.COMPLETE and trial.distributions]
    listed = complete or [max((trial.distributions for trial in trials), key=len)]
    return {n: d for n, d in listed[0].items() if not d.single() and all(other.get(n) == d for other in listed)}
