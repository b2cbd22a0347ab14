"""A profile in words: where the time went, and what a run's tuning has gained."""

from collections.abc import Sequence

from tunekit.problem.objective import Goal
from tunekit.records import shown_size
from tunekit.runtime.programs.profile import KernelUse, LaunchUse, Profile
from tunekit.tables.goals import named
from tunekit.tables.views import columns

_SHOWN_ROWS = 25
_LONGEST_NOTE = 150
_TIME = Goal()
_AMPLE_S = 60
"""Enough for nearly any one search."""
_MINOR_SHARE = 0.1
"""Below this share of the wall time, faster kernels would hardly be noticed."""


def time_split(profile: Profile) -> list[tuple[str, float, float]]:
    """Each use of the program's time, with its milliseconds and its share."""
    launches = sum(kernel.launches for kernel in profile.kernels)
    parts = {
        f"Kernels ({launches:,} launches)": profile.kernel_ms,
        f"Transfers ({profile.transfers:,})": profile.transfer_ms,
        f"Builds ({profile.builds:,})": profile.build_ms,
        "Host": profile.host_ms,
    }
    return [(name, time_ms, time_ms / (profile.wall_ms or 1)) for name, time_ms in parts.items()]


def verdict(profile: Profile) -> str:
    if not profile.kernels:
        return "The program made no launch through pyopencl."
    if profile.kernel_ms < _MINOR_SHARE * profile.wall_ms:
        share = profile.kernel_ms / profile.wall_ms
        return f"Kernels take only {share:.1%} of this program's time, so tuning them can gain little."
    return (
        f"{profile.share(sum(k.device_ms for k in profile.kernels if k.tunable)):.0%} of the kernel time can be tuned."
    )


def profile_text(profile: Profile) -> str:
    rows = [("Kernel", "Launches", "Device ms", "Share", "Device", "Can be tuned")]
    for kernel in profile.kernels[:_SHOWN_ROWS]:
        rows.append((kernel.kernel, *_figures(profile, kernel), kernel.device, _short(kernel.tuning)))
    split = [
        ("Time", "ms", "Share"),
        *((name, f"{ms:,.1f}", f"{share:.1%}") for name, ms, share in time_split(profile)),
    ]
    split.append(("All", f"{profile.wall_ms:,.1f}", ""))
    lines = [columns(rows), *_more(len(profile.kernels), "kernels"), ""] if profile.kernels else []
    return "\n".join([*lines, columns(split), verdict(profile)])


def run_text(profile: Profile, table: str, read_tables: Sequence[str] = (), goal: Goal = _TIME) -> str:
    if not (launches := profile.launches):
        return "tunekit: tuned nothing, as the program completed no launch through pyopencl"
    rows = [("Kernel", "Global", "Launches", "Device ms", "Share", "Speed-up", "Answer")]
    for kernel, use in launches[:_SHOWN_ROWS]:
        speedup, size = f"{use.speedup:.2f}×" if use.speedup else "", shown_size(tuple(use.global_size)) or "others"
        rows.append((kernel.kernel, size, *_figures(profile, use), speedup, _short(use.answer or "left as it is")))
    uses = [use for _, use in launches]
    tuned, found = sum(use.tuned_now for use in uses), sum(bool(use.speedup) for use in uses)
    covered = profile.share(sum(use.device_ms for use in uses if use.speedup))
    saved_ms = sum(use.saved_ms for use in uses)
    before_ms = sum(use.device_ms + use.saved_ms * bool(use.applied) for use in uses)
    done = f"tuned {tuned} of {len(uses)} distinct launches; the table is {table}"
    read = " or ".join([table, *read_tables])
    winners = "winners" if goal == _TIME else f"winners for {named(str(goal))}"
    # Times with cold caches are not those of the program's launches, which may find theirs warm.
    effect = f"add {-saved_ms:,.1f} to" if saved_ms < 0 else f"save {saved_ms:,.1f} of"
    effect += f" {before_ms:,.1f} ms per run{' if caches are cold' * goal.cold_cache}"
    return "\n".join(
        [
            columns(rows),
            *_more(len(launches), "launches"),
            f"tunekit: {done if tuned else f'tuned nothing; {found} of {len(uses)} distinct launches were in {read}'}",
            f"tunekit: {winners} cover {covered:.0%} of the device time, and {effect}; "
            f"tuning took {profile.tuning_ms / 1e3:.2f} s",
            *_advice(uses),
        ]
    )


def _advice(uses: Sequence[LaunchUse]) -> list[str]:
    count = sum(use.unfinished for use in uses)
    return [
        f"tunekit: {count} search(es) ran out of time, so the next run will tune again; "
        f"to finish sooner, run once with --tune-for {_AMPLE_S * count}"
    ] * bool(count)


def _figures(profile: Profile, use: KernelUse | LaunchUse) -> tuple[str, str, str]:
    return f"{use.launches:,}", f"{use.device_ms:,.2f}", f"{profile.share(use.device_ms):.1%}"


def _more(count: int, what: str) -> list[str]:
    return [f"and {count - _SHOWN_ROWS:,} more {what}"] * (count > _SHOWN_ROWS)


def _short(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_NOTE else f"{line[: _LONGEST_NOTE - 3]}..."
