"""The Optuna side of the Bayesian strategy: a study whose trials are rows of a space."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import TrialState

from tunekit.plugin import InputError, Rows, Search, Trial

from .guide import Guide
from .reader import ABANDONED
from .sampler import GuidedSampler
from .snapped import OptunaAxis, SnappedSampler


class _Study(optuna.Study):
    def stop(self) -> None:
        """Grid samplers call this at their last point, and outside `optimize` Optuna raises. The loop ends a search."""


def new_study(title: str, storage: BaseStorage | str | None) -> optuna.Study:
    name, sampler, verbosity = f"{title} {uuid.uuid4().hex[:8]}", GuidedSampler(), optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would announce the study in the progress bar.
    try:
        opened = optuna.storages.get_storage(storage)
        optuna.create_study(storage=opened, sampler=sampler, study_name=name, direction="minimize")
    except Exception as error:  # Each kind of storage and database driver has errors of its own.
        raise InputError(f"cannot open the Optuna storage: {error}") from error
    finally:
        optuna.logging.set_verbosity(verbosity)
    return _Study(name, opened, sampler)


class RowStudy:
    """Asks and tells an Optuna study in terms of rows. With a guide, tunekit's sampler serves it."""

    def __init__(
        self,
        search: Search,
        study: optuna.Study,
        sampler: BaseSampler | str | None,
        guide: Guide | None,
        free: Callable[[], Rows],
    ) -> None:
        self._search, self.study = search, study
        self._parameters = [OptunaAxis(axis, as_rank=guide is None) for axis in search.space.axes]
        self._distributions = {parameter.name: parameter.distribution for parameter in self._parameters}
        self._open: dict[int, optuna.Trial] = {}
        self._reader = None
        if guide:
            study.sampler = own = sampler if isinstance(sampler, GuidedSampler) else GuidedSampler()
            self._reader = own.follow(study, guide)
        elif sampler is not None:
            study.sampler = SnappedSampler(self._parameters, sampler, free, search.rng)

    def catch_up(self) -> None:
        """Let the guide see what the study holds, ahead of the next trial."""
        if self._reader:
            self._reader.catch_up()

    def has_queue(self) -> bool:
        """Whether the user has enqueued a trial."""
        return bool(self.study.get_trials(deepcopy=False, states=(TrialState.WAITING,)))

    def ask(self, is_new: Callable[[int], bool]) -> int | None:
        """The next trial's row. An enqueued trial that is illegal, or whose row is not new, is closed and has none."""
        is_enqueued, trial = self.has_queue(), self.study.ask()
        try:
            params = {name: _suggest(trial, name, values) for name, values in self._distributions.items()}
        except ValueError as error:
            if not is_enqueued:
                raise
            self._close(trial, str(error))
            return None
        row = self._reader.chosen.get(trial.number) if self._reader else None
        if row is None or self._params(row) != params:
            rows = np.arange(len(self._search.space))
            for parameter in self._parameters:
                rows = rows[parameter.has(params[parameter.name], rows)]
            row = int(rows[0]) if len(rows) else None
        if row is None or not is_new(row):
            self._close(trial, "it is not legal" if row is None else "it has been tried already")
            return None
        self._open[row] = trial
        return row

    def add_pending(self, row: int) -> None:
        """Open a trial for a row that is under way. The study's queue must be empty."""
        self.study.enqueue_trial(self._params(row))
        self._open[row] = self.study.ask(self._distributions)

    def tell(self, row: int, trial: Trial) -> None:
        """A failure is told as an infinite time, because Optuna's samplers ignore trials in the state FAIL."""
        notes, value = {"config": str(trial.config), "status": trial.status.value}, float(self._search.time_ms[row])
        if asked := self._open.pop(row, None):
            for key, note in notes.items():
                asked.set_user_attr(key, note)
            self.study.tell(asked, value)
        else:
            params, distributions = self._params(row), self._distributions
            self.study.add_trial(
                optuna.create_trial(params=params, distributions=distributions, value=value, user_attrs=notes)
            )

    def abandon(self, rows: Iterable[int]) -> None:
        for row in rows:
            self._close(self._open.pop(row), "it was not waited for")

    def abandon_pending(self) -> None:
        self.abandon(list(self._open))

    def _close(self, trial: optuna.Trial, reason: str) -> None:
        trial.set_user_attr("status", ABANDONED)
        trial.set_user_attr("reason", reason)
        self.study.tell(trial, state=TrialState.FAIL)

    def _params(self, row: int) -> dict[str, Any]:
        return {parameter.name: parameter.value(row) for parameter in self._parameters}


def _suggest(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    assert isinstance(distribution, IntDistribution)
    return trial.suggest_int(name, distribution.low, distribution.high)
