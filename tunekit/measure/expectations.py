"""Turns a problem's `expected` into what a bench takes: functions are called here, and kernels get a plan."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tunekit.errors import InputError
from tunekit.opencl.workload import ReferenceRun, Wanted
from tunekit.problem.expected import AllOutputs, ReferenceKernel, check_output, holds_for_any_data, source_of
from tunekit.problem.problem import Problem
from tunekit.records import Launch
from tunekit.source.text import digest
from tunekit.space.plan import Build, Plan

HostCopies = Callable[[], list[Any]]
"""Gives the arguments, with a new NumPy array for each buffer and image."""


class Expectations(NamedTuple):
    """As in `Workload`."""

    expected: dict[int, Wanted]
    unchanged: list[int]
    references: list[ReferenceRun]


def expectations_of(problem: Problem, host_copies: HostCopies) -> Expectations:
    found, sharing = Expectations({}, [], []), dict[int, list[int]]()
    for position, wanted in problem.outputs.items():
        sharing.setdefault(id(wanted), []).append(position)
    for positions in sharing.values():
        wanted = problem.outputs[positions[0]]
        source, is_whole = source_of(wanted), isinstance(wanted, AllOutputs)
        if isinstance(source, ReferenceKernel):
            found.references.append(ReferenceRun(_plan(problem, source), tuple(positions), is_whole))
        elif not callable(source):
            values = None if wanted is None else np.asarray(wanted)
            found.expected.update(dict.fromkeys(positions, Wanted(values, computed=False)))
        elif not is_whole:
            _add(found, problem, dict.fromkeys(positions, _called(source, host_copies())))
        elif (outputs := _called(source, copies := host_copies())) is None:  # It writes them, as a kernel does.
            before = host_copies()
            changed = {i: copies[i] for i in positions if _differ(copies[i], before[i])}
            found.unchanged.extend(position for position in positions if position not in changed)
            _add(found, problem, changed)
        elif isinstance(outputs, Mapping) and outputs:
            _add(found, problem, outputs)
        else:
            raise InputError(
                f"the expected function gave {type(outputs).__name__}, which does not say what it stands for; return "
                "the outputs by position, as in {2: a @ b}, or give the function a position: expected={2: function}"
            )
    return found


def _called(function: Callable[..., Any], args: list[Any]) -> Any:
    try:
        return function(*args)
    except Exception as error:
        raise InputError(
            f"the expected function, given the {len(args)} arguments in order, raised {error!r}"
        ) from error


def _differ(after: Any, before: Any) -> bool:
    return isinstance(after, np.ndarray) and after.tobytes() != before.tobytes()


def _add(found: Expectations, problem: Problem, outputs: Mapping[int, Any]) -> None:
    for position, values in outputs.items():
        if holds_for_any_data(values):
            raise InputError(f"the expected function gave {values!r} for argument {position}; return its right output")
        check_output(position, values, problem.args, problem.check)
        found.expected[position] = Wanted(np.asarray(values), computed=True)


def _plan(problem: Problem, kernel: ReferenceKernel) -> Plan:
    name, text, macros, args, whole, local, offset, variables = problem.reference_launches[kernel]
    options = tuple(problem.options)
    build = Build(digest(text, macros, options, name), text, macros, options, (name,))
    return Plan(build, (Launch(name, args, whole, local, offset),), variables)
