"""Decides whether a launch gave the right output.

Each launch starts from restored buffers, and its outputs are digested on the device. A digest seen before gets the
verdict that it got then. Only a new one is read back and compared, so a space whose variants agree bit for bit costs
no transfers.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.opencl.chain import Chain, elapsed_ms
from tunekit.opencl.compare import mismatch
from tunekit.opencl.digests import Digests
from tunekit.opencl.head_start import HeadStart
from tunekit.opencl.outcomes import Calibration, Failure, Lost
from tunekit.opencl.slots import Slot
from tunekit.problem.arguments import Check
from tunekit.records import Status

Enqueue = Callable[[], list[cl.Event]]
State = dict[Slot, int]
_RECHECKS = 3


class Launched(NamedTuple):
    time_ms: float
    state: State


class Checker:
    def __init__(
        self, chain: Chain, digests: Digests, head_start: HeadStart, slots: Sequence[Slot], check: Check
    ) -> None:
        self._chain, self._digests, self._slots, self._check = chain, digests, slots, check
        self._head_start = head_start
        self._baseline: Enqueue | None = None
        self._has_expected = any(slot.reference is not None for slot in slots)

    def calibrate(self, baseline: Enqueue, probe: str) -> Calibration:
        """Learn what a right launch leaves in each buffer, which buffers it writes, and which of those it reads.

        `probe` holds the NumPy kinds of the buffers that may be poisoned to find that out.
        """
        before = self._restored(whole=True)
        first = self._alone(baseline, whole=True)
        for slot in self._slots:
            slot.written = first.state[slot] != before[slot] or slot.reference is not None
            # Given expected outputs, whatever else the baseline writes is taken for workspace.
            slot.compared = slot.compared and not (self._has_expected and slot.written and slot.reference is None)
            if not slot.guard_is_intact(self._chain):
                raise self._wrong(slot, "is written past its end")
            if slot.reference is not None and (fault := mismatch(slot.fetch(self._chain), slot.reference, self._check)):
                raise self._wrong(slot, fault)
        writes = first.state != before
        zero = {s: s.is_zero(self._chain) for s in self._slots if s.compared and (s.written or not writes)}
        for slot in self._slots:
            if slot.compared or not slot.written:
                slot.verdicts[first.state[slot]] = None
        self._baseline = baseline
        second = self._alone(baseline)
        same = all(second.state[slot] == first.state[slot] for slot in self._slots if slot.compared)
        failure = self._judge(second.state)
        if failure and self._has_expected:
            raise failure
        if same:
            for slot in self._slots:
                # Poison in an input that holds indices would send the kernel astray, and shows nothing.
                if slot.compared and (slot.written or not (writes or self._has_expected)):
                    writes |= self._poison(slot, baseline, second.state, probe)
        self._fresh = self._restored()
        blank = all(zero[slot] for slot in zero if slot.written)
        return Calibration((second.time_ms,), failure is None, writes, blank)

    def run(self, batch: Sequence[Enqueue]) -> list[float | Failure]:
        """One submission and one wait for the whole batch; then a second look at each whose output is new."""
        written = [slot for slot in self._slots if slot.written]
        inputs = [slot for slot in self._slots if not slot.written]
        began, submitted = time.perf_counter(), list[Any]()
        self._head_start.cover(len(batch) * (1 + 2 * len(written)))
        self._digests.begin(len(batch) * len(written) + len(inputs))
        for enqueue in batch:
            for slot in written:
                slot.restore(self._chain)
            try:
                submitted.append((enqueue(), self._digest(written)))
            except Failure as failure:
                submitted.append(failure)
        untouched = self._digest(inputs)
        self._head_start.submitted()
        sums = self._digests.finish()
        wall_s = time.perf_counter() - began
        # After a stray write, later launches ran on spoilt data: neither their verdicts nor their times stand.
        spoilt = any(sums[index] != self._fresh[slot] for slot, index in untouched.items())
        outcomes: list[float | Failure] = []
        dirty = spoilt
        for enqueue, item in zip(batch, submitted, strict=True):
            if isinstance(item, Failure):
                outcomes.append(item)
                continue
            state = {slot: sums[index] for slot, index in item[1].items()}
            if not spoilt and all(slot.verdicts.get(digest, "new") is None for slot, digest in state.items()):
                outcomes.append(elapsed_ms(item[0], wall_s))
            else:
                outcomes.append(self._examine(enqueue, {} if spoilt else state))
                dirty = True
        if dirty and self._restored() != self._fresh:
            raise Lost(Status.wrong, "it writes far outside its buffers")
        return outcomes

    def _examine(self, enqueue: Enqueue, earlier: State) -> float | Failure:
        """Launch it alone. If its output varies, each of several launches must be right."""
        for _ in range(_RECHECKS):
            run = self._alone(enqueue)
            if failure := self._judge(run.state):
                return failure
            if all(slot.verdicts.get(digest, "new") is None for slot, digest in earlier.items()):
                break
        return run.time_ms

    def _judge(self, state: State) -> Failure | None:
        """The fault in the buffers as the last launch left them."""
        new = [slot for slot, digest in state.items() if digest not in slot.verdicts]
        strays = [slot for slot in new if not slot.guard_is_intact(self._chain)]
        outputs = {s: s.fetch(self._chain) for s in new if s.compared and s.like is not None and not strays}
        if any(slot.reference is None for slot in outputs):
            assert self._baseline
            self._alone(self._baseline)
            for slot in outputs:
                slot.reference = slot.fetch(self._chain) if slot.reference is None else slot.reference
        for slot in strays or new:
            if strays:
                fault: str | None = "is written past its end"
            elif slot in outputs:
                assert slot.reference is not None
                fault = mismatch(outputs[slot], slot.reference, self._check)
            else:
                fault = "differs from the baseline's output" if slot.compared else None
            if fault and not (strays or slot.written):
                fault += "; the baseline leaves it alone, so if it is workspace, pass it as a tunekit.Scratch"
            slot.verdicts[state[slot]] = fault
            if fault is None and not slot.written:  # This configuration may write what the baseline left alone.
                slot.written = True
                self._fresh = self._restored()
        faults = ((slot, slot.verdicts.get(digest)) for slot, digest in state.items())
        return next((self._wrong(slot, fault) for slot, fault in faults if fault), None)

    def _poison(self, slot: Slot, baseline: Enqueue, right: State, kinds: str) -> bool:
        """Start `slot` from poison wherever the baseline overwrites it unread, so that a gap in the output shows.

        Returns whether that is all of it.
        """
        if slot.like is None:
            return False
        lane = slot.like.dtype[0] if slot.like.dtype.names else slot.like.dtype
        if lane.kind not in kinds:
            return False
        # Mild values: if the kernel does read them, they make neither a wild index nor an endless loop.
        poison = lane.type(0.8137) if lane.kind in "fc" else np.dtype(f"u{lane.itemsize}").type(107)
        if slot.nbytes % poison.nbytes:
            return False
        original, slot.start = slot.start, poison
        whole = self._alone(baseline).state == right
        if not whole:
            slot.start = mixed = cl.Buffer(self._chain.context, cl.mem_flags.READ_WRITE, slot.nbytes)
            self._chain.then(cl.enqueue_fill_buffer, mixed, poison, 0, slot.nbytes)
            unpoison = self._digests.unpoison
            zeros = isinstance(original, np.generic)
            unpatched.set_args(unpoison, mixed, slot.work, None if zeros else original, np.uint32(poison.nbytes))
            self._chain.then(unpatched.enqueue_kernel, unpoison, (slot.nbytes // poison.nbytes,), None)
            if self._alone(baseline).state != right:
                slot.start = original
                return False
        slot.written, slot.read = True, False
        return whole

    def _alone(self, enqueue: Enqueue, whole: bool = False) -> Launched:
        began = time.perf_counter()
        self._restore_all()
        events = enqueue()
        state = self._state(whole)
        return Launched(elapsed_ms(events, time.perf_counter() - began), state)

    def _restored(self, whole: bool = False) -> State:
        self._restore_all()
        return self._state(whole)

    def _restore_all(self) -> None:
        self._digests.begin(len(self._slots))
        for slot in self._slots:
            slot.restore(self._chain, guard=True)

    def _state(self, whole: bool) -> State:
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

    @staticmethod
    def _wrong(slot: Slot, fault: str) -> Failure:
        return Failure(Status.wrong, f"argument {slot.position} {fault}")
