"""Decides each new launch: finds a winner that is right for it, tunes it, or falls back on a guess or the baseline."""

import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import pyopencl as cl
from cachetools import FIFOCache

from tunekit.errors import InputError, TunekitWarning, TuningError
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Failure
from tunekit.problem.expected import follow_from_arguments
from tunekit.records import UNCHECKED
from tunekit.rules.rules import Rule
from tunekit.runtime.advisor import Advisor
from tunekit.runtime.answers import REMEMBERED, Answer, Decision, Inconclusive, Miss, Origin, PutOff, SearchState
from tunekit.runtime.evidence import Evidence, Proposal, Relative, Standing
from tunekit.runtime.forgiving import ForgivingTable
from tunekit.runtime.permits import HOT_LAUNCHES, Permits, retry_after
from tunekit.runtime.request import Request
from tunekit.runtime.variations import Variations
from tunekit.runtime.warm_up import WarmUp
from tunekit.search.options import Options
from tunekit.search.strategy import Strategy
from tunekit.tables.base import Table
from tunekit.tables.goals import GoalView, named

if TYPE_CHECKING:
    from tunekit.runtime.relatives import Relatives
    from tunekit.runtime.trials import Trials

_CHECKED_AT_ONCE = 3
"""The most proposals that one launch waits for. If so many are wrong, the rest are unlikely to repay."""
_QUICK_RACE = 12
"""The launches that the race of a quick strategy may take on a GPU."""


@dataclass(frozen=True)
class TunerSettings:
    """As `Tuner` takes them. Without a strategy, nothing is tuned."""

    strategy: Strategy | None
    max_shapes: int
    options: Options
    """Of each search."""
    goal: str
    """What those seek, as in `Subject.objective`."""
    timeout_s: float
    in_process: bool


class Doubt(NamedTuple):
    reason: str
    passed_on_this_data: bool = False
    """It gives this call's right output, but that says nothing of other calls with the same scalars."""


class Chooser:
    def __init__(self, table: Table, rules: Sequence[Rule], settings: TunerSettings) -> None:
        forgiving = ForgivingTable(table)
        self.table, self.unstored, self.settings = GoalView(forgiving, settings.goal), forgiving.unstored, settings
        self.advisor, self.permits = Advisor(self.table, rules), Permits(settings.max_shapes)
        self.variations = Variations()
        self.spent_s = 0.0
        """On trials, in this process."""
        self.allowance_s: Callable[[], float] | None = None
        """If set, trials are made only to check stored winners, and only while this gives some time."""
        self._warm_up, self._lock = WarmUp(), threading.RLock()
        """Held while choosing, so that threads tune a launch once and their timings do not overlap."""
        self._answers, self._tuned = FIFOCache[object, Answer](REMEMBERED), FIFOCache[object, Answer](REMEMBERED)

    @property
    def answers(self) -> list[Answer]:
        """The latest for each launch. One that was tuned here stays, as it tells what that cost."""
        with self._lock:
            latest = {**self._answers, **{k: a for k, a in self._tuned.items() if k not in self._answers}}
            return [self._tuned.get(k, a) if a.origin is Origin.stored else a for k, a in latest.items()]

    @cached_property
    def trials(self) -> "Trials":
        self._warm_up.wait()
        from tunekit.runtime.trials import Trials

        return Trials(self.table, self.settings.timeout_s, self.settings.in_process)

    def warm_up(self, device: cl.Device) -> None:
        """Start on what the first search will need."""
        if self.settings.strategy and not self.settings.in_process:
            self._warm_up.start(device)

    def choose(self, request: Request, attempt: int = 0) -> Decision:
        """`attempt` counts the earlier decisions that were put off."""
        with self._lock:
            choosing = _Choosing(self, request, attempt)
            decision = choosing.explained(choosing.decide())
            request.meets_expected = bool(request.problem.expected) and choosing.is_right(decision.answer)
            if self.allowance_s:
                decision = decision._replace(search=choosing.search)
            self.note(request.key, decision.answer)
            return decision

    def doubt(self, request: Request, decision: Decision) -> Doubt | None:
        """Why this decision is not known to be right for the request, after a check if it needs one; None if it is."""
        with self._lock:
            return _Choosing(self, request, 1).doubt(decision)

    def fall_back(self, request: Request, why: str) -> Decision:
        with self._lock:
            decision = _Choosing(self, request, 0).baseline(PutOff(why))
            self.note(request.key, decision.answer)
            return decision

    def note(self, key: object, answer: Answer) -> None:
        with self._lock:
            self._answers[key] = answer
            if answer.origin is Origin.tuned:
                self._tuned[key] = answer

    def close(self) -> None:
        self.settings = replace(self.settings, strategy=None)


class _Choosing:
    """One decision. The baseline runs unless something else is known to be right."""

    def __init__(self, chooser: Chooser, request: Request, attempt: int) -> None:
        self._chooser, self._request, self._attempt = chooser, request, attempt
        self._guarded = self._checked = False
        """Whether some answer holds only while its rewrites' guards do, and whether one rests on a check."""
        self._spent_s = 0.0
        self._blocked: PutOff | None = None
        """Why no trial can run now."""
        self._survivor: Relative | None = None
        """Set if the answer is a winner from before a driver update or an edit to comments."""
        self._miss: Miss | None = None
        self._read_evidence(is_first=True)
        if request.problem.rewrites:
            is_known = any(entry.winner for entry in self._evidence.entries)
            winners = self._evidence.winners if is_known else self._relatives.surviving_winners()
            request.varying = chooser.variations.of(request, winners)

    @cached_property
    def _relatives(self) -> "Relatives":
        return self._chooser.advisor.relatives(self._request)

    @property
    def search(self) -> SearchState:
        survivor = self._survivor
        is_settled = survivor and not (survivor.winner.cut_short or survivor.lacks_rewrites)
        return SearchState.over if is_settled else self._evidence.search

    def explained(self, decision: Decision) -> Decision:
        """With what has changed since the closest winner was found, unless this launch has one of its own."""
        if self._survivor:
            return decision._replace(answer=replace(decision.answer, changes=tuple(map(str, self._survivor.changes))))
        return decision._replace(answer=self._miss.explain(decision.answer)) if self._miss else decision

    def decide(self) -> Decision:
        """In order: a stored winner, a search, a guess, and the baseline."""
        request, chooser = self._request, self._chooser
        if request.obstacle:
            return self.baseline(PutOff(request.obstacle, retry_after(self._attempt)).about("not tuned"))
        stored, unrewritten = self._stored()
        if chooser.allowance_s and chooser.allowance_s() <= 0:
            self._blocked = PutOff("the time for tuning is spent")
        if decision := self._first_right(proposal for proposal in stored if proposal not in unrewritten):
            return decision
        self._miss = self._why_missed(bool(stored))  # Now, before a search adds a winner of its own.
        if self._blocked and stored:
            return self.baseline(self._blocked.about("the stored winner is not checked"))
        guesses = (
            chooser.advisor.guesses(request, self._evidence, self._relatives) if request.takes_guesses else iter(())
        )
        if chooser.allowance_s:  # A run tunes later, on a capture. Until then only guesses that need no check serve.
            self._blocked = PutOff("it is not tuned yet")
            is_exact = quirks.local_size_keeps_bits(request.subject.device.kind)
            if not (found := [guess for guess in guesses if not guess.answer.config.rewrites] if is_exact else []):
                return self.baseline(self._blocked)  # Its source need not be read, then.
            guesses = iter(found)
        if refusal := request.refusal:
            return self._first_right(unrewritten) or self.baseline(PutOff(refusal))
        return self._tuned_or(chain(unrewritten, guesses))

    def _stored(self) -> tuple[list[Proposal], list[Proposal]]:
        """The table's winners for this launch. Then those of them that must not keep a search with rewrites from
        running, as they were found without.
        """
        request, chooser = self._request, self._chooser
        stored = list(chooser.advisor.stored(request, self._evidence))
        codes = {subject.code for subject in request.unrewritten} if chooser.settings.strategy else ()
        unrewritten = [proposal for proposal in stored if proposal.entry and proposal.entry.subject.code in codes]
        if len(unrewritten) == len(stored) and not self._evidence.has_winner:
            survivors = list(self._relatives.survivors())
            unrewritten += [each for each in survivors if codes and each.relative and each.relative.lacks_rewrites]
            stored += survivors
        return stored, unrewritten

    def _why_missed(self, has_stored: bool) -> Miss | None:
        """A winner of this launch for another goal says more than the kernel's closest winner does."""
        table, goal = self._chooser.table, self._chooser.settings.goal
        if not (has_stored or self._evidence.has_winner):
            launches = {entry.subject.launch for entry in self._evidence.entries if entry.subject.objective != goal}
            if others := sorted({each for launch in launches for each in table.hidden_goals(launch=launch)}):
                return Miss(("objective",), f"it has this launch for {named(*others)}, not {named(goal)}")
        closest = self._relatives.closest
        return closest and Miss(tuple(map(str, closest.changes)), self._relatives.unserved(closest))

    def _tuned_or(self, guesses: Iterator[Proposal]) -> Decision:
        """The winner of a search, if one may run now. Otherwise the first guess that is right, or the baseline."""
        request = self._request
        try:
            return self._tuned()
        except PutOff as error:
            untuned = error.about("not tuned")
            self._blocked = self._blocked if error.may_check else error
        last = Proposal(request.answer(request.stand_in or request.baseline, Origin.driver, ""))
        if untuned.retry == HOT_LAUNCHES:  # Each new shape would cost a build.
            guesses = (guess for guess in guesses if not guess.answer.config.rewrites)
        decision = self._first_right(chain(guesses, [last]))
        if decision is None and request.problem.expected and self._evidence.baseline_failure():
            why = f"it passed where the baseline, {request.baseline}, fails"
            working = (request.answer(config, Origin.stored, why) for config in self._evidence.working())
            decision = self._first_right(map(Proposal, working))
        if self._chooser.allowance_s and self._blocked:
            untuned = self._blocked
        elif self._blocked and not untuned.retry and untuned.may_check:
            untuned = self._blocked.about(f"{untuned.reason}; another answer is not checked")
        if decision is None or decision.answer.origin is Origin.driver:
            return self.baseline(untuned)
        why = f"{decision.answer.why}; {untuned.reason}"
        return decision._replace(answer=replace(decision.answer, why=why, retry=decision.answer.retry or untuned.retry))

    def is_right(self, answer: Answer) -> bool:
        return self._evidence.standing(Proposal(answer)) is Standing.right

    def doubt(self, decision: Decision) -> Doubt | None:
        request, config = self._request, decision.answer.config
        if request.obstacle:
            return Doubt(request.obstacle)
        request.takes_blind_checks = True
        if right := self._first_right([Proposal(decision.answer)]):
            return None if right.runner is decision.runner else Doubt("its rewritten source holds only for the others")
        if self._blocked:
            return Doubt(self._blocked.reason)
        if self._evidence.standing(Proposal(decision.answer)) is Standing.unchecked and not config.rewrites:
            trial = self._chooser.table.trial(request.subject, config)
            if trial and trial.ok and trial.reference == UNCHECKED:
                return Doubt("its output shows nothing", passed_on_this_data=True)
        return Doubt("it fails its check")

    def baseline(self, put_off: PutOff) -> Decision:
        request, why = self._request, put_off.reason
        if request.stand_in:
            why += f"; it stands in for the baseline, {request.baseline}, which fails"
        elif request.problem.expected and (failure := self._evidence.baseline_failure()):
            message = (
                f"{request.subject.kernel} runs its baseline, although that is {failure.status}: {failure.message}"
            )
            warnings.warn(message, TunekitWarning, stacklevel=2)
        answer = request.answer(request.stand_in or request.baseline, Origin.driver, why, retry=put_off.retry)
        try:
            return self._decision(answer)._replace(is_baseline=True, crowded=put_off.crowded)
        except Failure as failure:
            raise TuningError(f"{answer.kernel} cannot run ({failure.status}):\n{failure.message}") from None

    def _read_evidence(self, is_first: bool = False) -> None:
        request = self._request
        self._evidence = Evidence(self._chooser.table, request, self._chooser.settings.timeout_s)
        if is_first:
            request.settle_reference(self._evidence.has_reference)
        request.stand_in, request.baseline_misleads = self._evidence.stand_in() or (None, False)

    def _first_right(self, proposals: Iterable[Proposal]) -> Decision | None:
        """The first that is right for this launch. Unchecked ones get their check now, if trials may run."""
        unchecked, right = list[Proposal](), None
        for proposal in proposals:
            standing = self._evidence.standing(proposal)
            if standing is Standing.right and (right := self._served(proposal)):
                break
            self._note_what_to_watch(proposal, passed_over=True)
            is_new = all(proposal.answer.config != each.answer.config for each in unchecked)
            if standing is Standing.unchecked and is_new and len(unchecked) < _CHECKED_AT_ONCE:
                unchecked.append(proposal)
        if not unchecked:
            return right
        if not self._blocked:
            try:
                self._chooser.permits.to_check(self._request, self._attempt)
                with self._trying():
                    self._chooser.trials.check(self._request, [proposal.answer.config for proposal in unchecked])
            except PutOff as put_off:
                self._blocked = put_off
        for proposal in unchecked:
            if self._evidence.standing(proposal) is Standing.right and (checked := self._served(proposal)):
                return checked
        if right and self._blocked:  # A better one may pass later.
            return right._replace(answer=replace(right.answer, retry=self._blocked.retry))
        return right

    def _tuned(self) -> Decision:
        request, chooser = self._request, self._chooser
        if (strategy := chooser.settings.strategy) is None:
            raise PutOff("it is not in the table, and tuning is off", may_check=True)
        chooser.permits.to_tune(request, self._attempt)
        options = chooser.settings.options.copy()
        if strategy.quick and request.subject.device.kind != "cpu":
            options["race_launches"] = _QUICK_RACE
        with self._trying():
            result = chooser.trials.tune(request, strategy, options)
        chooser.advisor.forget(request.subject)
        notes = [f"the best of {len(result.trials)} configurations", *result.notes]
        if obstacle := chooser.unstored.pop(result.subject.id, None):
            warnings.warn(f"{request.subject.kernel} is tuned but not stored: {obstacle}", TunekitWarning, stacklevel=2)
            notes.append(f"not stored: {obstacle}")
        times = {"before_ms": result.baseline.time_ms, "after_ms": result.best.time_ms}
        answer = request.answer(result.best.config, Origin.tuned, "; ".join(notes), **times)
        entry = next((entry for entry in self._evidence.entries if entry.subject.id == result.subject.id), None)
        if (decision := self._served(Proposal(answer, entry))) is None:
            raise PutOff(f"the winner ({answer.config}) cannot be loaded")
        return decision

    @contextmanager
    def _trying(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        except Inconclusive as error:
            raise PutOff(str(error), retry_after(self._attempt)) from None
        except (InputError, Warning):
            raise
        except Exception as error:  # Whatever stops a trial, the program has its own launch to go on with.
            warnings.warn(f"{self._request.subject.kernel} runs untuned: {error}", TunekitWarning, stacklevel=2)
            raise PutOff(str(error)) from None
        finally:
            self._spent_s += (spent_s := time.perf_counter() - began)
            self._chooser.spent_s += spent_s
            self._read_evidence()

    def _note_what_to_watch(self, proposal: Proposal, passed_over: bool) -> None:
        """Later calls with other scalars or overlaps may give this proposal another standing."""
        config, evidence, problem = proposal.answer.config, self._evidence, self._request.problem
        if follow_from_arguments(problem.outputs) and not problem.right_at_every_size:
            self._checked = True  # At other scalars they may find even the baseline wrong.
        elif not config.rewrites:
            self._checked |= not (problem.right_at_every_size or evidence.is_proven(proposal))
        elif evidence.rests_on_guards(config) and (passed_over or evidence.is_exact(config)):
            self._guarded = True
        else:
            self._checked = True

    def _served(self, proposal: Proposal) -> Decision | None:
        """None if it cannot be launched here after all."""
        self._note_what_to_watch(proposal, passed_over=False)
        self._remember_proof(proposal)
        try:
            decision = self._decision(proposal.answer)
        except Failure:
            return None
        self._survivor = proposal.relative if proposal.answer.origin is Origin.stored else None
        return decision

    def _remember_proof(self, proposal: Proposal) -> None:
        """So that the next process finds an older winner without parsing its source."""
        answer, entry, request = proposal.answer, proposal.entry, self._request
        if (
            answer.origin is Origin.stored
            and entry
            and entry.winner
            and entry.subject.launch
            and not entry.winner.proven
        ):
            baseline = entry.winner.baseline
            comparable = baseline and baseline.config == request.baseline != answer.config
            if comparable and not request.problem.right_at_every_size and self._evidence.is_proven(proposal):
                self._chooser.table.store(entry.subject, winner=replace(entry.winner, proven=True))

    def _decision(self, answer: Answer) -> Decision:
        request = self._request
        runner = request.runner(answer.config)
        is_watched = self._checked or self._guarded
        watch = request.watch(runner, None if self._checked else request.varying) if is_watched else None
        return Decision(replace(answer, spent_s=self._spent_s), runner, watch, answer.config == request.baseline)
