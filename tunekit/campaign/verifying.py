"""`verify`: whether a table still holds a right and fast winner for each of some problems."""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

from tunekit.api import host_of
from tunekit.campaign.jobs import Job, NamedSizes, ProblemSource, jobs_of
from tunekit.campaign.lookup import Lookup
from tunekit.campaign.threshold import SlowdownRule
from tunekit.campaign.verification import Finding, State, Verification
from tunekit.errors import DeviceError, InputError, TableError, TunekitError
from tunekit.measure.blocking import run_inline
from tunekit.measure.live import LiveMeasurer
from tunekit.measure.observer import Observer
from tunekit.measure.timeouts import TIMEOUT_S
from tunekit.problem.arguments import Tolerance
from tunekit.problem.objective import Goal
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo, Trial, Winner
from tunekit.search.options import check_options, check_seconds
from tunekit.search.retiming import LEAST_PASSES, Retimed, retime
from tunekit.search.slowdown import slowdown_of
from tunekit.search.speedup import speedup_of
from tunekit.tables import TableSpec, borrowed, default_table_path
from tunekit.tables.base import Table
from tunekit.tables.changes import (
    SURVIVED,
    Change,
    Changes,
    gravity,
    place_of,
    told,
)
from tunekit.tables.goals import goals_won, named
from tunekit.tables.verdicts import refutation_of

THRESHOLD = 1.22
"""Midway, as a ratio, between no slowdown and one of 1.5, so that noise is least likely to confuse the two."""
_STORED_PASSES = 200
_AGREEING_TIMINGS = 3
"""A winner is slower only if so many timings agree.

On a busy CPU, an unchanged transposition's speed-up read 1.22 to 1.42 times too low in one timing of twenty.
"""
_RESIZED = SURVIVED | {Change.size}
_EDITED = _RESIZED | {Change.source, Change.parameters}
"""Other build options may make another problem, which a table holds beside this one."""


def verify(
    problems: ProblemSource | Iterable[ProblemSource],
    table: TableSpec = None,
    *,
    sizes: Sequence[NamedSizes | str] = (),
    device: Any = None,
    rewrite: bool | Collection[str] | None = None,
    any_local_size: bool = False,
    tolerance: Tolerance | None = None,
    objective: str | Sequence[str] | None = None,
    limits: str | Sequence[str] | None = None,
    cold_cache: bool = False,
    observers: Sequence[Observer] = (),
    threshold: float = THRESHOLD,
    absolute: bool = False,
    exact: bool = False,
    update: bool = False,
    timeout_s: float = TIMEOUT_S,
) -> Verification:
    """Check and time each problem's stored winner again, beside its baseline. The result is true if all of them hold.

    Args:
        problems, sizes: As for `tune_all`. Without `sizes`, a file's other sizes in the table are verified too.
        table: By default the per-user table.
        device: As for `tune`, but not a queue.
        rewrite: Whether the winner of a search with rewrites is meant. By default either or both will do.
        any_local_size: Whether captures were tuned with that declaration.
        tolerance: The bounds that it sets take the place of each problem's.
        objective, limits, cold_cache: Only the winner that was tuned with these is meant. By default each that the
            table has for a problem is verified, by its own objective and in its own cache mode.
        observers: As for `tune`. Where none can take an objective's readings, the winner's time is judged.
        threshold: The factor by which a winner's speed-up over its baseline may have fallen.
        absolute: Hold its time itself to the threshold as well, for a machine whose speed is steady.
        exact: Count a winner as stale after a driver update or an edit to comments, which it otherwise survives.
        update: Take today's times as those to hold later ones to. Each winner that is right, and no slower than its
            baseline, is stored again with them, under today's driver and source.
    """
    if not (isinstance(threshold, Real) and 1 < threshold < math.inf):
        raise InputError(f"the threshold is a factor above 1, such as {THRESHOLD}, not {threshold!r}")
    check_seconds("the timeout", timeout_s)
    check_options({"observers": observers})
    goal = str(Goal.of(objective, limits, cold_cache)) if objective or limits or cold_cache else None
    sources = list(problems) if isinstance(problems, Iterable) and not isinstance(problems, str) else [problems]
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    jobs_for = partial(jobs_of, rewrite=rewrite, any_local_size=any_local_size, tolerance=tolerance)
    jobs, table = jobs_for(sources, sizes), default_table_path() if table is None else table
    with borrowed(table if update else [None, table]) as opened:
        rule = SlowdownRule(threshold, absolute, update)
        verifier = _Verifier(opened, device, rewrite is None, goal, observers, rule, exact, timeout_s)
        findings = [finding for job in jobs for finding in verifier.findings(job)]
        findings += [] if sizes else verifier.at_other_sizes(names, jobs_for)
        return Verification(verifier.device.identity, threshold, tuple(findings), tuple(verifier.notes()))


@dataclass
class _Verifier:
    table: Table
    wanted_device: Any
    tries_both: bool
    """Whether a problem is looked up with and without rewrites."""
    goal: str | None
    """None for each that the table has."""
    observers: Sequence[Observer]
    rule: SlowdownRule
    exact: bool
    timeout_s: float
    _seen: set[object] = field(default_factory=set)
    """The places that have a finding. A place is one kernel at one size on one device, as `place_of` gives it."""
    _others: dict[object, tuple[Job, Changes, NamedSizes]] = field(default_factory=dict)
    """By place: the closest winner of these kernels, with the problem's sizes that it differs in."""

    @cached_property
    def device(self) -> DeviceInfo:
        with closing(host_of(self.wanted_device)) as host:
            return host.ready()

    def findings(self, job: Job) -> list[Finding]:
        try:
            problem = job.load()
            variants = [problem, *[replace(problem, rewrite=not problem.rewrites)] * self.tries_both]
            by_goal = self._lookups(variants)
        except (DeviceError, TableError):
            raise
        except TunekitError as error:
            return [Finding(job.name, State.error, str(error))]
        for lookup in (lookup for lookups in by_goal for lookup in lookups):
            self._note_others(job, lookup)
        # A problem need not be tuned for every goal at every size, but for one at least.
        due = [lookups for lookups in by_goal if any(lookup.was_tuned for lookup in lookups)] or by_goal[:1]
        return [finding for lookups in due for finding in self._for_one_goal(job, lookups)]

    def _lookups(self, variants: Sequence[Problem]) -> list[list[Lookup]]:
        first = [Lookup(self.table, variant, self.device, self.goal or "") for variant in variants]
        if self.goal is not None:
            return [first]
        goals = goals_won(self.table.entries(kernel=first[0].subject.kernel))
        others = [[Lookup(self.table, each, self.device, goal) for each in variants] for goal in goals if goal]
        return [first, *others] if "" in goals else [*others, first]

    def _for_one_goal(self, job: Job, lookups: Sequence[Lookup]) -> list[Finding]:
        goal = lookups[0].subject.objective
        name = job.name + f" for {named(goal)}" * bool(goal)
        if not (served := [lookup for lookup in lookups if lookup.matches]):
            return [min((lookup.miss(name) for lookup in lookups), key=lambda miss: gravity(miss.changes))]
        return [self._judged(name + " with rewrites" * bool(each.problem.rewrites), each) for each in served]

    def at_other_sizes(self, names: Collection[str], jobs_for: Callable[..., list[Job]]) -> Iterator[Finding]:
        """A file or a bundled kernel can be loaded at the sizes that the table names. Where not, a note says so."""
        for place, (job, changes, sizes) in list(self._others.items()):
            if job.source in names and sizes and place not in self._seen and changes.keys() <= _EDITED:
                found = self.findings(jobs_for(job.source, [{**job.sizes, **sizes}])[0])
                yield from found if place in self._seen else ()

    def notes(self) -> Iterator[str]:
        left = (changes.keys() for place, (_, changes, _) in self._others.items() if place not in self._seen)
        reasons = Counter(map(_why_unverified, left))
        return (f"Not verified: {count:,} winner(s) for {reason}." for reason, count in reasons.items())

    def _note_others(self, job: Job, lookup: Lookup) -> None:
        self._seen.add(place_of(lookup.subject))
        for entry, changes in lookup.compared:
            place, own = place_of(entry.subject), lookup.subject.sizes
            if place not in self._others or gravity(changes) < gravity(self._others[place][1]):
                sizes = {name: value for name, value in entry.subject.sizes.items() if value != own.get(name)}
                self._others[place] = job, changes, sizes

    def _judged(self, name: str, lookup: Lookup) -> Finding:
        entry, changes = lookup.matches[0]
        assert entry.winner
        stored = entry.winner
        found = partial(
            Finding, name, changes=changes, subject=lookup.subject, config=lookup.fitted_winner(stored).best.config
        )
        if refutation := refutation_of(self.table, entry.subject, stored):
            return found(State.wrong, f"the table has refuted it ({refutation.status}): {refutation.message}")
        if doubt := lookup.staleness(stored) or (self.exact and told(changes)):
            return found(State.stale, doubt)
        if not self.rule.update and (doubt := lookup.other_integers(stored)):
            return found(State.stale, f"{doubt}; tune it again, or accept it with --update")
        winner, passes = lookup.fitted_winner(stored), _STORED_PASSES if self.rule.update else LEAST_PASSES
        try:
            now = self._retimed(lookup, winner, passes)
        except (DeviceError, TableError):
            raise
        except TunekitError as error:
            return found(State.error, str(error))
        if fault := _fault(now, winner):
            return found(*fault)
        if self.rule.update and now.unobserved:
            return found(State.error, f"it cannot be updated, as {now.unobserved}")
        slowdown = slowdown_of(winner, now.best, now.baseline, self.rule.threshold)
        factor, why = self.rule.weighed(winner, slowdown, by_score=bool(now.best.scores))
        holds, stored_ms = factor <= self.rule.threshold, stored.best.time_ms if stored.best.samples_ms else None
        if self.rule.update and holds:
            self._store(lookup, winner, now)
        stored_speedup = slowdown.stored_speedup  # From the race's passes, and in times where `now` has no scores.
        if stored_ms and stored.baseline and bool(stored.best.scores) == bool(now.best.scores):
            stored_speedup = speedup_of(stored.best, stored.baseline).factor  # As `tune` and `table show` give it.
        notes = [f"{now.unobserved}, so its time was judged" * bool(now.unobserved)]
        notes += [f"it passes its check, although {told(changes)}" * bool(changes)]
        return found(
            State.ok if holds else State.worse if now.best.scores else State.slower,
            "; ".join(filter(None, [why, *notes])),
            time_ms=now.best.time_ms,
            baseline_ms=now.baseline.time_ms,
            speedup=slowdown.speedup,
            stored_ms=stored_ms,
            stored_speedup=stored_ms and stored_speedup,
            slowdown=factor,
            samples=len(now.best.samples_ms),
            values=now.best.values,
            stored_values=stored.best.values,
        )

    def _retimed(self, lookup: Lookup, winner: Winner, passes: int) -> Retimed:
        """A winner is slower only if it is so on each of several fresh copies of its buffers."""
        goal, has_slowed = Goal.parse(lookup.subject.objective), partial(self.rule.has_slowed, winner)
        for _ in range(_AGREEING_TIMINGS):
            measurer = LiveMeasurer(lookup.problem, host_of(self.wanted_device), self.timeout_s, varying=winner.varying)
            now = run_inline(retime(measurer, winner, has_slowed, passes, goal, self.observers))
            if _fault(now, winner):
                break
            slowdown = slowdown_of(winner, now.best, now.baseline, self.rule.threshold)
            if self.rule.weighed(winner, slowdown, by_score=bool(now.best.scores))[0] <= self.rule.threshold:
                break
        return now

    def _store(self, lookup: Lookup, winner: Winner, now: Retimed) -> None:
        step = max(len(now.best.samples_ms) // _STORED_PASSES, 1)
        best, baseline = (_thinned(trial, step) for trial in (now.best, now.baseline))
        baseline = replace(baseline, meets_limits=not winner.baseline or winner.baseline.meets_limits)
        renewed = replace(winner, best=best, baseline=baseline, recipe=now.recipe, proven=now.proven)
        checks = [trial for trial in (baseline, best) if not self.table.trial(lookup.subject, trial.config)]
        self.table.store(lookup.subject, checks, renewed)


def _why_unverified(changes: Set[Change]) -> str:
    if Change.device in changes:
        return "other devices"
    return "other sizes" if changes <= _RESIZED else "another source or options, at other sizes"


def _thinned(trial: Trial, step: int) -> Trial:
    observed = {name: samples[::step] for name, samples in trial.observed.items()}
    scores = trial.scores and trial.scores[::step]
    return replace(trial, samples_ms=trial.samples_ms[::step], observed=observed, scores=scores)


def _fault(now: Retimed, winner: Winner) -> tuple[State, str] | None:
    if not now.best.ok:
        return State.wrong, f"it fails its check ({now.best.status}): {now.best.message}"
    for baseline in (now.baseline, *[now.own_baseline] * (winner.failed_baseline is None)):
        if not baseline.ok:
            return State.error, f"the baseline ({baseline.config}) is {baseline.status}: {baseline.message}"
    if now.broken_limits:
        return State.worse, f"its error is now {now.best.max_error:.2g}, which breaks {now.broken_limits[0]}"
    if now.blind:
        return State.error, f"the baseline {now.blind}, which checks nothing; give data that shows a result"
    return None if now.best.samples_ms else (State.error, "the device's timer gave no valid reading")
