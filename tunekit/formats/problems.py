"""One door to every problem that has a name: a TOML file, a T1 file, a capture or a bundled kernel."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tunekit import registry
from tunekit.errors import InputError, suggest
from tunekit.files import user_path
from tunekit.formats.captures import PROBLEM_FILE, captures_in, is_intercept_capture, no_captures
from tunekit.formats.template import ProblemTemplate, located
from tunekit.problem.arguments import Tolerance
from tunekit.problem.problem import Problem
from tunekit.records import Value

Named = str | os.PathLike[str]


def load_problem(name_or_path: Named, sizes: Mapping[str, Value] | None = None) -> Problem:
    """The problem in a TOML or T1 file or a capture, or a bundled kernel's, with any of its named `sizes` changed."""
    template = _template_of(name_or_path)
    known = template.sizes()
    for name in sizes or ():
        _check_name(name, known, name_or_path)
    return template.problem({name: np.asarray(value).tolist() for name, value in (sizes or {}).items()})


def with_tolerance(problem: Problem, tolerance: Tolerance) -> Problem:
    """Each bound that `tolerance` sets takes the place of the problem's. Any takes the place of a check function."""
    if not (bounds := {name: bound for name, bound in asdict(tolerance).items() if bound is not None}):
        return problem
    return replace(
        problem, check=replace(problem.check, **bounds) if isinstance(problem.check, Tolerance) else tolerance
    )


def parse_sizes(texts: Iterable[str] | None, name_or_path: Named) -> dict[str, Value]:
    """`1024x768` or `m=64,n=32` as named sizes. Values without names go to the problem's sizes in their order."""
    texts = [texts] if isinstance(texts, str) else list(texts or ())
    known = _template_of(name_or_path).sizes() if texts else {}
    sizes: dict[str, Value] = {}
    for text in texts:
        with located(f"--size {text}"):
            for name, word in _pairs(text, list(known), name_or_path):
                _check_name(name, known, name_or_path)
                if name in sizes:
                    raise InputError(f"{name} is given twice")
                sizes[name] = _parse_value(name, word, known[name])
    return sizes


def file_options(name_or_path: Named) -> dict[str, Any]:
    """Those of `strategy`, `budget` and `time_limit_s` that the file states."""
    return _template_of(name_or_path).options()


def sweep_of(name_or_path: Named) -> list[dict[str, Value]]:
    """The `sizes` of each problem in the file's sweep; `[{}]` if it has none."""
    return _template_of(name_or_path).sweep()


def is_folder(name_or_path: Named) -> bool:
    """A bundled kernel's bare name means that kernel, even beside a folder of the same name."""
    name = os.fspath(name_or_path)
    return bool(name) and os.path.isdir(user_path(name)) and name.lower() not in registry.plugins("kernels")  # noqa: PTH112


def _template_of(name_or_path: Named) -> ProblemTemplate:
    path = user_path(name_or_path)
    if is_folder(name_or_path):
        if is_intercept_capture(path):
            from tunekit.formats.intercept_layer import InterceptCapture  # It loads the parser.

            return InterceptCapture(path)
        path = _problem_file(path)
    # Each reader loads pydantic, which a bundled kernel need not wait for.
    if path.suffix.lower() == ".toml":
        from tunekit.formats.toml import TomlFile

        return TomlFile(path)
    if path.suffix.lower() in (".json", ".t1"):
        from tunekit.formats.t1 import T1File

        return T1File(path)
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is not a problem; to tune the kernels that a program launches: tunekit run {path}")
    if str(path).strip().lower() not in registry.plugins("kernels") and (path.suffix or len(path.parts) != 1):
        raise InputError(
            f"{os.fspath(name_or_path)!r} is not a problem; give a .toml file that describes the kernel and its "
            "arguments, a T1 .json file, a folder of captures, or the name of a bundled kernel"
        )
    return _Bundled(str(path))


def _problem_file(folder: Path) -> Path:
    if not (captures := captures_in(folder)):
        raise no_captures(folder)
    if captures != [folder / PROBLEM_FILE]:
        raise InputError(f"{folder} is a folder of captures; name one of them, such as {captures[0]}")
    return captures[0]


class _Bundled(ProblemTemplate):
    def __init__(self, name: str) -> None:
        self.name, self.function = name, registry.load("kernels", name)

    def sizes(self) -> dict[str, Value]:
        return {name: parameter.default for name, parameter in inspect.signature(self.function).parameters.items()}

    def problem(self, sizes: Mapping[str, Value]) -> Problem:
        with located(" ".join([self.name, *(f"{name}={value}" for name, value in sizes.items())])):
            try:
                problem: Problem = self.function(**sizes)
            except (ValueError, TypeError, ArithmeticError) as error:
                if isinstance(error, InputError) or not sizes:
                    raise
                raise InputError(f"these sizes do not suit it: {error}") from error
        return problem


def _check_name(name: str, known: Mapping[str, Value], problem: Named) -> None:
    if name not in known:
        raise InputError(f"{problem} has no size {name!r}; {suggest(name, known)}")


def _pairs(text: str, names: list[str], problem: Named) -> list[tuple[str, str]]:
    if "=" not in text:
        words = re.split("[xX×]", text)
        if len(words) > len(names):
            raise InputError(f"{problem} has {len(names)} size(s)" + f": {', '.join(names)}" * bool(names))
        return list(zip(names, map(str.strip, words), strict=False))
    parts = [part.partition("=") for part in text.split(",") if part.strip()]
    if not all(equals for _, equals, _ in parts):
        raise InputError("name every size or none, as in m=64,n=32 or 64x32")
    return [(name.strip(), word.strip()) for name, _, word in parts]


def _parse_value(name: str, word: str, default: Value) -> Value:
    if isinstance(default, str):
        return word
    if isinstance(default, bool):
        if word.lower() not in ("true", "false", "1", "0"):
            raise InputError(f"{name} takes true or false, not {word!r}")
        return word.lower() in ("true", "1")
    wanted = "a number" if isinstance(default, float) else "a whole number, as in 64x32 or m=64,n=32"
    try:
        return float(word) if isinstance(default, float) else int(word)
    except ValueError:
        raise InputError(f"{name} takes {wanted}, not {word!r}") from None
