"""Decides whether a launch gave the right output.

Each launch starts from restored buffers, and its outputs are digested on the device. A digest seen before gets the
verdict that it got then. Only a new one is read back and compared, so a space whose variants agree bit for bit costs
no transfers.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyopencl as cl
from numpy.typing import NDArray

from tunekit.opencl import poison
from tunekit.opencl.chain import Chain
from tunekit.opencl.compare import Difference, compare, compare_alone
from tunekit.opencl.digests import Digests
from tunekit.opencl.outcomes import Calibration, Failure, Lost, Passed
from tunekit.opencl.slots import Slot, Slots
from tunekit.opencl.timing import Enqueue, Timer
from tunekit.opencl.unrounding import unrounded
from tunekit.opencl.workload import Wanted
from tunekit.problem.arguments import Check, Tolerance
from tunekit.records import Status

State = dict[Slot, int]
"""The digest of each slot."""
_RECHECKS = 3
_SAME, _STRAY = Difference(None), Difference("is written past its end")
_WORKSPACE = "if it is workspace, pass it as a tunekit.Scratch"


class Launched(NamedTuple):
    time_ms: float
    state: State


class Checker:
    def __init__(self, chain: Chain, digests: Digests, timer: Timer, slots: Slots, check: Check) -> None:
        self._chain, self._digests, self._timer, self._check = chain, digests, timer, check
        self._slots, self._restore_all = slots.all, slots.restore
        self._has_expected = any(slot.expected or slot.stays for slot in slots.all)

    def calibrate(
        self, baseline: Enqueue, outputs: Collection[int] | None, probe: bool, spared: Collection[int] | None
    ) -> Calibration:
        """Learn what a right launch leaves in each buffer, which buffers it writes, and which of those it reads.

        `outputs` are the positions that the source may write to, if that is known. `probe` allows poison,
        except at the positions that are `spared`. Those are None unless rewrites alone need checking.

        Where parameters change the code, `outputs` is a mapping from each position that is known to whether the source
        may write to it. A parameter can spoil one output and no other, so then each must show something.
        """
        self._baseline = baseline
        self._fresh = before = self._restored(whole=True)
        first = self._alone(baseline, whole=True)
        for slot in self._slots:
            slot.written, slot.verdicts = first.state[slot] != before[slot] or slot.expected, {}
            found = _SAME if slot.guard_is_intact(self._chain) else _STRAY
            if slot.written and not found.fault:
                found = self._against_expected(slot)
            if found.fault:
                raise _wrong(slot, found)
            if slot.compared or not slot.written:
                slot.verdicts[first.state[slot]] = found
        second = self._alone(baseline)
        compared = [slot for slot in self._slots if slot.compared]
        varying = [slot for slot in compared if second.state[slot] != first.state[slot]]
        verdict = self._judge(second)
        if isinstance(verdict, Failure):
            if any(slot.expected and slot.verdicts.get(second.state[slot], _SAME).fault for slot in varying):
                raise verdict
            self._fresh = self._restored()
            return Calibration(Passed(second.time_ms), repeatable=False)
        # Poison in an input that holds indices would send the kernel astray, and shows nothing.
        idle = not any(slot.written for slot in compared)
        strict = isinstance(outputs, Mapping)
        if isinstance(outputs, Mapping):
            outputs = [position for position, written in outputs.items() if written] if outputs else None
        writable = [slot for slot in compared if any(position in (outputs or ()) for position in slot.positions)]
        for slot in (each for each in compared if probe and not {*each.positions} & {*(spared or ())}):
            if slot.written or slot in writable or (idle and outputs is None):
                self._poison(slot, second.state, varying)
        blind = self._blindness(compared, strict=spared is None)
        if strict and not blind:
            blind = self._partial_blindness(compared, writable, probe)
        self._fresh = self._restored()
        return Calibration(_passed(second.time_ms, second.state), blind=blind)

    def run(self, batch: Sequence[Enqueue]) -> list[Passed | Failure]:
        """One submission and one wait for the whole batch; then a second look at each whose output is new."""
        written = [slot for slot in self._slots if slot.written]
        inputs = [slot for slot in self._slots if not slot.written]
        digested: list[dict[Slot, int]] = []
        self._digests.begin(len(batch) * len(written) + len(inputs))
        times = self._timer.time(
            batch,
            before_each=lambda: self._restore(written),
            after_each=lambda: digested.append(self._digest(written)),
            after_all=lambda: digested.append(self._digest(inputs)),
            commands_each=1 + 2 * len(written),
        )
        sums = self._digests.finish()
        *states, untouched = ({slot: sums[index] for slot, index in each.items()} for each in digested)
        # After a stray write, later launches ran on spoilt data: neither their verdicts nor their times stand.
        dirty = spoilt = any(digest != self._fresh[slot] for slot, digest in untouched.items())
        outcomes: list[Passed | Failure] = []
        for enqueue, time_ms, state in zip(batch, times, states, strict=True):
            if isinstance(time_ms, Failure):
                outcomes.append(time_ms)
            elif not spoilt and _has_passed(state):
                outcomes.append(_passed(time_ms, state))
            else:
                outcomes.append(self._examine(enqueue, {} if spoilt else state))
                dirty = True
        if dirty and self._restored() != self._fresh:
            raise Lost(Status.wrong, "it writes far outside its buffers")
        return outcomes

    def sample(self, batch: Sequence[Enqueue]) -> list[float | Failure]:
        """Times alone, of configurations that have passed."""
        return self._timer.time(batch, before_each=self.restore_spoilt, commands_each=1 + len(self._spoilt))

    def restore_spoilt(self) -> None:
        """Only what a launch both reads and writes."""
        self._restore(self._spoilt)

    @property
    def _spoilt(self) -> list[Slot]:
        return [slot for slot in self._slots if slot.written and slot.read]

    def digests_unrounded(self, batch: Sequence[Enqueue]) -> list[int]:
        """Of the outputs of each, once round inputs have random low bits. Empty if no input is round."""
        if not self._unrounded:
            return []
        originals = {slot: (slot.start, slot.start_offset) for slot in self._unrounded}
        try:
            for slot, start in self._unrounded.items():
                slot.start, slot.start_offset = start, 0
            states = [self._alone(enqueue).state for enqueue in batch]
        finally:
            for slot, original in originals.items():
                slot.start, slot.start_offset = original
            self._restore_all()
        return [hash(tuple(digest for slot, digest in state.items() if slot.compared)) for state in states]

    @cached_property
    def _unrounded(self) -> dict[Slot, cl.Buffer]:
        try:
            return {slot: start for slot in self._slots if (start := unrounded(self._chain, slot))}
        except (cl.Error, MemoryError):  # There is no room for the copies.
            return {}

    def _against_expected(self, slot: Slot) -> Difference:
        """How an output of the baseline's first launch compares with what the user has said of it."""
        if slot.expected:
            return self._compare(slot, slot.fetch(self._chain))
        if not (slot.compared and slot.layout):
            return _SAME
        if slot.stays:
            start = slot.bytes_at_start(self._chain, 0, slot.nbytes).view(slot.layout.dtype)
            slot.expect(Wanted(start.reshape(slot.layout.shape, order=slot.layout.order), computed=True))
            found = self._compare(slot, slot.fetch(self._chain))
            return found._replace(
                fault=found.fault and f"{found.fault}; the reference leaves it alone, so {_WORKSPACE}"
            )
        if self._has_expected or isinstance(self._check, Tolerance):
            return _SAME
        return compare_alone(slot.fetch(self._chain), self._check)

    def _examine(self, enqueue: Enqueue, earlier: State) -> Passed | Failure:
        """Launch it alone. If its output varies, each of several launches must be right."""
        for _ in range(_RECHECKS):
            try:
                verdict = self._judge(self._alone(enqueue))
            except Lost:
                raise
            except Failure as failure:
                return failure
            if isinstance(verdict, Failure) or _has_passed(earlier):
                break
        return verdict

    def _judge(self, launched: Launched) -> Passed | Failure:
        """The buffers as the last launch left them."""
        state = launched.state
        new = [slot for slot, digest in state.items() if digest not in slot.verdicts]
        strays = [slot for slot in new if not slot.guard_is_intact(self._chain)]
        outputs = {s: s.fetch(self._chain) for s in new if s.compared and s.layout and not strays}
        if unknown := [slot for slot in outputs if slot.reference is None and not slot.expected]:
            self._alone(self._baseline)
            for slot in unknown:
                slot.reference = slot.fetch(self._chain)
        for slot in strays or new:
            if strays:
                found = _STRAY
            elif slot in outputs:
                found = self._compare(slot, outputs[slot])
            else:
                found = Difference("differs from the baseline's output") if slot.compared else _SAME
            slot.verdicts[state[slot]] = self._with_advice(slot, found)
            if not (found.fault or slot.written):  # This configuration may write what the baseline left alone.
                slot.written = True
                self._fresh = self._restored()
        for slot, digest in state.items():
            if (found := slot.verdicts.get(digest, _SAME)).fault:
                return _wrong(slot, found)
        return _passed(launched.time_ms, state)

    def _compare(self, slot: Slot, got: NDArray[Any]) -> Difference:
        return compare(got, slot.reference, self._check, slot.lanes)

    def _with_advice(self, slot: Slot, found: Difference) -> Difference:
        if found is _STRAY or not found.fault or slot.expected:
            return found
        if not slot.written:
            return found._replace(fault=f"{found.fault}; the baseline leaves it alone, so {_WORKSPACE}")
        if self._has_expected:
            return found._replace(fault=f"{found.fault}; it is compared with the baseline's, so {_WORKSPACE}")
        return found

    def _poison(self, slot: Slot, right: State, varying: Collection[Slot]) -> None:
        """Start `slot` from poison wherever the baseline overwrites it unread, so that a gap in the output shows."""

        def is_right() -> bool:
            launched = self._alone(self._baseline)
            if any(
                launched.state[each] != right[each] for each in self._slots if each.compared and each not in varying
            ):
                return False
            # Sums in another order, as atomics give them, differ on each launch.
            changed = [each for each in varying if launched.state[each] != right[each]]
            return not any(self._compare(each, each.fetch(self._chain)).fault for each in changed)

        original, unpoisoned = (slot.start, slot.start_offset), self._fresh[slot]
        for attempt, start in enumerate(self._poisoned_starts(slot)):
            slot.start, slot.start_offset = start, 0
            if (not attempt or self._restored()[slot] != unpoisoned) and is_right():
                # Beside the fields that it overwrites, a structure may have some that it adds to.
                slot.written, slot.read = True, bool(attempt) and poison.holds_structures(slot)
                return
        slot.start, slot.start_offset = original

    def _poisoned_starts(self, slot: Slot) -> Iterator[Any]:
        """Poison throughout. Then, once a launch from that has gone wrong, poison only where it was overwritten."""
        chain, original = self._chain, (slot.start, slot.start_offset)
        if not poison.holds_structures(slot):
            yield (value := poison.value_for(slot))
            yield poison.where_overwritten(chain, slot, value, *original)
            return
        data = slot.bytes_at_start(chain, 0, slot.nbytes)
        yield poison.in_fields(chain, slot, data)
        from_poison = slot.bytes_now(chain, 0, slot.nbytes)
        slot.start, slot.start_offset = original
        self._alone(self._baseline)
        yield poison.in_fields(chain, slot, data, (slot.bytes_now(chain, 0, slot.nbytes), from_poison))

    def _blindness(self, compared: Sequence[Slot], strict: bool) -> str:
        """Why a wrong configuration could pass on this data, if it could. With `strict`, one blank output is enough."""
        outputs = [slot for slot in compared if slot.written]
        if not outputs:
            return "changed no buffer"
        self._alone(self._baseline)
        blank = [slot for slot in outputs if poison.shows_nothing(self._chain, slot)]
        is_blind = blank and (strict or len(blank) == len(outputs))
        return f"wrote only zeros, NaNs or infinities to argument {blank[0].positions[0]}" if is_blind else ""

    def _partial_blindness(self, compared: Sequence[Slot], writable: Sequence[Slot], probe: bool) -> str:
        """After a launch whose outputs show something: which part of its work shows nothing, if any does.

        An error flag or an optional output stays unchanged on good data too. So an unchanged buffer counts only if the
        launch does store to it, or if the main inputs are blank.
        """
        for slot in compared:
            if slot.written and not slot.stated and poison.has_nan_part(self._chain, slot):
                return f"wrote only NaNs to a column, plane or field of argument {slot.positions[0]}"
        if not (unchanged := [slot for slot in writable if not slot.written]):
            return ""
        inputs = [slot for slot in compared if not slot.written and slot not in writable]
        most = max((slot.nbytes for slot in inputs), default=0)
        blank = bool(inputs) and all(poison.is_blank(self._chain, slot) for slot in inputs if slot.nbytes == most)
        hidden = next((slot for slot in unchanged if blank or (probe and self._is_updated(slot))), None)
        return f"left argument {hidden.positions[0]} unchanged" if hidden else ""

    def _is_updated(self, slot: Slot) -> bool:
        """Whether the baseline stores to a buffer that it seems to leave alone, as it does when it adds zeros."""
        if (tracer := poison.tracer_for(slot)) is None:
            return False
        original, slot.start, slot.start_offset = (slot.start, slot.start_offset), tracer, 0
        try:
            return self._restored()[slot] != self._alone(self._baseline).state[slot]
        finally:
            slot.start, slot.start_offset = original

    def _alone(self, enqueue: Enqueue, whole: bool = False) -> Launched:
        self._restore_all()
        state: State = {}
        time_ms = self._timer.time_one(enqueue, after=lambda: state.update(self._state(whole)))
        return Launched(time_ms, state)

    def _restored(self, whole: bool = False) -> State:
        self._restore_all()
        return self._state(whole)

    def _restore(self, slots: Sequence[Slot]) -> None:
        for slot in slots:
            slot.restore(self._chain)

    def _state(self, whole: bool) -> State:
        self._digests.begin(len(self._slots))
        indices = self._digest(self._slots, whole)
        sums = self._digests.finish()
        return {slot: sums[index] for slot, index in indices.items()}

    def _digest(self, slots: Sequence[Slot], whole: bool = False) -> dict[Slot, int]:
        indices = {}
        for slot in slots:
            slot.shadow(self._chain)
            free = slot.written and not slot.compared and not whole  # Only its guard zone matters.
            indices[slot] = self._digests.add(slot.work, slot.nbytes if free else 0, slot.capacity)
        return indices


def _has_passed(state: State) -> bool:
    return all(digest in slot.verdicts and not slot.verdicts[digest].fault for slot, digest in state.items())


def _passed(time_ms: float, state: State) -> Passed:
    error = max((slot.verdicts.get(digest, _SAME).max_error for slot, digest in state.items()), default=0.0)
    outputs = sorted((slot.positions[0], digest) for slot, digest in state.items() if slot.compared and slot.written)
    return Passed(time_ms, error, hash(tuple(outputs)))


def _wrong(slot: Slot, found: Difference) -> Failure:
    return Failure(Status.wrong, f"argument {slot.positions[0]} {found.fault}", found.max_error)
