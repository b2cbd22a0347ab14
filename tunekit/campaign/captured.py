"""How a captured launch is tuned: what its search may change, and on which device."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tunekit.errors import DeviceError
from tunekit.formats.captures import refuses_rewrites
from tunekit.formats.problems import load_problem
from tunekit.problem.arguments import Tolerance
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo, Value
from tunekit.space.plan import Build

_ONLY_THE_DRIVERS = "local_x == 0"
"""A constraint that no local size meets, so only the driver's choice is left, which constraints do not apply to.

Setting `local_size = "driver"` would do the same, but would change the launch's key.
"""


def load_capture(capture: str, sizes: dict[str, Value], any_local_size: bool) -> Problem:
    """With rewrites on, unless its file says otherwise."""
    problem = load_problem(capture, sizes)
    if not (problem.rewrites or refuses_rewrites(Path(capture))):
        problem = replace(problem, rewrite=True)
    if problem.check == Tolerance() and not (problem.values or problem.expected or any_local_size):
        problem = replace(problem, check=Tolerance(0, 0))  # On a CPU, a local size alone can change a last bit.
    if not isinstance(problem.kernel, str):
        return problem
    if any_local_size:
        return _with_local_size_searched(problem)
    if (
        problem.main.searched
        and not (problem.first_local_size or problem.right_at_every_size)
        and _may_see_groups(problem)
    ):
        return replace(problem, constraints=[*problem.constraints, _ONLY_THE_DRIVERS])
    return problem


def homes_of(named: Sequence[str]) -> list[DeviceInfo | None]:
    """For the name or identity of each capture's device: that device if it is present, or else the default one.

    All are None if the default device will do.
    """
    if not any(named):
        return [None] * len(named)
    from tunekit.devices import describe, list_devices, select

    present = list_devices()
    try:
        default = describe(select())
    except DeviceError:  # The search will say so, if it comes to need that device.
        default = None
    listed = [*reversed(present), *filter(None, [default])]  # Of several with one name, the last here stays.
    known = {name.lower(): each for each in listed for name in (each.name, each.identity)}
    homes = [known.get(name.strip().lower(), default) for name in named]
    return [None] * len(named) if None in homes or set(homes) == {default} else homes


def _with_local_size_searched(problem: Problem) -> Problem:
    """Its own local size becomes the one to beat. One that follows from parameters is searched with them."""
    local = problem.main.local_size or ()
    if problem.main.searched or any(formula.names for formula in local):
        return problem
    return replace(problem, local_size=None, baseline_local_size=[formula.extent({}) for formula in local] or None)


def _may_see_groups(problem: Problem) -> bool:
    from tunekit.formats.any_driver import may_see_groups  # It loads the parser.

    text = problem.text(problem.first_params)
    build = Build("", text, problem.macros_of(problem.first_params, text), tuple(problem.options), ())
    return may_see_groups(build.code, problem.main.kernel)
