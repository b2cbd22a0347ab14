"""The keys under which a problem is stored. They are part of the table formats: a change makes every table miss."""

import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tunekit.problem.arguments import Image, Sampler, Scratch, Tolerance, kind_of
from tunekit.problem.formulas import Formula
from tunekit.problem.problem import Problem, Stage
from tunekit.records import REWRITE, DeviceInfo, Size, Subject
from tunekit.source.text import digest
from tunekit.targets import target_of

_DEPTH = 4
"""How far to follow what a check function holds, which may be the function itself."""


def subject_of(problem: Problem, device: DeviceInfo, global_size: Size) -> Subject:
    """The parameters' values and the constraints are left out, so that adding candidates reuses what exists."""
    text = "" if callable(problem.source) else problem.text({})
    options = " ".join(problem.options).split()
    columns = [*sorted(problem.values), *[REWRITE] * bool(problem.rewrites)]
    code = digest(text, options, [stage.kernel for stage in problem.stages], columns, *macros_key(problem))
    ranges = [(s.args, _keys(s.global_size), *_local_key(problem, s), s.offset, s.when.key) for s in problem.stages]
    # Without parameters, the key holds only what a wrapped kernel can know at run time.
    sizes = sorted(problem.sizes.items()) if problem.values or problem.derived else []
    # With them, it holds the buffers' sizes: a tile that suits one inner dimension may be wrong for another.
    kinds = [(kind_of(arg), _nbytes(arg)) if problem.values else kind_of(arg) for arg in problem.args]
    launch = digest(code, device.identity, ranges, kinds, sizes, problem.config_id)
    arguments = [problem.variables[i].key if i in problem.variables else form_of(a) for i, a in enumerate(problem.args)]
    config_id = problem.config_id or "_".join(map(str, (problem.name, *global_size, launch[:8])))
    return Subject(
        id=digest(launch, arguments, sorted(problem.outputs), check_key(problem)),
        launch=launch,
        code=code,
        label=f"{config_id}_{target_of(device).model}_MP{device.compute_units}",
        kernel=problem.name,
        device=device,
        global_size=global_size,
        sizes=problem.sizes,
        operation=problem.operation,
    )


def for_objective(subject: Subject, objective: str) -> Subject:
    """Its trials and winner are filed apart. It keeps its launch, as what is right is so for any objective."""
    if objective == subject.objective:
        return subject
    return replace(subject, id=digest(subject.id, objective), objective=objective)


def check_key(problem: Problem) -> object:
    return astuple(problem.check) if isinstance(problem.check, Tolerance) else _function(problem.check)


def function_key(function: Any) -> object:
    """Of a function that gives expected outputs."""
    if isinstance(function, partial):
        return function_key(function.func), _held([function.args, function.keywords], None, 0)
    owner = getattr(function, "__self__", function)
    state = _held(getattr(owner, "__dict__", None), None, 0) if not isinstance(owner, ModuleType) else None
    call = type(function).__call__
    return _function(call if isinstance(call, FunctionType) else function), state


def macros_key(problem: Problem) -> list[object]:
    """Empty for a problem that chooses and derives none. What a function gives is covered by `Problem.stamp`."""
    derived = sorted(
        (name, "" if callable(spec) else "".join(str(spec).split())) for name, spec in problem.derived.items()
    )
    chosen = None if problem.macros is None else sorted(problem.macros)
    return [(chosen, derived)] if derived or chosen is not None else []


def _local_key(problem: Problem, stage: Stage) -> tuple[list[object], bool]:
    """A program's launch with a local size of its own is one launch, whether or not a search may replace that size."""
    if stage.searched and problem.first_local_size:
        return [float(extent) for extent in problem.first_local_size], False
    return _keys(stage.local_size or ()), stage.searched


def _keys(formulas: Sequence[Formula]) -> list[object]:
    return [formula.key for formula in formulas]


def _nbytes(argument: Any) -> int | None:
    """Of the caller's memory, equal for a NumPy array and for the pyopencl array or buffer that stands for it."""
    if kind_of(argument) != "buffer" or isinstance(argument, Scratch):
        return None
    return getattr(argument, "nbytes", getattr(argument, "size", None))


def form_of(argument: Any) -> object:
    """An argument's type and shape; for a scalar, its value too."""
    if isinstance(argument, Image):
        return form_of(argument.data), argument.channels, argument.normalized, *filter(None, [argument.order])
    if isinstance(argument, Scratch | Sampler):
        return astuple(argument)
    kind = kind_of(argument)
    if kind == "scalar":
        return np.asarray(argument).dtype.str, str(argument)
    if hasattr(argument, "dtype"):
        return argument.dtype.descr, argument.shape
    return kind, getattr(argument, "size", None)


def _function(function: Any, depth: int = 0) -> object:
    """What a check function does, as far as its code and the data and helpers that it holds tell."""
    code = getattr(function, "__code__", function)
    if not isinstance(code, CodeType):
        return re.sub(r" at 0x\w+", "", repr(function))
    held = [*(getattr(function, "__defaults__", None) or ()), getattr(function, "__kwdefaults__", None)]
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # Its variable has no value yet.
            held.append(cell.cell_contents)
    scope = getattr(function, "__globals__", {})
    held += [*code.co_consts, *(scope.get(name) for name in code.co_names)]
    return code.co_code, code.co_names, [_held(value, scope, depth) for value in held]


def _held(value: Any, scope: object, depth: int) -> object:
    """None for what may differ between two runs of one script, such as a module's state or an object's address."""
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return None if value.dtype.hasobject else zlib.crc32(np.ascontiguousarray(value).view(np.uint8).data)
    if depth < _DEPTH and isinstance(value, tuple | list | dict):
        return [_held(each, scope, depth + 1) for each in (value.items() if isinstance(value, dict) else value)]
    if depth < _DEPTH and (
        isinstance(value, CodeType) or (isinstance(value, FunctionType) and value.__globals__ is scope)
    ):
        return _function(value, depth + 1)
    return None
