"""Reads from each call of a launch what a check depended on, quickly enough to do so on every call."""

from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from tunekit.problem.arguments import Scratch, kind_of
from tunekit.problem.overlap import HOST, PARENT, host_overlaps, is_hosted, overlaps, place_of
from tunekit.problem.problem import Problem
from tunekit.problem.reference import condition_of, is_float
from tunekit.records import Varying

_ROOT, _PLACE = "_tunekit_root", "_tunekit_place"
"""Noted on a buffer, as asking the driver takes longer: what it lies in, and where exactly."""
_noted_root = attrgetter(_ROOT)
_KEPT_SHARINGS = 64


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
        self._sharings: dict[Hashable, tuple[Any, ...]] = {}

    def key(self, args: Any) -> Hashable:
        scalars, memory = self._scalars(args), self._memory(args)
        try:
            hash(scalars)
        except (TypeError, ValueError):  # A structure, a vector or a view, which the caller may change later.
            scalars = tuple(map(_frozen, scalars))
        try:
            is_apart = len({*map(_noted_root, memory)}) == len(memory)
        except AttributeError:
            is_apart = _are_apart(memory)
        shared = () if is_apart else self._shared(memory)
        if not self._formed:
            return scalars, shared
        return scalars, shared, *(condition_of(args[i]) for i in self._formed)

    def _shared(self, memory: Sequence[Any]) -> tuple[Any, ...]:
        """`_sharing`, remembered by the places that are noted on the buffers."""
        try:
            places = tuple([None if each is None else each._tunekit_place for each in memory])
        except AttributeError:
            for each in memory:
                if hasattr(each, "get_info") and hasattr(each, "__dict__") and not hasattr(each, _PLACE):
                    _root_of(each)
                    setattr(each, _PLACE, (place_of(each), (each.get_info(PARENT) or each).int_ptr))
            return _sharing(memory)
        if (shared := self._sharings.get(places)) is None:
            if len(self._sharings) >= _KEPT_SHARINGS:
                self._sharings.clear()
            shared = self._sharings[places] = _sharing(memory)
        return shared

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


def _frozen(scalar: Any) -> object:
    """pyopencl also takes the bytes of any other object, such as a `ctypes.c_int`."""
    if kind_of(scalar) == "scalar":
        return condition_of(scalar)
    try:
        return memoryview(scalar).tobytes()
    except TypeError:
        return type(scalar)


def _are_apart(memory: Sequence[Any]) -> bool:
    """Whether each lies in an object of its own. All that use the host's memory count as lying in one."""
    try:
        # What takes no note comes from a pool, and so never uses the host's memory.
        roots = [
            _root_of(each) if hasattr(each, "__dict__") else (each.get_info(PARENT) or each).int_ptr for each in memory
        ]
    except AttributeError:  # Some are no OpenCL memory objects.
        return False
    return len(set(roots)) == len(roots)


def _root_of(memory: Any) -> int:
    notes = memory.__dict__
    if _ROOT not in notes:
        root = memory.get_info(PARENT) or memory
        notes[_ROOT] = HOST if is_hosted(root) else root.int_ptr
    noted: int = notes[_ROOT]
    return noted


def _sharing(memory: Sequence[Any]) -> tuple[Any, ...]:
    """Which of these overlap, are null, and are SVM or host pointers, each with one it meets. Empty if none is."""
    nulls, pointers, first = [], [], dict[int, int]()
    for index, each in enumerate(memory):
        if each is None:
            nulls.append(index)
        elif hasattr(each, "svm_ptr"):
            pointers.append((index, first.setdefault(each.svm_ptr, index)))
    overlapping = overlaps(memory)
    if overlapping and sum(getattr(each, _ROOT, None) == HOST for each in memory) > 1:
        pointers += [(second, first) for first, second in host_overlaps(memory)]
    return (overlapping, tuple(nulls), tuple(pointers)) if overlapping or nulls or pointers else ()


def _picker(positions: Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    if not positions:
        return lambda args: ()
    (only,) = positions
    return lambda args: (args[only],)
