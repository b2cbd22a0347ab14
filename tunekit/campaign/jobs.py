"""The problems of a campaign, before they are loaded."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn

from tunekit.campaign.captured import homes_of, load_capture
from tunekit.errors import InputError, TunekitError, TuningError
from tunekit.files import user_path
from tunekit.formats.captures import PROBLEM_FILE, captures_in, is_intercept_capture, no_captures, usage_of
from tunekit.formats.problems import Named, file_options, is_folder, load_problem, parse_sizes, sweep_of, with_tolerance
from tunekit.problem.arguments import Tolerance
from tunekit.problem.problem import Problem, rewrite_names
from tunekit.records import DeviceInfo, Status, Value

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
    capture: Path | None = None
    """Its folder, if it is a capture."""
    device: DeviceInfo | None = None
    """The one kind of device that it is for, if not for all of the campaign's."""

    @property
    def name(self) -> str:
        return f"{self.source} {','.join(f'{name}={value}' for name, value in self.sizes.items())}".strip()

    def advised(self, error: Exception) -> Exception:
        """The error of its search, with what the user can do if the outputs in a capture are the cause."""
        missed = isinstance(error, TuningError) and f" is {Status.wrong}:\nargument" in str(error)
        if not (missed and self.capture and is_intercept_capture(self.capture) and (self.capture / "Post").is_dir()):
            return error
        return TuningError(
            f"the kernel does not give the outputs that were recorded: {error}\nAnother device may round differently, "
            f"or the capture may lack something that the kernel reads. Remove {self.capture / 'Post'} to compare with "
            "this device's own outputs instead."
        )


def jobs_of(
    sources: ProblemSource | Iterable[ProblemSource],
    sizes: Sequence[NamedSizes | str] = (),
    rewrite: bool | Collection[str] | None = None,
    any_local_size: bool = False,
    tolerance: Tolerance | None = None,
) -> list[Job]:
    """One job per problem and shape. A file that cannot be read gives a job that fails, so that the rest still run.

    A folder stands for its captures, the hottest first. `rewrite`, and each bound that `tolerance` sets, override what
    the problems say.
    """
    if isinstance(sources, str) or not isinstance(sources, Iterable):
        sources = [sources]
    sizes = [sizes] if isinstance(sizes, str | Mapping) else sizes
    if not (isinstance(sizes, Sequence) and all(isinstance(each, str | Mapping) for each in sizes)):
        raise InputError("sizes must be a list such as [{'m': 64, 'n': 32}, '128x128']")
    jobs: list[Job] = []
    for source in dict.fromkeys(map(_checked, sources)):
        if isinstance(source, str) and is_folder(source):
            jobs += _captures(user_path(source), sizes, any_local_size)
        elif isinstance(source, str) and _is_captured_file(path := user_path(source)):
            jobs += _captures(path.parent, sizes, any_local_size)
        elif isinstance(source, str):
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
    if tolerance not in (None, Tolerance()):
        jobs = [replace(job, load=partial(_tolerant, job.load, tolerance, bool(job.capture))) for job in jobs]
    if rewrite is None:
        return jobs
    return [replace(job, load=partial(_with_rewrites, job.load, rewrite_names(rewrite))) for job in jobs]


def at_home(jobs: Sequence[Job]) -> list[Job]:
    """For a user who names no device: each capture goes to the one that it was made on, if that is present."""
    homes = homes_of([usage_of(job.capture / PROBLEM_FILE).device if job.capture else "" for job in jobs])
    return [replace(job, device=home) for job, home in zip(jobs, homes, strict=True)]


def _with_rewrites(load: Callable[[], Problem], names: frozenset[str]) -> Problem:
    problem = load()
    return replace(problem, rewrite=names) if isinstance(problem, Problem) else problem


def _tolerant(load: Callable[[], Problem], tolerance: Tolerance, is_capture: bool) -> Problem:
    problem = load()
    if is_capture and problem.check == Tolerance(0, 0):  # It is exact only because no tolerance was given.
        problem = replace(problem, check=Tolerance())
    return with_tolerance(problem, tolerance)


def _is_captured_file(path: Path) -> bool:
    return path.name == PROBLEM_FILE and usage_of(path).launches > 0


def _captures(folder: Path, sizes: Sequence[NamedSizes | str], any_local_size: bool) -> list[Job]:
    jobs = []
    for capture in captures_in(folder):
        home = capture.parent if capture.name == PROBLEM_FILE else capture
        named = _named(str(capture), sizes, partial(load_capture, any_local_size=any_local_size))
        jobs += [replace(job, source=str(home), capture=home) for job in named]
    return jobs or [Job(str(folder), {}, partial(_raise, no_captures(folder)))]


def _checked(source: object) -> Problem | str | Callable[..., Problem]:
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    if isinstance(source, Problem) or callable(source):
        return source
    raise InputError(
        "each problem must be a tunekit.Problem, a function that returns one, a problem file or a bundled kernel's "
        f"name, not {type(source).__name__}"
    )


def _named(source: str, sizes: Sequence[NamedSizes | str], load: Callable[..., Problem] = load_problem) -> list[Job]:
    try:
        given = _combined([parse_sizes(each, source) if isinstance(each, str) else each for each in sizes])
        shapes = _distinct({**swept, **shape} for swept in sweep_of(source) for shape in given)
        options = file_options(source)
    except TunekitError as error:
        return [Job(source, {}, partial(_raise, error))]
    return [Job(source, shape, partial(load, source, shape), options) for shape in shapes]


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
