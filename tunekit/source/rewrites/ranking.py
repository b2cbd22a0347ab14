"""Combines the rewrites' offers, and puts the likeliest combinations first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import heappop, heappush
from math import prod

from tunekit.source.rewrites.draft import Draft, Offer
from tunekit.source.rewrites.interface import AXES, NEEDS, Settings
from tunekit.source.rewrites.workload import innermost_length

MOST_COMBINATIONS = 2400
_MOST_CHOSEN = 800
"""The rest of the list is left for what these become when rewrites are taken away."""
_OPENING = 28
_SAMENESS = 0.25
"""What an offer loses of its promise for each earlier combination of the opening that has it, and for each rival."""
_MOST_RIVALS = 4
_LONGEST_UNROLLED = 24_000
"""Characters of loops' bodies, over all copies and passes. That takes some tenths of a second to build."""
_OFF = Offer({}, 0)

_Choice = tuple[int, ...]
"""For each rewrite the number of an offer, where 0 leaves it out."""


def ranked(draft: Draft, offers: Mapping[str, Sequence[Offer]]) -> list[Settings]:
    return _Ranking(draft, offers).settings()


class _Ranking:
    def __init__(self, draft: Draft, offers: Mapping[str, Sequence[Offer]]) -> None:
        # Those with the most offers go first, while there are few partial choices to multiply them with.
        names = sorted((name for name in offers if offers[name]), key=lambda name: -len(offers[name]))
        names = [name for name in names if NEEDS.get(name, name) in names]
        self._offers = [[_OFF, *offers[name]] for name in names]
        self._needs = [(names.index(name), names.index(NEEDS[name])) for name in names if name in NEEDS]
        self._most_passes = _LONGEST_UNROLLED // max(innermost_length(draft.body), 1)

    def settings(self) -> list[Settings]:
        promises = self._likeliest()
        chosen = dict.fromkeys(self._opening(promises))
        known: set[_Choice] = set()
        for choice in [*chosen, *promises]:
            lesser = self._with_less(choice, known)
            if len(known) + len(lesser) > MOST_COMBINATIONS:
                break
            known |= lesser
        order = dict.fromkeys([*(choice for choice in [*chosen, *promises] if choice in known), *sorted(known)])
        return [self._merged(choice) for choice in order if any(choice)]

    def _likeliest(self) -> dict[_Choice, float]:
        best: list[tuple[float, _Choice]] = [(0, ())]
        for offers in self._offers:
            longer = [(loss - o.promise, (*choice, n)) for loss, choice in best for n, o in enumerate(offers)]
            best = sorted(longer)[:_MOST_CHOSEN]
        return {choice: -loss for loss, choice in best if any(choice) and self._is_sensible(choice)}

    def _is_sensible(self, choice: _Choice) -> bool:
        if any(choice[needy] and not choice[needed] for needy, needed in self._needs):
            return False
        settings = self._merged(choice)
        copies = prod(int(settings.get(f"coarsen_{axis}", 1)) for axis in AXES)
        return "unroll" not in settings or copies * int(settings["unroll"]) <= self._most_passes

    def _opening(self, promises: Mapping[_Choice, float]) -> list[_Choice]:
        """The first builds run side by side and cannot learn from each other, so they should differ."""
        weights = [_SAMENESS * min(len(offers) - 1, _MOST_RIVALS) for offers in self._offers]
        uses, opening = Counter[tuple[int, int]](), list[_Choice]()
        heap = [(-promise, choice) for choice, promise in promises.items()]  # It is sorted.
        while heap and len(opening) < _OPENING:
            # Losses only grow, so one that is still the least once it is brought up to date is the least of all.
            stale, choice = heappop(heap)
            loss = sum(weights[place] * uses[place, number] for place, number in enumerate(choice)) - promises[choice]
            if loss > stale:
                heappush(heap, (loss, choice))
            else:
                opening.append(choice)
                uses.update(enumerate(choice))
        return opening

    def _with_less(self, choice: _Choice, known: set[_Choice]) -> set[_Choice]:
        """The choice, and all that it becomes as rewrites are taken away, unless they are `known`."""
        found, pending = set(), [choice]
        while pending:
            if (choice := pending.pop()) not in known and choice not in found:
                found.add(choice)
                for place in (place for place, number in enumerate(choice) if number):
                    lesser = [*choice[:place], 0, *choice[place + 1 :]]
                    for needy, needed in self._needs:
                        lesser[needy] *= lesser[needed] > 0
                    pending.append(tuple(lesser))
        return found

    def _merged(self, choice: _Choice) -> Settings:
        merged: dict[str, int | bool | str] = {}
        for offers, number in zip(self._offers, choice, strict=True):
            merged.update(offers[number].settings)
        return merged
