"""Says where in the original range a work-item of the rewritten launch lies."""

from tunekit.source.rewrites.draft import Draft
from tunekit.source.rewrites.interface import AXES
from tunekit.source.rewrites.model import IDS, LOCAL_SIZES, OFFSETS, SIZES, slot
from tunekit.source.rewrites.printing import operand


class Placement:
    """Making one gives the draft its conditions, and the original's answers to questions about the range."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.names = [draft.namer.new(f"id_{name}") for name in AXES[: len(draft.axes)]]
        """Of the variables that hold the id of the first copy."""
        self.firsts: list[str] = []
        """Their values."""
        self.ends: dict[int, str] = {}
        """For each axis along which a copy may lie outside the range, the first id that does."""
        for number in range(len(draft.axes)):
            self._place(number)
        draft.names |= dict(zip(IDS, self.names, strict=False))

    def step(self, number: int, copy: int | str) -> str:
        """The id of a copy along an axis."""
        axis = self._draft.axes[number]
        if copy == 0:
            return self.names[number]
        distance = f"{copy} * {slot(LOCAL_SIZES[axis.launched])}".removeprefix("1 * ") if axis.apart else copy
        return f"{self.names[number]} + {distance}"

    def ids(self, number: int) -> list[str]:
        return [operand(self.step(number, copy)) for copy in range(self._draft.axes[number].copies)]

    def _place(self, number: int) -> None:
        draft, situation = self._draft, self._draft.situation
        axis, size = draft.axes[number], situation.global_size[number]
        has_offset = situation.offset_varies or any(situation.offset or ())
        place, offset = IDS[axis.launched], f"{OFFSETS[number]} + " * has_offset
        if axis.copies > 1 or axis.launched != number:
            place += f" - {OFFSETS[axis.launched]}" * has_offset
            local = f"get_local_id({axis.launched})"
            if axis.apart and axis.copies > 1:  # This holds too for a last group that is smaller than the others.
                place = f"({place} - {local}) * {axis.copies} + {local}"
            elif axis.copies > 1:
                place = f"{f'({place})' if has_offset else place} * {axis.copies}"
            place = offset + place
        self.firsts.append(place)
        if draft.is_padded or size % axis.copies:
            self.ends[number] = f"{offset}{size}"
            draft.names[SIZES[number]] = f"(size_t){size}"
            draft.assume_size()
        elif axis.copies > 1:
            draft.names.setdefault(SIZES[number], f"({SIZES[axis.launched]} * {axis.copies})")
            draft.conditions.append(f"the original global size along {AXES[number]} is a multiple of {axis.copies}")
        else:
            draft.names.setdefault(SIZES[number], SIZES[axis.launched])
        if not has_offset and (number in self.ends or place != IDS[number]):
            draft.assume_offset()
