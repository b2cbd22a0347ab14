"""What each promising configuration would lose on each shape that a table holds."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.records import Config, Entry, Subject, Trial, Value
from tunekit.rules.nearness import FAR, LOCAL_REACH, gaps
from tunekit.rules.rules import DEFAULT
from tunekit.tables.base import Table
from tunekit.tables.verdicts import searched, standing, without_untimed_checks

LEADERS = 16
"""How many of each shape's fastest configurations a rule may choose among."""
_MAX_CONFIGS = 512
_FAILED = float(np.log(100))


class TunedShape(NamedTuple):
    subject: Subject
    trials: Sequence[Trial]
    default: Config | None = None
    """What the problem runs untuned at this shape, if a finished search has recorded it."""
    barred: frozenset[Config] = frozenset()
    """The refuted winners of its family. A tree could send any shape to any leaf, so no leaf may hold one."""


def read_families(
    table: Table, kernel: str | None, keep: Callable[[Subject, Config], bool], goal: str = ""
) -> Iterator[list[TunedShape]]:
    """The shapes that one tree can serve: of one kernel on one device, and alike in all but their numeric sizes."""
    families: dict[object, list[Entry]] = defaultdict(list)
    for entry in table.entries():
        subject = entry.subject
        if kernel in (None, subject.kernel, subject.operation):
            sizes = frozenset(subject.sizes), frozenset(labels_of(subject).items()), len(subject.global_size)
            families[subject.kernel, subject.operation, subject.device.name, sizes].append(entry)
    for entries in families.values():
        by_params: dict[frozenset[str], list[TunedShape]] = defaultdict(list)
        barred = frozenset(e.winner.best.config for e in entries if e.winner and not standing(table, e).winner)
        for entry in searched(table, (entry for entry in entries if entry.subject.objective == goal)):
            subject, baseline = entry.subject, entry.winner and entry.winner.baseline
            default = baseline.config if baseline and baseline.config not in barred and keep(subject, DEFAULT) else None
            # A rule cannot name rewrites, which hold only for the launch that they were checked on.
            plain = (trial for trial in without_untimed_checks(table.trials(subject)) if not trial.config.rewrites)
            trials = [trial for trial in plain if trial.scores != () and keep(subject, trial.config)]
            working = {trial.config for trial in trials if trial.ok and trial.meets_limits}
            if len(working) > 1 and working - barred:
                by_params[frozenset(trials[0].config.params)].append(TunedShape(subject, trials, default, barred))
        yield from by_params.values()


def labels_of(subject: Subject) -> dict[str, Value]:
    """The sizes that are no quantities, such as the dtype."""
    return {name: value for name, value in subject.sizes.items() if isinstance(value, str | bool)}


@dataclass(frozen=True)
class Losses:
    """Arrays with a row per shape and a column per configuration."""

    configs: Sequence[Config]
    lost: NDArray[np.float64]
    """The logarithm of its time over the shape's best. One that the shape lacks counts as the nearest that it has."""
    measured: NDArray[np.bool_]
    leads: NDArray[np.bool_]
    """Whether it is among that shape's leaders, so that training on the shape makes it a choice."""
    fixed: int
    """How many columns are one configuration at every shape. A last one beyond them is each shape's own default."""

    def choices(self, shown: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The columns that can be chosen after seeing only these shapes."""
        led = np.asarray(self.leads[shown].any(axis=0))
        return np.flatnonzero(led | ~led[: self.fixed].any())

    def best_single(self, shown: NDArray[np.bool_]) -> int:
        choices = self.choices(shown)
        choices = choices[choices < self.fixed]
        return int(choices[self.lost[shown][:, choices].sum(axis=0).argmin()])


def losses_of(shapes: Sequence[TunedShape]) -> Losses:
    leaders = [_leaders(shape) for shape in shapes]
    votes = Counter(config for each in leaders for config in each)
    configs = [config for config, _ in votes.most_common(_MAX_CONFIGS)]
    defaults = {shape.default for shape in shapes}
    varies = None not in defaults and len(defaults) > 1 and bool(configs[0].params)
    lost, measured, leads = [], [], []
    for (_, trials, default, _), leading in zip(shapes, leaders, strict=True):
        wanted = [*configs, default] if varies and default else configs
        logs, had = np.log([_cost(trial) for trial in trials]), [trial.config for trial in trials]
        lost.append(np.minimum(logs - logs.min(), _FAILED)[nearest_of(wanted, had)])
        measured.append(list(map(set(had).__contains__, wanted)))
        leads.append([*map(set(leading).__contains__, configs), *[True] * varies])
    return Losses(configs + [DEFAULT] * varies, np.array(lost), np.array(measured), np.array(leads), len(configs))


def _leaders(shape: TunedShape) -> list[Config]:
    allowed = (trial for trial in shape.trials if trial.ok and trial.meets_limits and trial.config not in shape.barred)
    return [trial.config for trial in sorted(allowed, key=_cost)[:LEADERS]]


def _cost(trial: Trial) -> float:
    """Its time, or its score under another objective. One that breaks a limit is as bad as one that fails."""
    return trial.score if trial.meets_limits else np.inf


def nearest_of(wanted: Sequence[Config], had: Sequence[Config]) -> NDArray[np.intp]:
    """As the run-time tuner moves a rule's answer: first the parameters, then the local size."""
    params, local = np.zeros((2, len(wanted), len(had)))
    for name in wanted[0].params:
        params += _gaps([c.params[name] for c in wanted], [c.params.get(name, "") for c in had])
    for axis in range(3):
        local += _gaps(*([(*(c.local_size or ()), 1, 1, 1)[axis] for c in side] for side in (wanted, had)))
    asks, has = (np.array([c.local_size is not None for c in side]) for side in (wanted, had))
    local = np.where(has, local + FAR * ~asks[:, None], LOCAL_REACH * asks[:, None])
    return np.argmin(params + local / FAR**3, axis=1)  # type: ignore[no-any-return]


def _gaps(wanted: Sequence[Value], had: Sequence[Value]) -> NDArray[np.float64]:
    rows, columns = ({value: code for code, value in enumerate(dict.fromkeys(side))} for side in (wanted, had))
    between = np.array([gaps(list(columns), value) for value in rows])
    return between[[rows[value] for value in wanted]][:, [columns[value] for value in had]]
