"""A problem's plots, as SVG images whose size does not grow with the number of trials."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from tunekit.records import Trial
from tunekit.report.analysis import TunedProblem
from tunekit.search.summary import FRONT, Summary
from tunekit.space.space import Floats
from tunekit.tables.readings import has_value, samples_of, scaled, value_of

LEADERS = 6
_BLUE, _PALE, _ORANGE, _GREY = "#2563b0", "#9db8dc", "#d9701a", "#8a929c"
_MAX_DOTS, _MAX_BARS, _MAX_TICKS = 400, 10, 11
_WIDE = 6
"""Values that span more than this factor get a logarithmic axis."""
_ROUND = [1, 2, 5, 10]
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names come from the user.
    "svg.fonttype": "none",
    "svg.hashsalt": "tunekit",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929c",
    "axes.formatter.useoffset": False,
    "xtick.color": "#4a525c",
    "ytick.color": "#4a525c",
}
_PLAIN = FuncFormatter(lambda value, _: f"{value:.6g}")


class Plot(NamedTuple):
    title: str
    caption: str
    uri: str


def plots_of(tuned: TunedProblem) -> list[Plot]:
    """Those for which it has the data."""
    drawings: list[tuple[str, Callable[[Axes, TunedProblem], str | None]]] = [
        (FRONT, draw_front),
        ("Best so far", _best_so_far),
        ("Local sizes", _local_sizes),
        ("What matters", _importance),
        ("Finalists", _finalists),
    ]
    plots = []
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        for title, draw in drawings if tuned.working else ():
            figure, svg = Figure((3.5, 2.6), layout="constrained"), io.BytesIO()
            if caption := draw(figure.add_subplot(), tuned):
                figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
                plots.append(
                    Plot(title, caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())
                )
    return plots


def draw_front(axes: Axes, summary: Summary, pair: tuple[int, int] = (0, 1)) -> str | None:
    """Two of the objectives against each other. Returns a caption, if there is a front."""
    if not summary.front:
        return None
    wording, winner, front = summary.wording, summary.winner, {trial.config: trial for trial in summary.front}
    trials = {trial.config: trial for trial in summary.trials if trial.ok and trial.values} | front
    others = [trial for config, trial in trials.items() if config not in front]

    def plot(shown: Sequence[Trial], marker: str, label: str, **style: Any) -> None:
        if points := sorted([trial.values[index] for index in pair] for trial in shown):
            axes.plot(*np.array(points)[_spread(len(points), _MAX_DOTS)].T, marker, label=label, **style)

    plot([trial for trial in others if trial.meets_limits], ".", "beaten", color=_PALE, markersize=4)
    plot([trial for trial in others if not trial.meets_limits], "x", "outside the limits", color=_GREY, markersize=3)
    is_flat = len(wording.goal.objectives) == 2
    plot(summary.front, "o-" if is_flat else "o", "front", color=_BLUE, markersize=4, linewidth=1)
    if winner and winner.baseline and (baseline := trials.get(winner.baseline.config)):
        plot([baseline], "s", "baseline", color=_ORANGE, markerfacecolor="none", markersize=7)
    if winner and (best := trials.get(winner.best.config)):
        plot([best], "*", "winner", color="black", markeredgecolor="white", markersize=12)
    for axis, set_scale, index in zip((axes.xaxis, axes.yaxis), (axes.set_xscale, axes.set_yscale), pair, strict=True):
        values = [trial.values[index] for trial in trials.values()]
        axis.set_label_text(_printable(wording.label(wording.goal.objectives[index].formula)), parse_math=False)
        if 0 < _WIDE * min(values) < max(values):
            set_scale("log")
            _plain_ticks(axis, min(values), max(values))
        else:
            axis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=_PLAIN)
    axes.legend(fontsize="small", handletextpad=0.3, labelspacing=0.25, framealpha=0.6)
    return "No trial beats one of the front in every objective." + " The first two are shown." * (not is_flat)


def _best_so_far(axes: Axes, tuned: TunedProblem) -> str | None:
    if len(tuned.working) < 2 or not tuned.inside.any():
        return None
    clock = tuned.clock_s()
    when = np.arange(1.0, len(tuned.working) + 1) if clock is None else clock
    order = np.argsort(when, kind="stable")
    when, scores, inside = when[order], tuned.values[order], tuned.inside[order]
    best = np.minimum.accumulate(scores[inside])
    steps = np.r_[0, np.flatnonzero(np.diff(best)) + 1]
    steps = np.r_[steps[_spread(len(steps), _MAX_DOTS)], len(best) - 1]
    dots = _spread(len(scores), _MAX_DOTS)
    within, outside = dots[inside[dots]], dots[~inside[dots]]
    axes.plot(when[within], _values(tuned, scores[within]), ".", color=_PALE, markersize=3.5)
    if len(outside):
        axes.plot(when[outside], _values(tuned, scores[outside]), "x", color=_GREY, markersize=3)
    ends = np.r_[when[inside][steps[:-1]], when[-1]]
    axes.step(ends, _values(tuned, best[steps]), where="post", color=_BLUE, linewidth=1.6)
    baseline = tuned.wording.value(tuned.winner.baseline) if tuned.winner and tuned.winner.baseline else None
    if baseline is not None:
        axes.axhline(baseline, color=_ORANGE, linewidth=1, linestyle="--")
    axes.set(xlabel="working trials" if clock is None else "seconds of tuning", ylabel=_label(tuned))
    axes.xaxis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=_PLAIN)
    if tuned.has_ratios:
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis, *axes.get_ylim())
    shown = "Dots are trials" if len(dots) == len(scores) else f"Dots are {len(dots)} of the trials"
    shown += ", and crosses are outside the limits" * bool(len(outside))
    return shown + ("." if baseline is None else "; the dashed line is the baseline.")


def _local_sizes(axes: Axes, tuned: TunedProblem) -> str | None:
    if not tuned.has_ratios or (grid := tuned.grid()) is None:
        return None
    ratios = grid.values / np.nanmin(grid.values)
    worst = float(np.clip(np.nanmax(ratios), 1.05, 20))
    image = axes.imshow(ratios, "viridis_r", LogNorm(1, worst), aspect="auto", interpolation="none", origin="lower")
    x, y, *_ = *((tuned.winner and tuned.winner.best.config.local_size) or (0,)), 1
    if starred := x in grid.xs and y in grid.ys:
        axes.plot(grid.xs.index(x), grid.ys.index(y), "*", color="black", markeredgecolor="white", markersize=11)
    for axis, extents, name in ((axes.xaxis, grid.xs, "local x"), (axes.yaxis, grid.ys, "local y")):
        ticks = range(0, len(extents), -(-len(extents) // (_MAX_TICKS if axis is axes.yaxis else 7)))
        axis.set_ticks(ticks, [str(extents[tick]) for tick in ticks])
        axis.set_label_text(name)
    bar = axes.figure.colorbar(image, extend="max" if np.nanmax(ratios) > worst else "neither", pad=0.02)
    _plain_ticks(bar.ax.yaxis, 1, worst)
    bar.ax.yaxis.set_major_formatter(lambda value, _: f"{value:.3g}×")
    shown = "Best time at each size, relative to the fastest"
    if not tuned.wording.is_speed:
        shown = f"Best {tuned.wording.objective.formula} at each size, as a factor behind the best of all"
    blank = "untried or failed" if tuned.wording.goal.is_time else "none there could win"
    return f"{shown}; blank if {blank}." + " ★ won." * starred


def _importance(axes: Axes, tuned: TunedProblem) -> str | None:
    shares = list(tuned.importance().items())[:_MAX_BARS]
    if len(shares) < 2 or shares[0][1] < 0.01:
        return None
    axes.barh(range(len(shares)), [share for _, share in shares], 0.62, color=_BLUE)
    _rows(axes, [name for name, _ in shares])
    axes.set_xlim(0, max(1.05 * shares[0][1], 0.1))
    axes.xaxis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=PercentFormatter(1, 0))
    axes.set_xlabel("variation explained")
    varied = f"{'log' if tuned.has_ratios else 'the rank by'} {tuned.wording.objective.formula}"
    return f"How much of the variation in {varied} each explains alone, among the trials made."


def _finalists(axes: Axes, tuned: TunedProblem) -> str | None:
    if tuned.winner is None or not tuned.winner.finalists:
        return None
    raced = {trial.config: trial for trial in tuned.winner.finalists if has_value(trial) and len(samples_of(trial)) > 1}
    ranks = {
        f"#{place}": scaled(raced[row.config], row.value / value_of(raced[row.config]))
        for place, row in enumerate(tuned.ranking.confirmed[:LEADERS], 1)
        if row.config in raced and row.samples
    }
    if not ranks:
        return None
    for row, trial in enumerate(ranks.values()):
        samples = np.sort(samples_of(trial))[_spread(len(samples_of(trial)), 60)]
        heights = row + np.random.default_rng(row).uniform(-0.18, 0.18, len(samples))
        axes.plot(_values(tuned, samples), heights, ".", color=_PALE, markersize=5)
        axes.plot(_values(tuned, [value_of(trial)] * 2), [row - 0.3, row + 0.3], color=_BLUE, linewidth=2)
    _rows(axes, list(ranks))
    slowest = max(map(value_of, ranks.values()))
    if spiked := tuned.has_ratios and not tuned.wording.objective.is_maximised and axes.get_xlim()[1] > 2 * slowest:
        axes.set_xlim(0.9 * min(min(samples_of(trial)) for trial in ranks.values()), 1.5 * slowest)
    axes.xaxis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=_PLAIN)
    axes.set_xlabel(_label(tuned))
    shown = "Launches" if tuned.wording.is_speed else "Samples"
    return (
        f"{shown} in the final race, around each one's place in the ranking."
        + " Spikes lie beyond the edge." * bool(spiked)
    )


def _values(tuned: TunedProblem, scores: Floats | Sequence[float]) -> list[float]:
    """The right way up."""
    return [tuned.wording.objective.value(score) for score in scores]


def _label(tuned: TunedProblem) -> str:
    return _printable(tuned.wording.label(tuned.wording.objective.formula))


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _rows(axes: Axes, names: Sequence[str]) -> None:
    labels = list(map(_printable, names))
    axes.set_yticks(range(len(names)), [label if len(label) <= 20 else label[:19] + "…" for label in labels])
    axes.set_ylim(max(len(names), 4) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _plain_ticks(axis: Any, low: float, high: float) -> None:
    """On a logarithmic axis, whose own labels are made with mathtext."""
    steps = (1,) if high > 300 * low else (1, 2, 5)
    locator = LogLocator(subs=steps) if high > _WIDE * low else MaxNLocator(6, steps=_ROUND)
    axis.set(major_locator=locator, major_formatter=_PLAIN, minor_locator=NullLocator())


def _spread(count: int, most: int) -> Any:
    """Up to `most` indices, evenly from first to last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
