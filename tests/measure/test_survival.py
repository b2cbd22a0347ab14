"""One bad configuration costs one row, and nothing measured is lost. On a real CPU driver."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import anyio
import numpy as np
import psutil
import pyopencl as cl
import pytest
from hangs import give_up_soon

from tunekit import Config, Problem, Strategy, TunekitError, atune, open_table, tune
from tunekit.measure import pipeline
from tunekit.measure.builders import compile_surely
from tunekit.measure.process import Worker
from tunekit.opencl.outcomes import Compiled, Failure, Lost
from tunekit.records import Status

SOURCE = """
#if MODE == 1
#error this variant does not build
#elif MODE == 6
#pragma clang __debug crash
#endif
kernel void k(volatile global int *out) {
    const int i = get_global_id(0);
    if (MODE == 3) out[(1L << 44) + i] = 1;
    while (MODE == 4 && out[i] != -5) {}
    for (int n = 0; n < (MODE == 5 ? 1 : 3000); n++) out[i] = MODE == 2 ? 0 : i;
}"""
FATES = {0: "ok", 1: "build_failed", 2: "wrong", 3: "crashed", 4: "timeout", 5: "ok"}


@pytest.fixture(autouse=True)
def only_on_a_cpu(device):
    if not device.type & cl.device_type.CPU:
        pytest.skip("crashes and endless loops are for CPU drivers")


def modes(*listed, source=SOURCE):
    return Problem(
        source,
        "k",
        [np.zeros(256, np.int32)],
        256,
        params={"MODE": listed},
        local_size=64,
        expected={0: np.arange(256)},
    )


def fates(result):
    return {trial.config.params["MODE"]: trial.status.value for trial in result.trials}


def with_builders(monkeypatch):
    monkeypatch.setattr(pipeline, "_BUILDER_START_S", 1e-9)
    monkeypatch.setattr(pipeline, "usable_cores", lambda: 3)


def spinning():
    """Child processes that are still using the processor."""
    busy = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            busy += [child] if all(child.cpu_percent(0.05) > 10 for _ in range(20)) else []
    return busy


def test_each_kind_of_failure_costs_its_own_row_and_a_resume_skips_it(tmp_path, monkeypatch, favour):
    favour(MODE=5)
    with_builders(monkeypatch)
    options, asked_s = {"table": tmp_path / "t.jsonl", "timeout_s": 600}, give_up_soon(monkeypatch, launch="MODE 4")
    result = tune(modes(*FATES), "exhaustive", **options)
    assert fates(result) == FATES and result.best.config.params == {"MODE": 5}
    assert "does not build" in next(trial.message for trial in result.trials if trial.status == "build_failed")
    assert "its launch was not finished after 600 s; raise timeout_s (--timeout)" in "".join(
        trial.message for trial in result.trials
    )
    assert not spinning() and 600 <= min(asked_s) <= max(asked_s) < 1200
    again = tune(modes(*FATES), "exhaustive", **options)
    assert fates(again) == FATES and all(trial.reused for trial in again.trials)


def test_a_compiler_that_crashes_costs_one_row(monkeypatch):
    with_builders(monkeypatch)
    assert fates(tune(modes(0, 6, 5), "exhaustive")) in (
        {0: "ok", 6: lost, 5: "ok"} for lost in ("crashed", "build_failed")
    )


def time_out(worker):
    """A tiny timeout would not do: on a busy machine, the reply can come before anyone waits for it."""
    worker.kill()
    raise Lost(Status.timeout, "not finished")


def slow_to_build(doublings):
    """Where MODE is 8, the preprocessor takes twice as long for each further doubling."""
    chain = "".join(f"#define A{n} A{n + 1} A{n + 1}\n" for n in range(doublings))
    return f"{chain}#define A{doublings}\n#if MODE == 8\nA0\n#endif\n{SOURCE}"


def test_an_endless_build_times_out_and_is_told_from_a_launch(monkeypatch):
    asked_s = give_up_soon(monkeypatch, build="MODE 8")
    monkeypatch.setattr("tunekit.measure.pipeline.usable_cores", lambda: 1)
    result = tune(modes(5, 8, source=slow_to_build(60)), "exhaustive", timeout_s=40)
    assert fates(result) == {5: "ok", 8: "timeout"} and asked_s[-1] == 600
    assert "its build was not finished after 600 s" in result.trials[1].message and not spinning()


def test_a_slow_build_is_measured_and_leaves_its_pack(monkeypatch):
    """The builds are real. Only the time that they are given is cut short, as if MODE 8 took a minute."""
    with_builders(monkeypatch)
    call, packs = Worker.call, []

    def slow(self, request, timeout_s):
        builds = getattr(request, "builds", ())
        if any("#define MODE 8\n" in build.source for build in builds):
            packs.append(len(builds))
            if timeout_s <= 60:
                time_out(self)
        return call(self, request, timeout_s)

    monkeypatch.setattr(Worker, "call", slow)
    monkeypatch.setattr("tunekit.measure.pipeline._PACKED_BELOW_S", 1e9)
    result = tune(modes(5, *range(8, 43)), "exhaustive")
    assert set(fates(result).values()) == {"ok"} and len(result.trials) == 36 and packs[-1] == 1


@pytest.mark.parametrize("ever_ends", [True, False])
def test_a_driver_that_compiles_at_the_first_launch_is_not_taken_to_hang(monkeypatch, ever_ends):
    """As if the driver took 20 s to compile MODE 8 in full, and did so again at its launch."""
    call, clock, skipped = Worker.call, time.perf_counter, []

    def late(self, request, timeout_s):
        builds = [*getattr(request, "builds", ()), *(plan.build for plan in getattr(request, "plans", ()))]
        if any("#define MODE 8\n" in build.source for build in builds):
            if not getattr(request, "keep", True):
                skipped.append(20)
                if not ever_ends:
                    time_out(self)
            elif hasattr(request, "plans") and (timeout_s < 45 or not ever_ends):
                time_out(self)
        return call(self, request, timeout_s)

    monkeypatch.setattr(Worker, "call", late)
    monkeypatch.setattr("time.perf_counter", lambda: clock() + sum(skipped))
    monkeypatch.setattr("tunekit.opencl.quirks.compiles_late", lambda platform: True)
    monkeypatch.setattr("tunekit.measure.pipeline.usable_cores", lambda: 1)
    result = tune(modes(5, 8, 9), "exhaustive", timeout_s=10)
    assert fates(result) == {5: "ok", 8: "ok" if ever_ends else "timeout", 9: "ok"}
    assert all(trial.ok or trial.message.startswith("its build") for trial in result.trials)


@pytest.mark.parametrize("cores", [1, 2])
def test_a_time_limit_gives_up_a_build_and_blames_nothing(monkeypatch, tmp_path, cores):
    with_builders(monkeypatch)
    monkeypatch.setattr("tunekit.measure.pipeline.usable_cores", lambda: cores)
    problem = modes(5, 8, 9, source=slow_to_build(60))
    result = tune(problem, "exhaustive", time_limit_s=2.5, timeout_s=1e6, table=tmp_path / "t.db")
    assert result.cut_short and result.best.reference and set(fates(result).values()) == {"ok"}
    assert 8 not in fates(result) and not spinning()


def test_a_strategy_may_abandon_a_build(monkeypatch):
    class Impatient(Strategy):
        def ask(self, count):
            return np.flatnonzero(~self.search.taken)[:count]

        def abandon(self):
            return self.search.space.find([Config({"MODE": 8}, self.search.space.config(0).local_size)])

    with_builders(monkeypatch)
    result = tune(modes(5, 8, 9, 10, source=slow_to_build(60)), Impatient(), timeout_s=1e6)
    assert fates(result) == {5: "ok", 9: "ok", 10: "ok"} and not result.cut_short and not spinning()


def test_a_baseline_that_fails_is_replaced_and_the_user_is_told():
    result = tune(modes(1, 0))
    assert result.baseline.config.params == {"MODE": 0} and "is build_failed" in result.notes[0]


def test_where_the_drivers_choice_crashes_a_small_group_is_the_reference(tmp_path):
    source = """kernel void k(global int *out) {
        const int i = get_global_id(0), size = get_local_size(0);
        out[size != 16 && size != 64 && size != 128 ? (1L << 44) + i : i] = size == 128 ? 0 : i;
    }"""
    problem = Problem(source, "k", [np.zeros(1 << 16, np.int32)], 1 << 16, constraints=["local_x in (16, 64, 128)"])
    result = tune(problem, "rapid", budget=4)
    found = {trial.config.local_size: trial.status for trial in result.trials}
    assert found == {None: "crashed", (16,): "ok", (64,): "ok", (128,): "wrong"}
    assert any("give expected outputs" in note for note in result.notes)

    class Only128(Strategy):
        def ask(self, count):
            return [row for row in self.search.space.find([Config({}, (128,))]) if not self.search.taken[row]]

    # Also when the small group's trial comes from the table, where another strategy left it.
    tune(problem, "rapid", budget=2, table=tmp_path / "t.db")
    resumed = tune(problem, Only128(), table=tmp_path / "t.db")
    assert [trial.status for trial in resumed.trials] == ["crashed", "ok", "wrong"]


@pytest.mark.parametrize("params", [{}, {"A": [1, 2]}])
def test_when_nothing_builds_the_error_holds_the_compilers_message(params):
    with pytest.raises(TunekitError, match=r"(?s):2:.*undeclared_name"):
        tune(
            Problem(
                "kernel void k(global int *o) {\n *o = undeclared_name + A; }",
                "k",
                [np.zeros(1, "i4")],
                1,
                params=params,
            )
        )


def test_a_passing_build_failure_is_retried_but_a_diagnosed_one_is_not():
    def flaky(message):
        outcomes = [Compiled(b"", "", {})]

        def compile_(builds, failures=[Failure(Status.build_failed, message)]):  # noqa: B006, B008
            if failures:
                raise failures.pop()
            return outcomes

        return compile_

    assert isinstance(compile_surely(flaky("cannot open the cache"), None), Compiled)
    assert isinstance(compile_surely(flaky("k.cl:3:9: error: no"), None), Failure)


def test_no_build_runs_during_a_timed_launch_and_packed_variants_stay_apart(monkeypatch):
    with_builders(monkeypatch)
    spans, call = [], Worker.call

    def logged(self, request, timeout_s):
        began = time.perf_counter()
        try:
            return call(self, request, timeout_s)
        finally:
            spans.append((type(request).__name__, began, time.perf_counter(), len(getattr(request, "builds", ()))))

    monkeypatch.setattr(Worker, "call", logged)
    source = """typedef struct { int v; } box;
    constant int offset = V % 8 == 7;
    #define PLUS(a) ((a) + offset)
    inline int value(box b) { return PLUS(b.v); }
    kernel void k(global int *out) { box b = {get_global_id(0)}; out[get_global_id(0)] = value(b); }"""
    result = tune(Problem(source, "k", [np.zeros(8, np.int32)], 8, params={"V": range(50)}, local_size=8), "exhaustive")
    assert sorted(t.config.params["V"] for t in result.trials if t.status == "wrong") == [7, 15, 23, 31, 39, 47]
    assert sum(trial.ok for trial in result.trials) == 44
    builds, timed = [s for s in spans if s[0] == "Compile"], [s for s in spans if s[0] in ("Measure", "Sample")]
    assert max(build[3] for build in builds) > 1 and sum(build[3] for build in builds) == 50
    assert not any(build[1] < launch[2] and launch[1] < build[2] for build in builds for launch in timed)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_event_loop_stays_free_and_cancelling_keeps_what_was_measured(backend):
    table, beats = open_table(None), []

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: atune(modes(0, 4), table=table, timeout_s=600))
            while len(beats) < 150:  # Counted only once the baseline is in, while the endless kernel builds and runs.
                await anyio.sleep(0.01)
                beats.extend(table.entries())
            group.cancel_scope.cancel()

    anyio.run(main, backend=backend)
    (entry,) = table.entries()
    assert entry.winner is None and [trial.status for trial in table.trials(entry.subject)] == ["ok"]
    assert not spinning()


def test_tune_works_inside_a_running_event_loop():
    async def main():
        return tune(modes(5))

    assert anyio.run(main).best.ok


SCRIPT = """
import os, sys, time, numpy as np, tunekit

def stop(progress):
    if len(sys.argv) > 2 and progress.done >= 20:
        print(progress.done, flush=True)
        os.kill(os.getpid(), int(sys.argv[2]))
        time.sleep(1)

source = "kernel void k(global int *o) { o[get_global_id(0)] = 1; }"
options = {"params": {"A": range(1, 51)}, "local_size": 8, "check": lambda *_: True}
problem = tunekit.Problem(source, "k", [np.zeros(999, "i4")], "8 * A", **options)
result = tunekit.tune(problem, "random", table=sys.argv[1], progress=stop)
print(sum(trial.reused for trial in result.trials), len(result.trials))
"""


def all_end(mark):
    """A process that has ended shows no environment, however long it waits to be reaped."""
    for _ in range(600):
        if all((p.info["environ"] or {}).get("MARK") != mark for p in psutil.process_iter(["environ"])):
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("name", "how"), [("t.db", signal.SIGKILL), ("t.jsonl", signal.SIGKILL), ("t.db", signal.SIGINT)]
)
def test_a_killed_script_leaves_no_process_and_resumes(tmp_path, name, how):
    (tmp_path / "script.py").write_text(SCRIPT)  # It has no __main__ guard.
    command, mark = [sys.executable, tmp_path / "script.py", tmp_path / name], f"{os.getpid()}{tmp_path}"
    killed = subprocess.run([*command, str(int(how))], capture_output=True, text=True, env={**os.environ, "MARK": mark})
    assert killed.returncode == -how
    assert all_end(mark)
    with open_table(tmp_path / name) as table:
        assert table.entries()[0].winner is None
    reused, total = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert int(killed.stdout.split()[0]) <= reused < total == 50


def test_a_builder_that_started_early_is_told_its_device(monkeypatch):
    from tunekit.measure import process

    with_builders(monkeypatch)
    monkeypatch.setenv("CL_TUNEKIT_TEST", "no idle worker matches")
    monkeypatch.setattr(process, "_idle", {})
    Worker.start_builders_early(2)
    early = list(process._idle)
    assert set(fates(tune(modes(5, *range(50, 58)), "exhaustive")).values()) == {"ok"}
    assert len(early) == 2 and all(worker.started for worker in early)
