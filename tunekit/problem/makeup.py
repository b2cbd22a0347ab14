"""A problem's keys taken apart. No look-up that hits needs this, so it may cost more than the keys do."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tunekit.errors import InputError
from tunekit.problem.arguments import kind_of
from tunekit.problem.keys import form_of, macros_key, subject_of
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo, Makeup, Value
from tunekit.source.essence import essence_digest, files_digest
from tunekit.source.text import digest, expand_and_list


def makeup_of(problem: Problem, baseline: Mapping[str, Value], twin: Makeup | None = None) -> Makeup:
    """A source that a function writes is known by the text that it gives for the `baseline` parameters.

    `twin` is that of a problem with the same `Subject.code`, if one is at hand.
    """
    kinds = [kind_of(argument) for argument in problem.args]
    forms = [kind if kind in ("scalar", "local") else form_of(a) for kind, a in zip(kinds, problem.args, strict=True)]
    return Makeup(
        source=twin.source if twin and not callable(problem.source) else _source(problem, baseline),
        options=" ".join(" ".join(problem.options).split()),
        parameters=tuple(sorted(problem.values)),
        rewrite=bool(problem.rewrites),
        ranges=_ranges(problem),
        arguments=digest(forms, problem.config_id),
    )


def files_digest_of(problem: Problem, baseline: Mapping[str, Value]) -> int:
    """Of the files as a C program has them, before any include is put in place."""
    text = problem.text(baseline)
    if not callable(problem.source):
        with suppress(InputError):
            expanded, files = expand_and_list(problem.source, problem.include_folders)
            if expanded == text:  # Otherwise a file has been edited since, and is not what was tuned.
                return files_digest(files)
    return files_digest([text])


def _source(problem: Problem, baseline: Mapping[str, Value]) -> str:
    """Which macros there are, and how they are derived, is as much a part of the program as its text."""
    return digest(essence_digest(problem.text(baseline)), macros_key(problem))


def _ranges(problem: Problem) -> str:
    """The launch's own key with the rest blanked out, so that it covers whatever that does.

    Offsets go as well, as the run-time tuner files equal slices of one range as one launch.
    """
    blank = copy.copy(problem)
    blank.source, blank.options, blank.rewrites = str, [], frozenset()  # The key takes no text from a function.
    blank.macros, blank.derived = None, dict.fromkeys(["any"] * bool(problem.derived), "")  # With any, sizes count.
    blank.stages = tuple(replace(stage, offset=None) for stage in problem.stages)
    return subject_of(blank, DeviceInfo(""), ()).launch
