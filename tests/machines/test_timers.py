"""Timers that count other units, give nothing, or count a compiler's work: a real driver's, with its stamps changed."""

import math
import statistics
import time

import numpy as np
import pyopencl as cl
import pytest

import tunekit
from tunekit.opencl import clock
from tunekit.opencl.first_launches import FirstLaunches
from tunekit.opencl.outcomes import Failure, Passed
from tunekit.opencl.timing import Timer
from tunekit.records import Status

SOURCE = """kernel void k(global uint *y) {
    uint x = get_global_id(0);
    for (int i = 0; i < 2000; i++) x = (x ^ x >> 7) * 0x85EBCA6Bu + i;
    y[get_global_id(0)] = x;
}"""


def tuned(queue, **options):
    problem = tunekit.Problem(SOURCE, "k", [np.zeros(256, np.uint32)], 256)
    return tunekit.tune(problem, device=queue, budget=3, seed=0, **options)


@pytest.fixture
def restamp(queue, monkeypatch):
    if clock.tick_ns(queue.context, queue.device) != 1:
        pytest.skip("this driver's own timer is odd")
    real = cl.Event.get_profiling_info
    monkeypatch.setattr(clock, "_tick_ns", {})
    monkeypatch.setattr(clock, "_MOST_S", 60)  # It looks until it is sure, however busy the machine is.
    monkeypatch.setattr(clock, "_CLOSE_LOOK", 1.05)
    return lambda change: monkeypatch.setattr(cl.Event, "get_profiling_info", lambda e, w: change(real(e, w), w))


def test_an_honest_timer_is_cleared_without_a_build(queue, restamp, monkeypatch):
    monkeypatch.setattr(clock, "check_kernels", None)
    assert clock.tick_ns(queue.context, queue.device) == 1


@pytest.mark.parametrize("tick_ns", [125 / 3, 1000, 0.25])
def test_other_units_are_corrected(queue, restamp, tick_ns):
    spans = []
    restamp(lambda ns, what: spans.append(ns) or int(ns / tick_ns))
    result = tuned(queue)
    assert clock.tick_ns(queue.context, queue.device) == pytest.approx(tick_ns, rel=0.2)
    assert any("counts ticks of" in note for note in result.notes)
    true_ms = [(end - start) / 1e6 for end, start in zip(spans[::2], spans[1::2], strict=True)]
    for sample_ms in result.best.samples_ms:
        assert any(math.isclose(sample_ms, each, rel_tol=0.2) for each in true_ms)


def refuse(ns, what):
    raise cl.RuntimeError("clGetEventProfilingInfo failed: PROFILING_INFO_NOT_AVAILABLE")


@pytest.mark.parametrize("change", [lambda ns, what: 0, lambda ns, what: what - cl.profiling_info.QUEUED, refuse])
def test_the_wall_clock_stands_in_for_a_timer_that_gives_nothing(queue, restamp, change):
    restamp(change)
    result = tuned(queue)
    assert len(result.trials) == 3 and all(trial.ok for trial in result.trials)
    assert any("timed by the wall clock" in note for note in result.notes)


@pytest.mark.parametrize("held_up", [0, 1, 3])
def test_a_host_that_is_held_up_does_not_blur_the_tick(monkeypatch, held_up):
    now, readings = [0], []

    def read(submit):
        before, ended = now[0], now[0] + 20_000
        now[0] = ended + (50_000_000 if len(readings) == held_up else 5_000)
        readings.append(clock._Reading(before, ended * 3 // 125, now[0]))
        return readings[-1]

    monkeypatch.setattr(clock, "_read", read)
    least, most = clock._tick_bounds(lambda: type("Event", (), {"wait": lambda self: None})(), 1.01)
    assert statistics.mean([least, most]) == pytest.approx(125 / 3, rel=0.01) and len(readings) < 500


def test_a_compile_inside_the_first_time_does_not_hide_the_fastest(queue, monkeypatch):
    real, seen = Timer.time, set()

    def told(self, batch, *args, **options):
        times = real(self, batch, *args, **options)
        for place, plan in enumerate(getattr(enqueue, "args", [None])[-1] for enqueue in batch):
            if plan:
                local = plan.launches[0].local_size
                times[place] = (1.0 if local == (8,) else 2.3) + 92 * (local not in seen)
                seen.add(local)
        return times

    monkeypatch.setattr(Timer, "time", told)
    problem = tunekit.Problem(SOURCE, "k", [np.zeros(16, np.uint32)], 16)
    result = tunekit.tune(problem, device=queue, strategy="exhaustive")
    assert result.best.config.local_size == (8,)
    assert max(trial.time_ms for trial in result.trials) < 3


def confirm(first_ms, second_ms, never_believed=False):
    asked = []

    def again(places):
        asked.extend(places)
        return [second_ms[place] for place in places]

    return FirstLaunches(2.0, never_believed).confirmed([Passed(each) for each in first_ms], again), asked


@pytest.fixture
def frozen(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", lambda: 0.0)


def test_an_honest_driver_pays_for_one_second_launch(frozen):
    times = [2.5, 900.0, 40.0, 300.0, 12.0]
    assert confirm(times, times) == ([Passed(each) for each in times], [2])


def test_launches_too_short_to_hold_a_compile_are_believed(frozen):
    assert FirstLaunches(0.01, False).confirmed([Passed(0.9)], None) == [Passed(0.9)]


def test_a_driver_that_has_misled_is_doubted_for_less(frozen):
    confirmed, _ = confirm([94.0, 9.0, 95.0, 200.0], [2.3, 1.5, 2.0, 110.0])
    assert [each.time_ms for each in confirmed] == [2.3, 1.5, 2.0, 110.0]


def test_a_second_launch_may_fail_or_give_no_time(frozen):
    failure = Failure(Status.launch_failed, "refused")
    assert confirm([2.0, 3.0], [failure, math.nan], never_believed=True)[0] == [failure, Passed(3.0)]
