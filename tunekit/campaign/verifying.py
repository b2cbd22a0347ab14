"""`verify`: whether a table still holds a right and fast winner for each of some problems."""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

from tunekit.api import host_of
from tunekit.campaign.jobs import Job, NamedSizes, ProblemSource, jobs_of
from tunekit.campaign.verification import Finding, State, Verification
from tunekit.errors import DeviceError, InputError, TableError, TunekitError
from tunekit.measure.blocking import run_inline
from tunekit.measure.live import LiveMeasurer
from tunekit.problem.arguments import Tolerance
from tunekit.problem.makeup import makeup_of
from tunekit.problem.problem import Problem
from tunekit.records import UNCHECKED, DeviceInfo, Entry, Winner
from tunekit.rules.fitting import Fitter
from tunekit.search.options import TIMEOUT_S, check_seconds
from tunekit.search.retiming import LEAST_PASSES, Retimed, retime
from tunekit.search.slowdown import AMPLE_PASSES, Slowdown, slowdown_of, stored_speedup
from tunekit.tables import TableSpec, borrowed, default_table_path
from tunekit.tables.base import Table
from tunekit.tables.changes import (
    SURVIVED,
    Change,
    Changes,
    Version,
    changes_between,
    closest,
    goal_of,
    gravity,
    place_of,
    told,
)
from tunekit.tables.verdicts import refutation_of

THRESHOLD = 1.22
"""As many times more than no slowdown as it is less than one of 1.5, so that noise is as unlikely to hide either."""
_STORED_PASSES = 2 * AMPLE_PASSES
_RESIZED = SURVIVED | {Change.size}


def verify(
    problems: ProblemSource | Iterable[ProblemSource],
    table: TableSpec = None,
    *,
    sizes: Sequence[NamedSizes | str] = (),
    device: Any = None,
    rewrite: bool | Collection[str] | None = None,
    any_local_size: bool = False,
    tolerance: Tolerance | None = None,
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
        threshold: The factor by which a winner's speed-up over its baseline may have fallen.
        absolute: Hold its time itself to the threshold as well, for a machine whose speed is steady.
        exact: Count a winner as stale after a driver update or an edit to comments, which it otherwise survives.
        update: Take today's times as those to hold later ones to. Each winner that is right, and no slower than its
            baseline, is stored again with them, under today's driver and source.
    """
    if not (isinstance(threshold, Real) and 1 < threshold < math.inf):
        raise InputError(f"the threshold is a factor above 1, such as {THRESHOLD}, not {threshold!r}")
    check_seconds("the timeout", timeout_s)
    sources = list(problems) if isinstance(problems, Iterable) and not isinstance(problems, str) else [problems]
    names = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    jobs_for = partial(jobs_of, rewrite=rewrite, any_local_size=any_local_size, tolerance=tolerance)
    jobs, table = jobs_for(sources, sizes), default_table_path() if table is None else table
    with borrowed(table if update else [None, table]) as opened:
        verifier = _Verifier(opened, device, rewrite is None, threshold, absolute, exact, update, timeout_s)
        findings = [finding for job in jobs for finding in verifier.findings(job)]
        findings += [] if sizes else verifier.at_other_sizes(names, jobs_for)
        return Verification(verifier.device.identity, threshold, tuple(findings), tuple(verifier.notes()))


@dataclass
class _Verifier:
    table: Table
    wanted_device: Any
    tries_both: bool
    """Whether a problem is looked up with and without rewrites."""
    threshold: float
    absolute: bool
    exact: bool
    update: bool
    timeout_s: float
    _seen: set[object] = field(default_factory=set)
    """The places that have a finding."""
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
            lookups = [_Lookup(self.table, variant, self.device) for variant in variants]
        except (DeviceError, TableError):
            raise
        except TunekitError as error:
            return [Finding(job.name, State.error, str(error))]
        for lookup in lookups:
            self._note_others(job, lookup)
        if not (served := [lookup for lookup in lookups if lookup.matches]):
            return [min((lookup.miss(job.name) for lookup in lookups), key=lambda miss: gravity(miss.changes))]
        return [self._judged(job.name + " with rewrites" * bool(each.problem.rewrites), each) for each in served]

    def at_other_sizes(self, names: Collection[str], jobs_for: Callable[..., list[Job]]) -> Iterator[Finding]:
        """A file or a bundled kernel can be loaded at the sizes that the table names. Where not, a note says so."""
        for place, (job, changes, sizes) in list(self._others.items()):
            if job.source in names and sizes and place not in self._seen and changes.keys() <= _RESIZED:
                found = self.findings(jobs_for(job.source, [{**job.sizes, **sizes}])[0])
                yield from found if place in self._seen else ()

    def notes(self) -> Iterator[str]:
        left = (changes.keys() for place, (_, changes, _) in self._others.items() if place not in self._seen)
        reasons = Counter(
            "other devices"
            if Change.device in each
            else "other sizes"
            if each <= _RESIZED
            else "another source or options, at other sizes"
            for each in left
        )
        return (f"Not verified: {count:,} winner(s) for {reason}." for reason, count in reasons.items())

    def _note_others(self, job: Job, lookup: "_Lookup") -> None:
        self._seen.add(place_of(lookup.subject))
        for entry, changes in lookup.compared:
            place, own = place_of(entry.subject), lookup.subject.sizes
            if place not in self._others or gravity(changes) < gravity(self._others[place][1]):
                sizes = {name: value for name, value in entry.subject.sizes.items() if value != own.get(name)}
                self._others[place] = job, changes, sizes

    def _judged(self, name: str, lookup: "_Lookup") -> Finding:
        entry, changes = lookup.matches[0]
        assert entry.winner
        stored, problem = entry.winner, lookup.problem
        found = partial(
            Finding, name, changes=changes, subject=lookup.subject, config=lookup.fitted_winner(stored).best.config
        )
        if refutation := refutation_of(self.table, entry.subject, stored):
            return found(State.wrong, f"the table has refuted it ({refutation.status}): {refutation.message}")
        if doubt := lookup.staleness(stored) or (self.exact and told(changes)):
            return found(State.stale, doubt)
        winner, passes = lookup.fitted_winner(stored), _STORED_PASSES if self.update else LEAST_PASSES
        least_speedup = (1 if self.update else stored_speedup(stored)) / self.threshold
        measurer = LiveMeasurer(problem, host_of(self.wanted_device), self.timeout_s, varying=stored.varying)
        try:
            now = run_inline(retime(measurer, winner, least_speedup, passes))
        except (DeviceError, TableError):
            raise
        except TunekitError as error:
            return found(State.error, str(error))
        if fault := _fault(now, winner):
            return found(*fault)
        slowdown = slowdown_of(stored, now.best, now.baseline)
        stored_ms = stored.best.time_ms if stored.best.samples_ms else None
        factor, why = self._weighed(slowdown, now.best.time_ms / stored_ms if stored_ms else 1.0)
        if self.update and factor <= self.threshold:
            self._store(lookup, winner, now)
        return found(
            State.slower if factor > self.threshold else State.ok,
            "; ".join(filter(None, [why, f"it passes its check, although {told(changes)}" * bool(changes)])),
            time_ms=now.best.time_ms,
            baseline_ms=now.baseline.time_ms,
            speedup=slowdown.speedup,
            stored_ms=stored_ms,
            stored_speedup=stored_ms and slowdown.stored_speedup,
            slowdown=factor,
            samples=len(now.best.samples_ms),
        )

    def _weighed(self, slowdown: Slowdown, longer: float) -> tuple[float, str]:
        """What to hold against the threshold, and what there is to say. Its time is `longer` times the stored one."""
        if self.update:
            loss = 1 / slowdown.speedup
            return loss, f"it takes {loss:.2f} times as long as its baseline" if loss > self.threshold else "updated"
        fallen = f"its speed-up has fallen from {slowdown.stored_speedup:.2f}× to {slowdown.speedup:.2f}×"
        limit, slowed = f"the threshold is {self.threshold:g} times", f"it takes {longer:.2f} times as long as it did"
        if slowdown.factor > self.threshold:
            return slowdown.factor, f"{fallen}, and {limit}"
        if self.absolute and longer > self.threshold:
            return longer, f"{slowed}, and {limit}"
        if max(slowdown.typical, slowdown.by_fastest or 0) > self.threshold:
            return (
                slowdown.factor,
                "its stored times are too few and noisy to rule a slowdown out; --update stores more",
            )
        return slowdown.factor, f"{slowed}, but its baseline has slowed too" * (longer > self.threshold)

    def _store(self, lookup: "_Lookup", winner: Winner, now: Retimed) -> None:
        step = max(len(now.best.samples_ms) // _STORED_PASSES, 1)
        best, baseline = (replace(t, samples_ms=t.samples_ms[::step]) for t in (now.best, now.baseline))
        renewed = replace(winner, best=best, baseline=baseline, recipe=now.recipe, proven=now.proven)
        checks = [trial for trial in (baseline, best) if not self.table.trial(lookup.subject, trial.config)]
        self.table.store(lookup.subject, checks, renewed)


def _fault(now: Retimed, winner: Winner) -> tuple[State, str] | None:
    if not now.best.ok:
        return State.wrong, f"it fails its check ({now.best.status}): {now.best.message}"
    for baseline in (now.baseline, *[now.own_baseline] * (winner.failed_baseline is None)):
        if not baseline.ok:
            return State.error, f"the baseline ({baseline.config}) is {baseline.status}: {baseline.message}"
    if now.blind:
        return State.error, f"the baseline {now.blind}, which checks nothing; give data that shows a result"
    return None if now.best.samples_ms else (State.error, "the device's timer gave no valid reading")


class _Lookup(Fitter):
    """What a table holds for one problem on one device."""

    def __init__(self, table: Table, problem: Problem, device: DeviceInfo) -> None:
        super().__init__(problem, device)
        subject = self.subject
        self.version = Version(subject, makeup_of(problem, self.baseline.params))
        self._entries = [e for e in table.entries(kernel=subject.kernel) if goal_of(e.subject) == goal_of(subject)]
        self.compared = [(e, changes_between(Version.of(e), self.version)) for e in self._entries if e.winner]

        def rank(pair: tuple[Entry, Changes]) -> tuple[bool, int, bool]:
            return pair[0].subject.sizes != subject.sizes, gravity(pair[1]), pair[0].subject.id != subject.id

        self.matches = sorted((pair for pair in reversed(self.compared) if pair[1].keys() <= SURVIVED), key=rank)
        """The winners that a tuner would consider, the closest first. Arm's rows know only their label."""
        self.matches += [(e, {}) for e in table.entries(label=subject.label) if e.winner and not e.subject.launch]

    def miss(self, name: str) -> Finding:
        found, nearest = partial(Finding, name, subject=self.subject), closest(self._entries, self.version)
        changes = nearest[1] if nearest else {}
        if any(entry.subject.id == self.subject.id and not entry.winner for entry in self._entries):
            return found(State.missing, "its search has not finished")
        if not changes:
            return found(State.missing, f"the table has no winner for the kernel {self.subject.kernel}")
        state = State.missing if changes.keys() & {Change.size, Change.device} else State.stale
        return found(state, f"since the closest winner was tuned, {told(changes)}", changes)

    def staleness(self, winner: Winner) -> str:
        """Why a winner with the right keys is none for this problem, if so."""
        if winner.best.reference == UNCHECKED:
            return "it was tuned on data that could check nothing"
        if (config := self.legal(winner.best.config)) is None:
            return "it is no longer among the problem's legal configurations"
        if winner.best.stamp != self.problem.stamp(config):
            return "a function of the problem gives another source or range for it"
        if winner.baseline and not self.legal(winner.baseline.config):
            return f"the baseline that it was timed beside ({winner.baseline.config}) is no longer legal"
        return ""

    def fitted_winner(self, winner: Winner) -> Winner:
        """Arm's rows have three extents, whatever the launch has."""
        return replace(winner, best=replace(winner.best, config=self.legal(winner.best.config) or winner.best.config))
