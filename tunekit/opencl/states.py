"""Reads the state of a problem's buffers as digests: when restored, and after one launch."""

from collections.abc import Sequence
from typing import NamedTuple

from tunekit.opencl.chain import Chain
from tunekit.opencl.digests import Digests
from tunekit.opencl.slots import Slot, Slots
from tunekit.opencl.timing import Enqueue, Timer

State = dict[Slot, int]
"""The digest of each slot."""


class Launched(NamedTuple):
    time_ms: float
    state: State


class States:
    """Of a scratch buffer that launches write, only the guard zone counts, unless the `whole` is asked for."""

    def __init__(self, chain: Chain, digests: Digests, timer: Timer, slots: Slots) -> None:
        self._chain, self._digests, self._timer, self._slots = chain, digests, timer, slots

    def restored(self, whole: bool = False) -> State:
        """Restore every buffer, and read its state."""
        self._slots.restore()
        return self._current(whole)

    def after(self, enqueue: Enqueue, whole: bool = False) -> Launched:
        """Restore every buffer, make this one launch, and read what it has left."""
        self._slots.restore()
        state: State = {}
        time_ms = self._timer.time_one(enqueue, after=lambda: state.update(self._current(whole)))
        return Launched(time_ms, state)

    def enqueue_digests(self, slots: Sequence[Slot], whole: bool = False) -> dict[Slot, int]:
        """Returns where each slot's digest will be in the list that `Digests.finish` gives."""
        indices = {}
        for slot in slots:
            slot.shadow(self._chain)
            only_guard = slot.written and not slot.compared and not whole
            indices[slot] = self._digests.add(slot.work, slot.nbytes if only_guard else 0, slot.capacity)
        return indices

    def _current(self, whole: bool) -> State:
        self._digests.begin(len(self._slots.all))
        indices = self.enqueue_digests(self._slots.all, whole)
        sums = self._digests.finish()
        return {slot: sums[index] for slot, index in indices.items()}
