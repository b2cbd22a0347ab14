from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tunekit
from tunekit.measure import watchdog
from tunekit.measure.watchdog import Watchdog
from tunekit.opencl import quirks
from tunekit.records import DeviceInfo, Status

DESKTOP = DeviceInfo("a GPU", compute_units=16, may_drive_display=True)


def plan(local, whole=1 << 20):
    return SimpleNamespace(launches=[SimpleNamespace(global_size=(whole,), local_size=local and (local,))])


def skipped(guard, whole=1 << 20):
    return [local for local in (1, 2, 4, 8, 64, 256, None) if guard.objection(plan(local, whole))]


def test_small_groups_of_a_long_launch_are_skipped():
    guard = Watchdog(DESKTOP)
    assert skipped(guard) == []
    guard.note(plan(None), 100.0)
    assert skipped(guard) == [1, 2]
    assert "about 6.4 s" in guard.objection(plan(1)).message
    assert skipped(guard, whole=16) == []
    guard.note(plan(4), 600.0)
    assert skipped(guard) == [1]


def test_nothing_is_skipped_without_a_display_or_below_what_has_been_survived():
    headless, desktop = Watchdog(replace(DESKTOP, may_drive_display=False)), Watchdog(DESKTOP)
    for guard in (headless, desktop):
        guard.note(plan(None), 5000.0)
    assert (skipped(headless), skipped(desktop)) == ([], [1, 2, 4, 8])


@pytest.mark.parametrize(
    ("name", "timeout", "may"),
    [("H100", False, False), ("RTX 4070", True, True), ("gfx90a:xnack-", None, False), ("gfx1100", None, True)],
)
def test_which_gpus_may_drive_a_display(name, timeout, may):
    extensions = "" if timeout is None else "cl_nv_device_attribute_query"
    assert (
        quirks.may_drive_display(SimpleNamespace(name=name, extensions=extensions, kernel_exec_timeout_nv=timeout))
        == may
    )


def test_a_skipped_row_is_measured_once_the_watchdog_is_off(monkeypatch, tmp_path):
    monkeypatch.setattr(watchdog, "LIMIT_MS", 0.0)
    monkeypatch.setattr(
        watchdog.Watchdog, "note", lambda self, plan, ms: self._is_on and self._fastest_ms.update({64: 1})
    )
    source = "kernel void k(global int *y) { y[get_global_id(0)] = 1; }"
    problem, statuses = tunekit.Problem(source, "k", [np.zeros(4, np.int32)], 4), []
    for setting in "10":
        monkeypatch.setenv("TUNEKIT_WATCHDOG", setting)
        result = tunekit.tune(problem, strategy="exhaustive", table=tmp_path / "t.db")
        statuses.append(sorted(trial.status for trial in result.trials))
    assert statuses == [[Status.ok, *[Status.timeout] * 3], [Status.ok] * 4]
