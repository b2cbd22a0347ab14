"""The problems of a campaign, before they are loaded."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NoReturn

from tunekit.errors import InputError, TunekitError
from tunekit.formats.problems import Named, file_options, load_problem, parse_sizes, sweep_of
from tunekit.problem.problem import Problem
from tunekit.records import Value

NamedSizes = Mapping[str, Value]
ProblemSource = Problem | Named | Callable[[], Problem]


@dataclass(frozen=True)
class Job:
    """A problem whose arrays are made only when its turn comes."""

    source: str
    """The name of its file, kernel or function."""
    sizes: Mapping[str, object]
    load: Callable[[], Problem]
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options that its file states."""

    @property
    def name(self) -> str:
        return f"{self.source} {','.join(f'{name}={value}' for name, value in self.sizes.items())}".strip()


def jobs_of(sources: ProblemSource | Iterable[ProblemSource], sizes: Sequence[NamedSizes | str] = ()) -> list[Job]:
    """One job per problem and shape. A file that cannot be read gives a job that fails, so that the rest still run."""
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [sources]
    sizes = [sizes] if isinstance(sizes, str | Mapping) else sizes
    if not (isinstance(sizes, Sequence) and all(isinstance(each, str | Mapping) for each in sizes)):
        raise InputError("sizes must be a list such as [{'m': 64, 'n': 32}, '128x128']")
    jobs: list[Job] = []
    for source in dict.fromkeys(map(_checked, sources)):
        if isinstance(source, str):
            jobs += _named(source, sizes)
        elif isinstance(source, Problem):
            if sizes:
                raise InputError("sizes cannot change a tunekit.Problem; give a file, a bundled kernel or a function")
            jobs.append(Job(source.name, source.sizes, partial(lambda problem: problem, source)))
        else:
            if any(isinstance(each, str) for each in sizes):
                raise InputError("a function takes its sizes as mappings, such as {'m': 64, 'n': 32}")
            name = getattr(getattr(source, "func", source), "__name__", "problem")
            for shape in _combined(sizes):  # type: ignore[arg-type]
                call = partial(source, **shape)
                plain = {key: value for key, value in call.keywords.items() if isinstance(value, Real | str)}
                jobs.append(Job(name, plain, call))
    if not jobs:
        raise InputError("a campaign needs at least one problem")
    return jobs


def _checked(source: object) -> Problem | str | Callable[..., Problem]:
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    if isinstance(source, Problem) or callable(source):
        return source
    raise InputError(
        "each problem must be a tunekit.Problem, a function that returns one, a problem file or a bundled kernel's "
        f"name, not {type(source).__name__}"
    )


def _named(source: str, sizes: Sequence[NamedSizes | str]) -> list[Job]:
    try:
        given = _combined([parse_sizes(each, source) if isinstance(each, str) else each for each in sizes])
        shapes = _distinct({**swept, **shape} for swept in sweep_of(source) for shape in given)
        options = file_options(source)
    except TunekitError as error:
        return [Job(source, {}, partial(_raise, error))]
    return [Job(source, shape, partial(load_problem, source, shape), options) for shape in shapes]


def _combined(shapes: Sequence[NamedSizes]) -> list[NamedSizes]:
    """Shapes that set the same size are alternatives. Those that have none in common apply together."""
    groups: list[tuple[set[str], list[NamedSizes]]] = []
    for shape in shapes:
        overlapping = [group for group in groups if not group[0].isdisjoint(shape)]
        groups = [group for group in groups if group not in overlapping]
        names = set(shape).union(*(names for names, _ in overlapping))
        groups.append((names, [*(each for _, others in overlapping for each in others), shape]))
    combined: list[NamedSizes] = [{}]
    for _, alternatives in groups:
        combined = [{**so_far, **shape} for so_far in combined for shape in alternatives]
    return _distinct(combined)


def _distinct(shapes: Iterable[NamedSizes]) -> list[NamedSizes]:
    return list({repr(sorted(shape.items())): shape for shape in shapes}.values())


def _raise(error: TunekitError) -> NoReturn:
    raise error
