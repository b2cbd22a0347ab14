"""Whether a configuration is known to be right for one launch: by construction, or by a check that the table holds."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Failure
from tunekit.records import UNCHECKED, Config, Entry, Status, Trial, Winner
from tunekit.runtime.answers import Answer, SearchState
from tunekit.runtime.request import Request
from tunekit.tables.base import Table
from tunekit.tables.verdicts import is_conclusive_failure, is_refuted

if TYPE_CHECKING:
    from tunekit.tables.changes import Changes


class Standing(Enum):
    right = auto()
    unchecked = auto()
    failed = auto()


class Relative(NamedTuple):
    """A winner of the same kernel, as one launch sees it."""

    entry: Entry
    winner: Winner
    changes: "Changes"
    """From what it was tuned for, to this launch."""
    lacks_rewrites: bool
    """Whether the launch asks for rewrites, and its search had none."""


class Proposal(NamedTuple):
    """An answer that is legal for a launch, but not yet known to be right for it."""

    answer: Answer
    entry: Entry | None = None
    """The entry that it won, if it comes from a table."""
    relative: Relative | None = None
    """In place of that: the winner that it was on another driver or device, or with other comments."""


class StandIn(NamedTuple):
    config: Config
    misleads: bool
    """Whether the baseline failed by missing expected outputs."""


class Evidence:
    """What the table holds for this launch, under any scalars and checks."""

    def __init__(self, table: Table, request: Request, timeout_s: float) -> None:
        self._table, self._request, self._timeout_s = table, request, timeout_s
        launches = dict.fromkeys(each.launch for each in (*request.unrewritten, request.exact, request.subject))
        self.entries = [entry for launch in launches for entry in table.entries(launch=launch)]

    @property
    def winners(self) -> list[Winner]:
        """Of searches like the one that this launch would get."""
        own = (entry for entry in self.entries if entry.subject.code == self._request.subject.code)
        return [entry.winner for entry in own if entry.winner and not self.is_refuted(entry)]

    @property
    def has_winner(self) -> bool:
        """Whether such a search has ended, even if its winner has been refuted since."""
        own = (entry.winner for entry in self.entries if entry.subject.code == self._request.subject.code)
        return any(winner and winner.best.reference != UNCHECKED for winner in own)

    @property
    def search(self) -> SearchState:
        winners = self.winners
        if self.baseline_failure() or any(not w.cut_short and w.best.reference != UNCHECKED for w in winners):
            return SearchState.over
        return SearchState.blind if winners and all(w.best.reference == UNCHECKED for w in winners) else SearchState.due

    def standing(self, proposal: Proposal) -> Standing:
        request, config = self._request, proposal.answer.config
        problem, reference, trials = request.problem, request.reference_digest, list(self._trials(config))
        if any(not trial.ok and self._applies(entry, trial) for entry, trial in trials):
            return Standing.failed
        if config.params != request.baseline.params and request.has_state:
            return Standing.failed  # The program's variables live in the baseline's build.
        passed = [
            t
            for t in (*self._wins(config), *(trial for _, trial in trials))
            if t.ok and t.stamp == problem.stamp(config)
        ]
        if config.rewrites:
            return self._of_rewritten(config, passed)
        if any(trial.reference == reference for trial in passed):
            return Standing.right
        if problem.expected and not problem.right_at_every_size:
            return Standing.unchecked
        computes_alike = request.baseline_misleads and config.params == request.baseline.params
        if request.stand_in not in (None, config) and (config == request.baseline or computes_alike):
            return Standing.unchecked  # The baseline has failed under other conditions, so it vouches for nothing.
        if config == request.baseline:
            return Standing.right
        if any(not trial.ok for _, trial in trials):  # It has failed under other conditions, whatever was declared.
            return Standing.unchecked
        # A declaration does not cover what another compiler makes of it, so a relative's winner must have run here.
        if problem.right_at_every_size and (passed or not proposal.relative):
            return Standing.right
        if not self.is_proven(proposal):
            return Standing.unchecked
        # It computes the same. But if it could crash, or pads the range on the user's word, it must have run before.
        ran = bool(proposal.entry and proposal.entry.subject.launch)
        safe = passed or (not request.pads(config) and (ran or request.is_safe_untried(config)))
        return Standing.right if safe else Standing.unchecked

    def is_proven(self, proposal: Proposal) -> bool:
        """Whether it is the baseline, or another local size for a kernel that cannot see it."""
        request, config = self._request, proposal.answer.config
        if config.params != request.baseline.params:
            return False
        if config != request.baseline and self._may_change_bits(proposal):
            return False
        winner = proposal.entry and proposal.entry.winner
        beaten = winner and winner.baseline and winner.baseline.config
        # One that is its own baseline says nothing of the kernel.
        known = winner and winner.proven and beaten != config and winner.best.stamp == request.problem.stamp(config)
        # The proof is about one step, and another launch of the same code may search another's local size.
        same_launch = proposal.entry and proposal.entry.subject.launch == request.subject.launch
        same_step = len(request.problem.stages) == 1 or (same_launch and not request.problem.first_local_size)
        return config == request.baseline or bool(known and same_step) or request.group_use is None

    def _may_change_bits(self, proposal: Proposal) -> bool:
        """On a CPU, even a local size may change how sums round."""
        request, entry = self._request, proposal.entry
        if quirks.local_size_keeps_bits(request.subject.device.kind) or not request.problem.keeps_bits:
            return False
        config, shapes = proposal.answer.config, {subject.launch for subject in (request.subject, *request.unrewritten)}
        trials = self._wins_and_trials(config)
        if any(trial.ok and trial.bit_exact for trial in trials):
            return False
        if entry and entry.winner and entry.subject.launch in shapes:
            if entry.winner.best.max_error > 0:  # It won within a tolerance.
                return True
            if entry.winner.proven:
                return False
        return bool(request.problem.rewrites) or request.has_loops

    def rests_on_guards(self, config: Config) -> bool:
        """Whether it differs from what is right at any scalars only by rewrites, which their guards keep right."""
        request = self._request
        if request.problem.right_at_every_size:
            return True
        same_groups = config.local_size == request.baseline.local_size and bool(config.local_size)
        return config.own_params == request.baseline.params and (same_groups or request.group_use is None)

    def is_exact(self, config: Config) -> bool:
        """Whether the source that these rewrites give here has matched its original bit for bit, on any scalars."""
        source = self._request.plan(config).build.id
        trials = self._wins_and_trials(config)
        return any(t.ok and t.bit_exact and t.source_digest == source and t.reference != UNCHECKED for t in trials)

    def _of_rewritten(self, config: Config, passed: list[Trial]) -> Standing:
        """The source is written for this launch's constants and overlaps, so it is that text which must have passed."""
        request = self._request
        try:
            source = request.plan(config).build.id
        except Failure:
            return Standing.failed
        checked = any(trial.source_digest == source and trial.reference == request.reference_digest for trial in passed)
        guarded = not request.problem.expected and self.rests_on_guards(config) and self.is_exact(config)
        return Standing.right if checked or guarded else Standing.unchecked

    def is_refuted(self, entry: Entry) -> bool:
        assert entry.winner
        return is_refuted(entry.winner, self._table.trial(entry.subject, entry.winner.best.config))

    def baseline_failure(self) -> Trial | None:
        trials = self._trials(self._request.baseline)
        return next((trial for entry, trial in trials if not trial.ok and self._applies(entry, trial)), None)

    def has_reference(self, reference: str) -> bool:
        """Whether some verdict was reached against this."""
        won = any(entry.winner and entry.winner.best.reference == reference for entry in self.entries)
        return won or any(trial.reference == reference for _, trial in self._trials(self._request.baseline))

    def stand_in(self) -> StandIn | None:
        """What worked where the baseline failed: first on this reference, then in the latest search or check."""
        request, verdicts = self._request, list(self._trials(self._request.baseline))
        if any(trial.ok and trial.reference == request.reference_digest for _, trial in verdicts):
            return None
        found = [*self._stood_in_searches(), *self._stood_in_trials(verdicts[::-1])]
        for trial, failure in sorted(found, key=lambda pair: pair[0].reference != request.reference_digest):
            if self._may_serve(trial):
                return StandIn(trial.config, bool(failure.max_error))
        earlier = request.earlier_stand_in
        return StandIn(earlier, misleads=False) if earlier else None

    def working(self) -> list[Config]:
        """What has passed on this launch, under any scalars and checks: first on this reference, then the quickest."""
        trials = sorted(self._working_trials(), key=lambda trial: trial.reference != self._request.reference_digest)
        return list(dict.fromkeys(trial.config for trial in trials if self._request.legal(trial.config)))

    def _stood_in_searches(self) -> Iterator[tuple[Trial, Trial]]:
        for winner in (entry.winner for entry in reversed(self.entries) if entry.winner):
            failed, other = winner.failed_baseline, winner.baseline
            if other and failed and failed.config == self._request.baseline and failed.status is not Status.timeout:
                yield other, failed

    def _stood_in_trials(self, verdicts: list[tuple[Entry, Trial]]) -> Iterator[tuple[Trial, Trial]]:
        """A check, or a search that did not finish, leaves no winner to tell of them."""
        reference = self._request.reference_digest
        for entry, failure in verdicts:
            if not is_conclusive_failure(failure):
                continue
            trials = self._table.trials(entry.subject)
            # Otherwise it may only have differed from another baseline.
            by_itself = trials[0].config == failure.config and not failure.max_error
            if by_itself or failure.status is Status.crashed or failure.reference == reference:
                # The first that worked served as the reference. Like those that name one, it has had every check.
                first = [trial for trial in trials if trial.ok][:1]
                passed = [trial for trial in self._working_trials() if trial.reference == reference]
                yield from ((trial, failure) for trial in (*passed, *first) if not trial.config.rewrites)

    def _working_trials(self) -> list[Trial]:
        trials = (trial for entry in self.entries for trial in self._table.trials(entry.subject) if trial.ok)
        return sorted(trials, key=lambda trial: trial.time_ms)

    def _may_serve(self, trial: Trial) -> bool:
        request, config = self._request, trial.config
        if not request.legal(config) or trial.stamp != request.problem.stamp(config):
            return False
        return not any(not other.ok and self._applies(entry, other) for entry, other in self._trials(config))

    def _wins_and_trials(self, config: Config) -> list[Trial]:
        return [*self._wins(config), *(trial for _, trial in self._trials(config))]

    def _wins(self, config: Config) -> list[Trial]:
        return [entry.winner.best for entry in self.entries if entry.winner and entry.winner.best.config == config]

    def _trials(self, config: Config) -> Iterator[tuple[Entry, Trial]]:
        return ((entry, trial) for entry in self.entries if (trial := self._table.trial(entry.subject, config)))

    def _applies(self, entry: Entry, failure: Trial) -> bool:
        """Whether a failure stands for this launch. One that names no reference does under the same key."""
        request = self._request
        if failure.stamp != request.reference.stamp(failure, self._timeout_s):
            return False
        if failure.status is Status.build_failed or failure.reference == request.reference_digest:
            return True
        if failure.config.rewrites and failure.source_digest:  # One source is wrong at any scalars, if at some.
            with suppress(Failure):
                return failure.source_digest == request.plan(failure.config).build.id
        return entry.subject.id == request.subject.id and not (failure.reference and failure.status is Status.wrong)
