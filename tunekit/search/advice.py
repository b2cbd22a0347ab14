"""What to try next, as far as the trials that were made can say."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from tunekit.problem.objective import Goal
from tunekit.records import UNCHECKED, Status, Trial, Value
from tunekit.search.columns import Column, importance, varying_settings
from tunekit.search.ranking import Ranking, Row
from tunekit.search.wording import Wording
from tunekit.spelling import printable
from tunekit.tables.readings import has_ratio

_GOOD = 1.1
"""A value is good if some configuration with it comes within this factor of the winner, or ties."""
_LEAST_IMPORTANCE, _MOST_SETTINGS = 0.1, 3
_CHANCE = 0.05
"""Failures share a value for a reason if they would do so by chance less often than this."""
_NAMED_VALUES = 6
_GROUP = "work-items per group"
_FAILURES = {
    Status.build_failed: "failed to build",
    Status.launch_failed: "failed to launch",
    Status.wrong: "gave wrong outputs",
    Status.crashed: "crashed",
    Status.timeout: "timed out",
}


class Advice(NamedTuple):
    kind: Literal["unconfirmed", "edge", "good_values", "failures", "never_legal"]
    setting: str
    """The parameter, rewrite or extent that it is about, if any."""
    values: tuple[Value, ...]
    text: str

    def __str__(self) -> str:
        return printable(self.text)


def advise(ranking: Ranking, wording: Wording | None = None) -> list[Advice]:
    """First what could give a better winner, then what could make a search shorter. By default it speaks of time."""
    wording = wording or Wording(Goal(), {})
    inside = [row for row in ranking.confirmed if row.standing != "outside"]
    # With several objectives, a value that is bad for the first may be good for another.
    is_comparable = len(wording.goal.objectives) == 1 and all(has_ratio(r.measured) for r in inside if r.samples)
    details = ranking.winner.details if ranking.winner else None
    return [
        *_unconfirmed(ranking, wording),
        *_edges(inside, details.ranges if details else {}),
        *(Advice("never_legal", e.name, e.values, str(e)) for e in (details.exclusions if details else ())),
        *_good_values([row for row in inside if row.value < math.inf and is_comparable], wording),
        *_failures(ranking.trials),
    ]


def _unconfirmed(ranking: Ranking, wording: Wording) -> Iterator[Advice]:
    if ranking.winner and (row := next((row for row in ranking.rows if row.standing == "unconfirmed"), None)):
        is_blind = ranking.winner.best.reference == UNCHECKED
        remedy = "this data could not check it" if is_blind else "has not raced against it; tune again, or retune"
        factor = ranking.rows[0].value / row.value
        looked = "looked" if wording.is_speed else "looked better,"
        yield Advice(
            "unconfirmed", "", (), f"{row.config} {looked} {wording.compared(factor)} the winner, but {remedy}"
        )


def _edges(rows: Sequence[Row], ranges: Mapping[str, tuple[float, float]]) -> Iterator[Advice]:
    """Nothing lies below a count of 1 or 0. A parameter whose other end ties has nothing to give."""
    for name, (low, high) in ranges.items():
        value = rows[0].config.params.get(name)
        if all(row.config.params.get(name) == value for row in rows):  # Then nothing shows a trend.
            continue
        tied = {row.config.params.get(name) for row in rows if row.standing == "tie"}
        if value == high and low not in tied:
            yield Advice(
                "edge", name, (value,), f"the winner has the largest listed {name}, {value}; add larger values"
            )
        elif value == low and low not in (0, 1) and high not in tied:
            text = f"the winner has the smallest listed {name}, {value}; add smaller values"
            yield Advice("edge", name, (value,), text)


def _good_values(rows: Sequence[Row], wording: Wording) -> Iterator[Advice]:
    """Only for settings that matter. Of others, a value may look bad through the company that it was tried in."""
    columns = varying_settings([row.config for row in rows])
    shares = importance(columns, [row.value for row in rows])
    mattering = [name for name, share in shares.items() if share >= _LEAST_IMPORTANCE][:_MOST_SETTINGS]
    for name, column in ((name, columns[name]) for name in mattering or columns):
        if not (mattering or len(columns) == 1 or _is_full_product(columns, len(rows))):
            return
        leaders: dict[Value, Row] = {}
        for value, row in zip(column, rows, strict=True):
            if value is not None:
                leaders.setdefault(value, row)
        good = [v for v, row in leaders.items() if row.standing == "tie" or row.value <= _GOOD * rows[0].value]
        if good and (others := [row.value for value, row in leaders.items() if value not in good]):
            verb, slower = "is" if len(good) == 1 else "are", min(others) / rows[0].value
            named = _named(name, good, leaders)
            worse = (
                f"was {slower:.2f}× as slow" if wording.is_speed else f"came {wording.compared(1 / slower)} the winner"
            )
            text = f"{named} {verb} good; the best trial with another value {worse}"
            yield Advice("good_values", name, _ordered(good), text)


def _is_full_product(columns: Mapping[str, Column], rows: int) -> bool:
    """Then every value was tried in the same company."""
    return rows >= math.prod(len(set(column) - {None}) for column in columns.values())


def _failures(trials: Sequence[Trial]) -> Iterator[Advice]:
    """What all the failures have in common, or else what those of each kind have."""
    statuses = Counter(trial.status for trial in trials if not trial.ok)
    if not 0 < statuses.total() < len(trials):
        return
    if shared := _shared(trials, _FAILURES[next(iter(statuses))] if len(statuses) == 1 else "failed"):
        yield shared
    elif len(statuses) > 1:
        for status, _ in statuses.most_common():
            if shared := _shared([t for t in trials if t.ok or t.status is status], _FAILURES[status]):
                yield shared


def _shared(trials: Sequence[Trial], outcome: str) -> Advice | None:
    """The one value, or the range of numbers, that picks the failures out best."""
    configs, failures = [trial.config for trial in trials], sum(not trial.ok for trial in trials)
    columns = varying_settings(configs)
    if failures == 1 and len(columns) > 1:  # Any of its values could be to blame.
        return None
    if any(len(config.local_size or ()) > 1 for config in configs):
        columns[_GROUP] = [math.prod(config.local_size) if config.local_size else None for config in configs]
    subject = f"all {failures:,} configurations that {outcome} have"
    subject = f"the one configuration that {outcome} has" if failures == 1 else subject
    found: list[tuple[int, Advice]] = []
    for name, column in columns.items():
        failed = {value for value, trial in zip(column, trials, strict=True) if not trial.ok}
        working = Counter(value for value, trial in zip(column, trials, strict=True) if trial.ok)
        values = _ordered(value for value in failed if value is not None)
        if len(values) < len(failed) or not (condition := _condition(name, values, working.keys() - {None})):
            continue
        alike = sum(working[value] for value in values)
        if not alike:
            found.append((alike, Advice("failures", name, values, f"{subject} {condition}, and none that worked has")))
        elif len(columns) * ((failures + alike) / len(trials)) ** failures < _CHANCE:
            text = f"{subject} {condition}, though {alike:,} with that value worked"
            found.append((alike, Advice("failures", name, values, text)))
    return min(found, key=lambda pair: (pair[0], len(pair[1].values)))[1] if found else None


def _condition(name: str, failed: Sequence[Value], working: Iterable[Value | None]) -> str:
    """In words, if the failures' values are one, or all lie to one side of those that worked."""
    numbers = [value for value in working if isinstance(value, int | float)]
    bad = [value for value in failed if not isinstance(value, str)]
    if len(failed) == 1:
        return f"{failed[0]} {name}" if name == _GROUP else f"{name}={failed[0]}"
    if numbers and len(bad) == len(failed) and (min(bad) > max(numbers) or max(bad) < min(numbers)):
        bound = f"at least {min(bad)}" if min(bad) > max(numbers) else f"at most {max(bad)}"
        return f"{bound} {name}" if name == _GROUP else f"{name} of {bound}"
    return ""


def _ordered(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


def _named(name: str, values: Sequence[Value], tried: Iterable[Value]) -> str:
    """Many values are given by their ends."""
    ordered, among = _ordered(values), _ordered(tried)
    if len(ordered) <= _NAMED_VALUES or isinstance(ordered[-1], str):
        return f"{name}={', '.join(map(str, ordered))}"
    between = among.index(ordered[-1]) - among.index(ordered[0]) + 1
    share = "all" if between == len(ordered) else f"{len(ordered):,} of the"
    return f"{share} {between:,} values of {name} tried from {ordered[0]} to {ordered[-1]}"
