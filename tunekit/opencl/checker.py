"""Decides whether a launch gave the right output.

Each launch starts from restored buffers, and its outputs are digested on the device. A digest seen before gets the
verdict that it got then. Only a new one is read back and compared, so a space whose variants agree bit for bit costs
no transfers.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

import pyopencl as cl

from tunekit.opencl.chain import Chain
from tunekit.opencl.compare import Difference, compare_alone
from tunekit.opencl.digests import Digests
from tunekit.opencl.outcomes import Calibration, Failure, Lost, Outputs, Passed
from tunekit.opencl.probes import Probes
from tunekit.opencl.slots import Slot, Slots
from tunekit.opencl.states import Launched, State, States
from tunekit.opencl.timing import Enqueue, Timer
from tunekit.opencl.unrounding import unrounded
from tunekit.opencl.workload import Wanted
from tunekit.problem.arguments import Check, Tolerance
from tunekit.records import Status

_RECHECKS = 3
_SAME, _STRAY = Difference(None), Difference("is written past its end")
_WORKSPACE = "if it is workspace, pass it as a tunekit.Scratch"


class Checker:
    def __init__(self, chain: Chain, digests: Digests, timer: Timer, slots: Slots, check: Check) -> None:
        self._chain, self._digests, self._timer, self._check = chain, digests, timer, check
        self._slots, self._restore_all = slots.all, slots.restore
        self._states = States(chain, digests, timer, slots)
        self._has_expected = any(slot.expected or slot.stays for slot in slots.all)

    def calibrate(
        self, baseline: Enqueue, outputs: Outputs, probe: bool, spared: Collection[int] | None
    ) -> Calibration:
        """Learn what a right launch leaves in each buffer, which buffers it writes, and which of those it reads.

        `probe` allows poison, except at the positions that are `spared`. Those are None unless only rewrites need
        checking.
        """
        self._baseline = baseline
        self._fresh = before = self._states.restored(whole=True)
        first = self._states.after(baseline, whole=True)
        for slot in self._slots:
            slot.written, slot.verdicts = first.state[slot] != before[slot] or slot.expected, {}
            found = _SAME if slot.guard_is_intact(self._chain) else _STRAY
            if slot.written and not found.fault:
                found = self._against_expected(slot)
            if found.fault:
                raise _wrong(slot, found)
            if slot.compared or not slot.written:
                slot.verdicts[first.state[slot]] = found
        second = self._states.after(baseline)
        compared = [slot for slot in self._slots if slot.compared]
        varying = [slot for slot in compared if second.state[slot] != first.state[slot]]
        verdict = self._judge(second)
        if isinstance(verdict, Failure):
            if any(slot.expected and slot.verdicts.get(second.state[slot], _SAME).fault for slot in varying):
                raise verdict
            self._fresh = self._states.restored()
            return Calibration(Passed(second.time_ms), repeatable=False)
        probes = Probes(self._chain, self._states, baseline, compared, self._check)
        writable = [slot for slot in compared if {*slot.positions} & {*(outputs.positions or ())}]
        # Poison in an input that holds indices would send the kernel astray. So it goes only where the kernel may
        # write, or everywhere if neither the source nor the launch has shown where that is.
        is_unknown = outputs.positions is None and not any(slot.written for slot in compared)
        for slot in compared if probe else ():
            if (slot.written or slot in writable or is_unknown) and not {*slot.positions} & {*(spared or ())}:
                probes.poison_output(slot, self._fresh[slot], second.state, varying)
        blind = probes.blindness(strict=spared is None)
        if outputs.each_must_show and not blind:
            blind = probes.partial_blindness(writable, probe)
        self._fresh = self._states.restored()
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
            after_each=lambda: digested.append(self._states.enqueue_digests(written)),
            after_all=lambda: digested.append(self._states.enqueue_digests(inputs)),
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
        if dirty and self._states.restored() != self._fresh:
            raise Lost(Status.wrong, "it writes far outside its buffers")
        return outcomes

    def sample(self, batch: Sequence[Enqueue]) -> list[float | Failure]:
        """Times alone, of configurations that have passed."""
        return self._timer.time(batch, before_each=self.restore_updated, commands_each=1 + len(self._updated))

    def restore_updated(self) -> None:
        """Only what a launch both reads and writes."""
        self._restore(self._updated)

    @property
    def _updated(self) -> list[Slot]:
        return [slot for slot in self._slots if slot.written and slot.read]

    def digests_unrounded(self, batch: Sequence[Enqueue], always: bool = False) -> list[int]:
        """Of each one's outputs, once round inputs have random low bits. Empty if none is round, unless `always`."""
        if not (self._unrounded or always):
            return []
        originals = {slot: (slot.start, slot.start_offset) for slot in self._unrounded}
        try:
            for slot, start in self._unrounded.items():
                slot.start, slot.start_offset = start, 0
            states = [self._states.after(enqueue).state for enqueue in batch]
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

    def _restore(self, slots: Sequence[Slot]) -> None:
        for slot in slots:
            slot.restore(self._chain)

    def _against_expected(self, slot: Slot) -> Difference:
        """How an output of the baseline's first launch compares with what the user has said of it."""
        if slot.expected:
            return slot.compare(slot.fetch(self._chain), self._check)
        if not (slot.compared and slot.layout):
            return _SAME
        if slot.stays:
            start = slot.bytes_at_start(self._chain, 0, slot.nbytes).view(slot.layout.dtype)
            slot.expect(Wanted(start.reshape(slot.layout.shape, order=slot.layout.order), computed=True))
            found = slot.compare(slot.fetch(self._chain), self._check)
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
                verdict = self._judge(self._states.after(enqueue))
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
            self._states.after(self._baseline)
            for slot in unknown:
                slot.reference = slot.fetch(self._chain)
        for slot in strays or new:
            if strays:
                found = _STRAY
            elif slot in outputs:
                found = slot.compare(outputs[slot], self._check)
            else:
                found = Difference("differs from the baseline's output") if slot.compared else _SAME
            slot.verdicts[state[slot]] = self._with_advice(slot, found)
            if not (found.fault or slot.written):  # This configuration may write what the baseline left alone.
                slot.written = True
                self._fresh = self._states.restored()
        for slot, digest in state.items():
            if (found := slot.verdicts.get(digest, _SAME)).fault:
                return _wrong(slot, found)
        return _passed(launched.time_ms, state)

    def _with_advice(self, slot: Slot, found: Difference) -> Difference:
        if found is _STRAY or not found.fault or slot.expected:
            return found
        if not slot.written:
            return found._replace(fault=f"{found.fault}; the baseline leaves it alone, so {_WORKSPACE}")
        if self._has_expected:
            return found._replace(fault=f"{found.fault}; it is compared with the baseline's, so {_WORKSPACE}")
        return found


def _has_passed(state: State) -> bool:
    return all(digest in slot.verdicts and not slot.verdicts[digest].fault for slot, digest in state.items())


def _passed(time_ms: float, state: State) -> Passed:
    error = max((slot.verdicts.get(digest, _SAME).max_error for slot, digest in state.items()), default=0.0)
    outputs = sorted((slot.positions[0], digest) for slot, digest in state.items() if slot.compared and slot.written)
    return Passed(time_ms, error, hash(tuple(outputs)))


def _wrong(slot: Slot, found: Difference) -> Failure:
    return Failure(Status.wrong, f"argument {slot.positions[0]} {found.fault}", found.max_error)
