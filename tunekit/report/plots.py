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

from tunekit.report.analysis import TunedProblem
from tunekit.search.readings import QUANTITY, UNIT, has_value, samples_of, scaled, value_of

LEADERS = 6
_BLUE, _PALE, _ORANGE = "#2563b0", "#9db8dc", "#d9701a"
_MAX_DOTS, _MAX_BARS, _MAX_TICKS = 400, 10, 11
_LABEL = f"{QUANTITY}, {UNIT}"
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


def _best_so_far(axes: Axes, tuned: TunedProblem) -> str | None:
    if len(tuned.working) < 2:
        return None
    clock = tuned.clock_s()
    when = np.arange(1.0, len(tuned.working) + 1) if clock is None else clock
    order = np.argsort(when, kind="stable")
    when, times = when[order], tuned.values[order]
    best = np.minimum.accumulate(times)
    steps = np.r_[0, np.flatnonzero(np.diff(best)) + 1]
    steps = np.r_[steps[_spread(len(steps), _MAX_DOTS)], len(best) - 1]
    dots = _spread(len(times), _MAX_DOTS)
    axes.plot(when[dots], times[dots], ".", color=_PALE, markersize=3.5)
    axes.step(when[steps], best[steps], where="post", color=_BLUE, linewidth=1.6)
    baseline = tuned.winner.baseline if tuned.winner and tuned.speedup else None
    if baseline:
        axes.axhline(value_of(baseline), color=_ORANGE, linewidth=1, linestyle="--")
    axes.set(xlabel="working trials" if clock is None else "seconds of tuning", ylabel=_LABEL, yscale="log")
    axes.xaxis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=_PLAIN)
    _plain_ticks(axes.yaxis, *axes.get_ylim())
    shown = "Dots are trials" if len(dots) == len(times) else f"Dots are {len(dots)} of the trials"
    return shown + ("; the dashed line is the baseline." if baseline else ".")


def _local_sizes(axes: Axes, tuned: TunedProblem) -> str | None:
    if (grid := tuned.grid()) is None:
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
    return "Best time at each size, relative to the fastest; blank if untried or failed." + " ★ won." * starred


def _importance(axes: Axes, tuned: TunedProblem) -> str | None:
    shares = list(tuned.importance().items())[:_MAX_BARS]
    if len(shares) < 2 or shares[0][1] < 0.01:
        return None
    axes.barh(range(len(shares)), [share for _, share in shares], 0.62, color=_BLUE)
    _rows(axes, [name for name, _ in shares])
    axes.set_xlim(0, max(1.05 * shares[0][1], 0.1))
    axes.xaxis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=PercentFormatter(1, 0))
    axes.set_xlabel("variation explained")
    return "How much of the variation in log time each explains alone, among the trials made."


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
        axes.plot(samples, heights, ".", color=_PALE, markersize=5)
        axes.plot([value_of(trial)] * 2, [row - 0.3, row + 0.3], color=_BLUE, linewidth=2)
    _rows(axes, list(ranks))
    slowest = max(map(value_of, ranks.values()))
    if spiked := axes.get_xlim()[1] > 2 * slowest:
        axes.set_xlim(0.9 * min(min(samples_of(trial)) for trial in ranks.values()), 1.5 * slowest)
    axes.xaxis.set(major_locator=MaxNLocator(5, steps=_ROUND), major_formatter=_PLAIN)
    axes.set_xlabel(_LABEL)
    return (
        "Launches in the final race, around each one's place in the ranking."
        + " Spikes lie beyond the edge." * bool(spiked)
    )


def _rows(axes: Axes, names: Sequence[str]) -> None:
    labels = [name if name.isprintable() else ascii(name) for name in names]
    axes.set_yticks(range(len(names)), [label if len(label) <= 20 else label[:19] + "…" for label in labels])
    axes.set_ylim(max(len(names), 4) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _plain_ticks(axis: Any, low: float, high: float) -> None:
    """On a logarithmic axis, whose own labels are made with mathtext."""
    steps = (1,) if high > 300 * low else (1, 2, 5)
    locator = LogLocator(subs=steps) if high > 6 * low else MaxNLocator(6, steps=_ROUND)
    axis.set(major_locator=locator, major_formatter=_PLAIN, minor_locator=NullLocator())


def _spread(count: int, most: int) -> Any:
    """Up to `most` indices, evenly from first to last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
