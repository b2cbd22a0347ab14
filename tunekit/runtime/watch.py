"""Reads from each call of a launch what a check depended on, quickly enough to do so on every call."""

from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from tunekit.problem.arguments import Scratch, kind_of
from tunekit.problem.overlap import PARENT, overlaps
from tunekit.problem.problem import Problem
from tunekit.problem.reference import condition_of, is_float
from tunekit.records import Varying

_ROOT = "_tunekit_root"
"""Noted on a buffer, as asking the driver takes longer: the address of its parent, or else its own."""
_noted_root = attrgetter(_ROOT)


class Watch:
    """Calls with equal keys have the same integer scalars, images of the same form, and buffers that overlap alike."""

    def __init__(self, problem: Problem, unread: Collection[int], varying: Varying | None) -> None:
        """`unread` are positions that cannot matter, such as whole numbers that the kernel takes as floats.

        With `varying`, it is the guard of rewrites, which assume nothing of what varies, nor of images.
        """
        ignored = {*unread, *problem.harmless_scalars, *(varying.scalars if varying else ())}
        given = {i: arg for i, arg in enumerate(problem.args) if i not in ignored and not isinstance(arg, Scratch)}
        scalars = [i for i, arg in given.items() if kind_of(arg) == "scalar" and not is_float(arg)]
        self.scalars, self._scalars = scalars, _picker(scalars)
        self._in_memory = [i for i, arg in given.items() if kind_of(arg) in ("buffer", "image")]
        self._memory = _picker(self._in_memory)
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
            is_apart = len({*map(_noted_root, memory)}) == len(memory)
        except AttributeError:
            is_apart = _are_apart(memory)
        shared = () if is_apart else _sharing(memory)
        if not self._formed:
            return scalars, shared
        return scalars, shared, *(condition_of(args[i]) for i in self._formed)

    def without(self, key: Any, absent: Collection[int]) -> Hashable:
        """What a key says of the arguments other than those at these positions."""
        scalars, shared, *forms = key
        overlapping, nulls, pointers = shared or ((), (), ())
        kept = {index for index, position in enumerate(self._in_memory) if position not in absent}
        values = zip((*self.scalars, *self._formed), (*scalars, *forms), strict=True)
        return (
            tuple(value for position, value in values if position not in absent),
            tuple(overlap for overlap in overlapping if kept.issuperset(overlap[:2])),
            tuple(index for index in nulls if index in kept),
            tuple(pair for pair in pointers if pair[0] in kept),
        )


def _are_apart(memory: Sequence[Any]) -> bool:
    try:
        roots = [(each.get_info(PARENT) or each).int_ptr for each in memory]
    except AttributeError:  # Some are no OpenCL memory objects.
        return False
    for each, root in zip(memory, roots, strict=True):
        getattr(each, "__dict__", {})[_ROOT] = root
    return len(set(roots)) == len(roots)


def _sharing(memory: Sequence[Any]) -> tuple[Any, ...]:
    """Which of these overlap, are null, and are SVM pointers, each with the first that equals it. Empty if none is."""
    nulls, pointers, first = [], [], dict[int, int]()
    for index, each in enumerate(memory):
        if each is None:
            nulls.append(index)
        elif hasattr(each, "svm_ptr"):
            pointers.append((index, first.setdefault(each.svm_ptr, index)))
    overlapping = overlaps(memory)
    return (overlapping, tuple(nulls), tuple(pointers)) if overlapping or nulls or pointers else ()


def _picker(positions: Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    if not positions:
        return lambda args: ()
    (only,) = positions
    return lambda args: (args[only],)
