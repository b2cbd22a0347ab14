"""Draws a comparison of strategies."""

from pathlib import Path

import numpy as np

from tunekit.comparison import Against, Comparison
from tunekit.errors import InputError, how_to_install


def check_plot(path: Path) -> None:
    """Refuse a plot that could not be saved, before any time goes into the searches."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise InputError(f"the plot needs matplotlib; pass --no-plot, or install {how_to_install('report')}") from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot save a plot as {path}; name a .png, .svg or .pdf file")
    if not path.parent.is_dir():
        raise InputError(f"cannot save the plot: there is no folder {path.parent}")


def save_plot(comparison: Comparison, path: Path) -> None:
    """Mean quality against measurements and against time, with the middle half of the seeds shaded."""
    check_plot(path)
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.4), layout="constrained")
    labels: dict[Against, str] = {
        "measurements": "Configurations measured",
        "seconds": "Seconds, from the recorded costs" if comparison.replayed else "Seconds",
    }
    panels = figure.subplots(1, 2, sharey=True)
    for panel, (against, label) in zip(panels, labels.items(), strict=True):
        end = comparison.end(against)
        points = np.linspace(0, end, 400) if against == "seconds" else np.arange(1, end + 1)
        for name in comparison.runs:
            quality = comparison.quality(name, against, points)
            [line] = panel.step(points, quality.mean(axis=0), where="post", label=name)
            low, high = np.quantile(quality, [0.25, 0.75], axis=0)
            panel.fill_between(points, low, high, step="post", color=line.get_color(), alpha=0.18, linewidth=0)
        panel.set(xlabel=label, xlim=(0, end), ylim=(0, 1.02))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel(comparison.quality_label, parse_math=False)
    panels[0].legend(loc="lower right", title="Mean, and middle half of the seeds")
    figure.suptitle(comparison.title, parse_math=False)
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
