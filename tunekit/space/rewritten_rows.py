"""Adds rewrites to a space, as columns: parameters × combinations of rewrites × the local sizes that suit each."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tunekit.records import REWRITE, Size, Value
from tunekit.source.rewrites.interface import Settings, launch_range, pins
from tunekit.space.generator import Generator
from tunekit.space.legality import GroupRules, KernelLimits
from tunekit.space.space import Integers, Rows, Space

_MOST_ROWS = 1_000_000
"""Past this many rewritten rows, the unlikeliest combinations are left out."""
_FEWEST_COMBINATIONS = 4
_FULL_GROUP, _GROUPS_PER_UNIT = 64, 16
"""Smaller groups are listed only for a range too small to give each compute unit so many full ones."""
_LARGEST_GROUPS = {1: 2048, 2: 1024, 3: 512}
"""By rank. The sizes of three dimensions are many, and the largest seldom win."""
_NARROWEST = 4
_TELLING_RANGE = (1 << 20, 1 << 19, 1 << 18)
"""Combinations that do the same to this range do the same to any."""


class _Part(NamedTuple):
    """Each of these rows of parameters, with each of these combinations, in each of these local sizes."""

    parents: Rows
    combinations: Rows
    sizes: Integers
    global_size: Size


def add_rewrites(
    generator: Generator, plain: Space, combinations: Sequence[Settings], limits: KernelLimits | None
) -> Space:
    """The rows of `plain` stay first, in their order."""
    parts, complete = _within_limit(list(_parts(generator, plain, combinations)), len(combinations)), True
    if not parts:
        return plain
    columns = [_rows(part) for part in parts]
    parents, chosen, local, whole = (np.concatenate(column) for column in zip(*columns, strict=True))
    if len(parents) > _MOST_ROWS:
        kept = np.sort(np.random.default_rng(0).choice(len(parents), _MOST_ROWS, replace=False))
        parents, chosen, local, whole, complete = parents[kept], chosen[kept], local[kept], whole[kept], False
    own = generator.params.codes[parents]
    legal = generator.meets_size_constraints(Space(plain.values, own, local), limits)
    values, codes = _columns(combinations)
    assert plain.global_size is not None
    ranks = np.r_[np.zeros(len(plain), np.int32), chosen[legal] + 1]
    return replace(
        plain,
        values={**plain.values, **values},
        codes=np.c_[np.r_[plain.codes, own[legal]], codes[ranks]],
        local=np.r_[plain.local, local[legal]],
        global_size=np.r_[plain.global_size, whole[legal]],
        complete=plain.complete and complete,
        rewrite_ranks=ranks,
        pinned=np.array([False, *map(pins, combinations)])[ranks],
    )


def _parts(generator: Generator, plain: Space, combinations: Sequence[Settings]) -> Iterator[_Part]:
    params, main = generator.params, generator.problem.main
    assert params.global_size is not None
    # A local size that is not searched follows from the parameters, or from the kernel's own requirement.
    fixed = np.zeros_like(params.local) if plain.searches_local else plain.local
    shapes, members = np.unique(np.c_[params.global_size, fixed], axis=0, return_inverse=True)
    active, rank = generator.column([main.when], params)[:, 0].astype(bool), len(main.global_size)
    alike: dict[object, list[int]] = defaultdict(list)
    for index, settings in enumerate(combinations):
        alike[launch_range(settings, _TELLING_RANGE[:rank]), pins(settings)].append(index)
    for number, shape in enumerate(shapes.tolist()):
        parents = np.flatnonzero((members.ravel() == number) & active)
        for indices in alike.values() if len(parents) else ():
            settings = combinations[indices[0]]
            whole, padded = launch_range(settings, tuple(shape[:rank]))
            rules = replace(generator.rules, non_uniform=False, padded=padded)
            given = generator.problem.first_local_size if plain.searches_local else tuple(shape[rank:])
            sizes = _suitable(rules, whole, generator.device.compute_units).tolist() if plain.searches_local else []
            if given and any(given) and rules.allow(whole, given) and list(given) not in sizes:
                sizes.append(list(given))
            if (plain.searches_local or not any(shape[rank:])) and not (padded or pins(settings)):
                sizes.append([0] * rank)  # The driver's choice.
            yield _Part(parents, np.array(indices), np.array(sizes, np.int32).reshape(-1, rank), whole)


def _suitable(rules: GroupRules, whole: Size, compute_units: int) -> Integers:
    """The legal local sizes less the hopeless ones, as each is listed for thousands of combinations."""
    sizes = rules.list(whole, powers_of_two=rules.padded)
    totals = sizes.prod(axis=1)
    smallest = min(math.prod(whole) // (compute_units * _GROUPS_PER_UNIT), _FULL_GROUP)
    wide = (sizes[:, 0] >= min(_NARROWEST, whole[0], max(smallest, 1))) if len(whole) > 1 else True
    suitable: Integers = sizes[(totals >= smallest) & (totals <= _LARGEST_GROUPS[len(whole)]) & wide]
    return suitable


def _within_limit(parts: list[_Part], count: int) -> list[_Part]:
    rows = np.zeros(count, np.int64)
    for part in parts:
        rows[part.combinations] += len(part.parents) * len(part.sizes)
    kept = max(int(np.searchsorted(rows.cumsum(), _MOST_ROWS, side="right")), _FEWEST_COMBINATIONS)
    cut = (part._replace(combinations=part.combinations[part.combinations < kept]) for part in parts)
    return [part for part in cut if len(part.combinations) and len(part.sizes)]


def _rows(part: _Part) -> tuple[Rows, Rows, Integers, Integers]:
    shape = len(part.parents), len(part.combinations), len(part.sizes)
    parent, combination, size = np.indices(shape, np.int32).reshape(3, -1)
    whole = np.broadcast_to(part.global_size, (len(size), len(part.global_size)))
    return part.parents[parent], part.combinations[combination], part.sizes[size], whole


def _columns(combinations: Sequence[Settings]) -> tuple[dict[str, tuple[Value, ...]], Integers]:
    """Each column's values, the first of which is off; and the codes of no rewrite, then of each combination."""
    used: dict[str, set[Value]] = defaultdict(set)
    for settings in combinations:
        for name, value in settings.items():
            used[name].add(value)
    values = {name: (type(min(on))(), *sorted(on)) for name, on in used.items()}
    lookups = [(name, {value: code for code, value in enumerate(listed)}) for name, listed in values.items()]
    codes = [[0] * len(lookups)]
    codes += [[code[settings[name]] if name in settings else 0 for name, code in lookups] for settings in combinations]
    return {REWRITE + name: listed for name, listed in values.items()}, np.array(codes, np.uint8)
