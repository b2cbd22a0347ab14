"""Tries the baseline on altered buffers, to learn how much its outputs can show of a fault.

Data is *blind* if a wrong configuration could pass on it, as when the right output is all zeros.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tunekit.opencl import poison
from tunekit.opencl.chain import Chain
from tunekit.opencl.slots import Slot
from tunekit.opencl.states import State, States
from tunekit.opencl.timing import Enqueue
from tunekit.problem.arguments import Check


class Probes:
    """`compared` are the slots that a check looks at."""

    def __init__(self, chain: Chain, states: States, baseline: Enqueue, compared: Sequence[Slot], check: Check) -> None:
        self._chain, self._states, self._baseline = chain, states, baseline
        self._compared, self._check = compared, check

    def poison_output(self, slot: Slot, unpoisoned: int, right: State, varying: Collection[Slot]) -> None:
        """Start `slot` from poison wherever the baseline overwrites it unread, so that a gap in the output shows.

        `unpoisoned` is its digest before a launch. `right` is what the baseline leaves, and the `varying` slots are
        those that it leaves a little different each time.
        """

        def is_right() -> bool:
            launched = self._states.after(self._baseline)
            if any(launched.state[each] != right[each] for each in self._compared if each not in varying):
                return False
            # Sums in another order, as atomics give them, differ on each launch.
            changed = [each for each in varying if launched.state[each] != right[each]]
            return not any(each.compare(each.fetch(self._chain), self._check).fault for each in changed)

        original = slot.start, slot.start_offset
        for attempt, start in enumerate(self._poisoned_starts(slot)):
            slot.start, slot.start_offset = start, 0
            if (not attempt or self._states.restored()[slot] != unpoisoned) and is_right():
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
        self._states.after(self._baseline)
        yield poison.in_fields(chain, slot, data, (slot.bytes_now(chain, 0, slot.nbytes), from_poison))

    def blindness(self, strict: bool) -> str:
        """Why a wrong configuration could pass on this data, if it could. With `strict`, one blank output is enough."""
        outputs = [slot for slot in self._compared if slot.written]
        if not outputs:
            return "changed no buffer"
        self._states.after(self._baseline)
        blank = [slot for slot in outputs if poison.shows_nothing(self._chain, slot)]
        is_blind = blank and (strict or len(blank) == len(outputs))
        return f"wrote only zeros, NaNs or infinities to argument {blank[0].positions[0]}" if is_blind else ""

    def partial_blindness(self, writable: Sequence[Slot], probe: bool) -> str:
        """After a launch whose outputs show something: which part of its work shows nothing, if any does.

        An error flag or an optional output stays unchanged on good data too. So an unchanged buffer counts only if the
        launch does store to it, or if the main inputs are blank.
        """
        for slot in self._compared:
            if slot.written and not slot.stated and poison.has_nan_part(self._chain, slot):
                return f"wrote only NaNs to a column, plane or field of argument {slot.positions[0]}"
        if not (unchanged := [slot for slot in writable if not slot.written]):
            return ""
        inputs = [slot for slot in self._compared if not slot.written and slot not in writable]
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
            return self._states.restored()[slot] != self._states.after(self._baseline).state[slot]
        finally:
            slot.start, slot.start_offset = original
