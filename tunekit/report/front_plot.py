"""`plot_front`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tunekit.errors import InputError, needs_extra
from tunekit.problem.objective import Objective
from tunekit.search.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_front(result: Result, axes: "Axes | None" = None, *, objectives: Sequence[str] | None = None) -> "Figure":
    """Draw the Pareto front among the other trials, and return the matplotlib figure.

    Args:
        result: Of a search with several objectives.
        axes: Where to draw. By default, in a new figure.
        objectives: The two to draw. By default, the first two.
    """
    if not (isinstance(result, Result) and result.front):
        raise InputError("a front needs the result of a search with several objectives, such as ['time', 'energy']")
    with needs_extra("report", "a plot"):
        from matplotlib.figure import Figure

        from tunekit.report.plots import draw_front
    formulas = [objective.formula for objective in result.summary.wording.goal.objectives]
    wanted = formulas[:2] if objectives is None else [Objective.parse(str(text)).formula for text in objectives]
    if len(wanted) != 2 or not {*wanted} <= {*formulas}:
        raise InputError(f"objectives must be two of {', '.join(formulas)}, not {objectives!r}")
    axes = axes or Figure((6, 4.2), layout="constrained").add_subplot()
    draw_front(axes, result.summary, (formulas.index(wanted[0]), formulas.index(wanted[1])))
    return axes.figure.figure
