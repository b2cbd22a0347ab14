"""Reads from each call of a launch what a check depended on, quickly enough to do so on every call."""

from collections.abc import Callable, Collection, Hashable, Sequence
from operator import itemgetter
from typing import Any

from tunekit.problem.arguments import Scratch, kind_of
from tunekit.problem.overlap import PARENT, overlaps
from tunekit.problem.problem import Problem
from tunekit.problem.reference import condition_of, is_float
from tunekit.records import Varying


class Watch:
    """Calls with equal keys have the same integer scalars, images of the same form, and buffers that overlap alike."""

    def __init__(self, problem: Problem, unread: Collection[int], varying: Varying | None) -> None:
        """`unread` are positions that cannot matter, such as whole numbers that the kernel takes as floats.

        With `varying`, it is the guard of rewrites, which assume nothing of what varies, nor of images.
        """
        ignored = {*unread, *problem.harmless_scalars, *(varying.scalars if varying else ())}
        given = {i: arg for i, arg in enumerate(problem.args) if i not in ignored and not isinstance(arg, Scratch)}
        scalars = [i for i, arg in given.items() if kind_of(arg) == "scalar" and not is_float(arg)]
        self._scalars = _picker(scalars)
        self._memory = _picker([i for i, arg in given.items() if kind_of(arg) in ("buffer", "image")])
        formed = ("local",) if varying else ("local", "image", "sampler")
        self._formed = [i for i, arg in given.items() if kind_of(arg) in formed]
        self.reads_offset = not (varying and varying.offset)
        self.reads = scalars, self._formed, self.reads_offset
        """Equal for watches whose keys mean the same."""

    def key(self, args: Any) -> Hashable:
        scalars, memory = self._scalars(args), self._memory(args)
        try:
            hash(scalars)
        except TypeError:  # A structure or a vector, which the caller may change later.
            scalars = tuple(map(condition_of, scalars))
        try:
            apart = len({(each.get_info(PARENT) or each).int_ptr for each in memory}) == len(memory)
        except AttributeError:
            apart = False
        if apart and not self._formed:
            return (scalars,)
        shared = () if apart else (overlaps(memory), *(each is None for each in memory))
        return scalars, shared, *(condition_of(args[i]) for i in self._formed)

    @staticmethod
    def scalars_in(key: Any) -> Hashable:
        scalars: Hashable = key[0]
        return scalars


def _picker(positions: Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    return (lambda args: (args[positions[0]],)) if positions else (lambda args: ())
