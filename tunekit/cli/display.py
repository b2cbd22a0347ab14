"""What the command line shows. Results go to standard output, and progress to standard error."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from tunekit.result import Progress, Result

SHOWN = 5


def print_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(title), overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000, highlight=False).print(table)


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """A `progress` callback that draws a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = [
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left  {task.fields[best]}"),
    ]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=None, best="")

        def show(progress: Progress) -> None:
            best = f"best {progress.best.time_ms:.4g} ms" if progress.best else ""
            if any(trial.reused for trial in progress.trials):  # They took no time, and would spoil the estimate.
                bar.reset(task, completed=progress.done)
            bar.update(
                task, description=progress.subject.kernel, completed=progress.done, total=progress.total, best=best
            )

        yield show


def print_result(result: Result) -> None:
    subject, baseline = result.subject, result.baseline
    print(f"{subject.kernel}, global size {'×'.join(map(str, subject.global_size))}, on {subject.device.name}")
    ranked = [(rank, t) for rank, t in enumerate(result.ranked, 1) if rank <= SHOWN or t.config == baseline.config]
    rows = [
        (
            rank,
            f"{trial.config}{' (baseline)' * (trial.config == baseline.config)}",
            f"{trial.time_ms:.4g}",
            f"{baseline.time_ms / trial.time_ms:.2f}×",
            *(f"{value:,.1f}" if value >= 100 else f"{value:.3g}" for value in result.metrics(trial).values()),
        )
        for rank, trial in ranked
    ]
    print_rows(("#", "Configuration", "ms", "Speed-up", *result.figures), rows)
    untuned = "the driver's choice" if not (baseline.config.params or baseline.config.local_size) else "the baseline"
    if result.best.config == baseline.config:
        print(f"Winner: {untuned}; nothing was faster by more than the noise.")
    else:
        print(f"Winner: {result.best.config}, {result.speedup:.2f}× as fast as {untuned}.")
    counts = Counter(trial.status.value for trial in result.trials if not trial.ok)
    counts["from the table"] = sum(trial.reused for trial in result.trials)
    details = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    print(
        f"Tried {len(result.trials):,} of {result.space_size:,} configurations in {result.elapsed_s:.2f} s"
        + (f" ({details})." if details else ".")
    )
    for note in result.notes:
        print(f"Note: {note}.")
