"""`tunekit.run` and `tunekit.profile` around code that knows nothing of them."""

import gc
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit.errors import InputError
from tunekit.runtime.programs.allowance import Allowance
from tunekit.runtime.programs.profile import KernelUse, LaunchUse, Profile
from tunekit.runtime.programs.settings import RunSettings
from tunekit.runtime.programs.summary import run_text
from tunekit.strategies.random import Random

SOURCE = """
kernel void hot(global const int *a, global int *out, int n, int step) {
    int i = get_global_id(0);
    for (int j = 0; j < n; j++) out[i] = out[i] * 3 + a[(i + j) % 64] + step;
}
kernel void grouped(global int *out) { out[get_global_id(0)] += get_local_id(0) + 1; }
kernel void talks(global int *out) { if (out[0] == 123456789) printf("hello"); }
"""
LAUNCHES = 20


def program(device, n=20000, steps=range(LAUNCHES)):
    queue = cl.CommandQueue(context := cl.Context([device]))
    kernels = {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}
    a, out = (cla.to_device(queue, np.arange(64, dtype=np.int32)) for _ in range(2))
    for step in steps:
        kernels["hot"].set_args(a.data, out.data, np.int32(n), np.int32(step))
        cl.enqueue_nd_range_kernel(queue, kernels["hot"], (64,), (8,))
    kernels["grouped"](queue, (64,), None, out.data)
    kernels["talks"](queue, (64,), None, out.data)
    return (out + 1).get().tolist()


def by_name(report):
    return {kernel.kernel: kernel for kernel in report.profile.kernels}


def test_a_profile_covers_every_launch_and_changes_nothing(device, capsys):
    call = cl.Kernel.__call__
    with tunekit.profile() as report:
        got = program(device)
    assert got == program(device) and cl.Kernel.__call__ is call
    kernels, profile = by_name(report), report.profile
    assert {name: kernel.launches for name, kernel in kernels.items()} == {
        "hot": 20,
        "grouped": 1,
        "talks": 1,
        "axpb": 1,
    }
    assert [kernel.device_ms for kernel in profile.kernels] == sorted(
        (k.device_ms for k in profile.kernels), reverse=True
    )
    assert (
        kernels["hot"].tunable and "get_local_id" in kernels["grouped"].tuning and "printf" in kernels["talks"].tuning
    )
    assert profile.transfers == 3 and profile.builds >= 1 and profile.kernel_ms > 0 and profile.transfer_ms > 0
    assert Profile.from_dict(profile.to_dict()) == profile
    assert capsys.readouterr().err.strip() == report.text


def test_queues_keep_times_and_still_pass_for_pyopencls(queue):
    with tunekit.profile(quiet=True):

        class Own(cl.CommandQueue):
            def __init__(self, context):
                cl.CommandQueue.__init__(self, context)

        class Plain(cl.CommandQueue):
            pass

        made = [kind(queue.context) for kind in (cl.CommandQueue, Own, Plain)]
        made.append(cl.CommandQueue(context=queue.context, properties=None))
        assert all(each.properties & cl.command_queue_properties.PROFILING_ENABLE for each in made)
        assert all(isinstance(each, cl.CommandQueue | None) for each in (*made, queue))
        assert cl.CommandQueue.from_int_ptr(queue.int_ptr) == queue
    assert not cl.CommandQueue(queue.context).properties


def test_its_memory_does_not_grow_with_the_launches(device):
    with tunekit.profile(quiet=True) as report:
        queue = cl.CommandQueue(context := cl.Context([device]))
        kernel, out = cl.Kernel(cl.Program(context, SOURCE).build(), "grouped"), cla.zeros(queue, 1, np.int32)
        tracemalloc.start()
        sizes = []
        for _ in range(3):
            for _ in range(2000):
                kernel(queue, (1,), (1,), out.data).wait()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert by_name(report)["grouped"].launches == 6000 and sizes[2] - sizes[0] < 20_000


def test_a_run_tunes_after_the_block_and_the_next_applies_the_winner(device, favour, tmp_path, monkeypatch):
    favour("restrict", "constants")
    table, right = tmp_path / "t.db", program(device)
    with tunekit.run(table, tune_for=60, budget=12, only="hot", quiet=True) as first:
        assert program(device) == right
        assert tunekit.open_table(table).entries() == []
    (use,) = by_name(first)["hot"].sizes
    assert use.tuned_now and use.varying_scalars == [3] and use.speedup == pytest.approx(4)
    monkeypatch.setattr("tunekit.measure.hosts.WorkerHost.__init__", lambda *_: pytest.fail("a trial ran"))
    with tunekit.run(table, only="hot", quiet=True) as second:
        assert program(device) == right
    (use,) = by_name(second)["hot"].sizes
    assert use.applied and "+constants" in use.answer and second.profile.tuning_ms == 0
    with tunekit.run(
        table, tune_for=0, quiet=True
    ) as third:  # Its constant no longer holds, and nothing may be checked.
        got = program(device, n=7)
    assert got == program(device, n=7) and not by_name(third)["hot"].sizes[0].applied


def test_a_scalar_that_only_alternates_gets_a_winner_for_each_value(device, favour, tmp_path):
    favour("constants")
    table, steps = tmp_path / "t.db", [1, 2] * 10
    with tunekit.run(table, tune_for=60, budget=12, only="hot", quiet=True):
        program(device, steps=steps)
    winners = [entry.winner for entry in tunekit.open_table(table).entries()]
    assert len({winner.best.source_digest for winner in winners}) == 2 and not any(w.varying.scalars for w in winners)
    with tunekit.run(table, tune_for=0, only="hot", quiet=True) as second:
        program(device, steps=steps[::-1])
    (use,) = by_name(second)["hot"].sizes
    assert use.applied and "+constants" in use.answer and "some calls" not in use.answer
    for others in (steps[::-1], [1, 2, 3, 4, 1, 2]):
        with tunekit.run(table, tune_for=0, only="hot", quiet=True):
            got = program(device, steps=others)
        assert got == program(device, steps=others)


def test_a_search_that_the_allowance_stops_blames_no_configuration(device, tmp_path):
    with tunekit.run(tmp_path / "t.db", tune_for=0.7, quiet=True):
        program(device)
    table = tunekit.open_table(tmp_path / "t.db")
    assert [trial for entry in table.entries() for trial in table.trials(entry.subject) if not trial.ok] == []


def test_a_search_that_never_advances_is_left_until_it_gets_longer(device, tmp_path, monkeypatch):
    from types import SimpleNamespace

    slices = []

    def stalled(device, varying, slice_s, *rest):
        slices.append(slice_s)
        trial = tunekit.Trial(tunekit.Config(), tunekit.Status.ok, (1.0,))
        return SimpleNamespace(cut_short=True, best=trial, baseline=trial, notes=())

    monkeypatch.setattr("tunekit.runtime.programs.spending._search", stalled)
    for seconds, searched in ((20, 2), (20, 2), (60, 3)):
        with tunekit.run(tmp_path / "t.db", tune_for=seconds, only="hot", quiet=True) as report:
            program(device)
        assert len(slices) == searched and "give a longer --tune-for" in by_name(report)["hot"].sizes[0].answer


def test_a_skipped_kernel_and_a_block_that_fails_are_not_tuned(device, tmp_path):
    with tunekit.run(tmp_path / "t.db", tune_for=60, skip=["h*", "axpb"], quiet=True):
        program(device)
    with pytest.raises(EOFError), tunekit.run(tmp_path / "t.db", tune_for=60, quiet=True) as report:
        program(device)
        raise EOFError
    assert by_name(report)["hot"].launches == LAUNCHES and tunekit.open_table(tmp_path / "t.db").entries() == []


def test_options_that_children_could_not_be_given_are_converted_or_refused(tmp_path):
    with tunekit.run(tmp_path / "t.db", budget=np.int64(3), tune_for=np.float32(0.5), quiet=True):
        inherited = RunSettings.loads(os.environ["TUNEKIT_RUN"])
    assert (inherited.budget, inherited.tune_for) == (3, 0.5)
    with pytest.raises(InputError, match="by its name"), tunekit.run(tmp_path / "t.db", strategy=Random()):
        pytest.fail("the block ran")


def test_captures_are_problems_within_their_size_and_replace_nothing(device, tmp_path):
    with tunekit.profile(tmp_path / "captures", quiet=True) as report:
        program(device)
    problem = tunekit.load_problem(next(each for each in report.captures if each.name.startswith("hot")))
    assert (problem.name, problem.args[0].tolist(), problem.args[2]) == ("hot", list(range(64)), 20000)
    with pytest.raises(InputError, match="not empty"), tunekit.profile(tmp_path / "captures"):
        pytest.fail("the block ran")
    with tunekit.profile(tmp_path / "small", capture_bytes=100, quiet=True) as report:
        program(device)
    assert report.captures == []


def test_a_capture_keeps_the_groups_that_its_local_memory_is_sized_for(queue, tmp_path):
    source = "kernel void k(global int *x, local int *t) { t[get_local_id(0)] = 1; x[get_global_id(0)] += t[0]; }"
    with tunekit.profile(tmp_path, quiet=True) as report:
        own, program = cl.CommandQueue(queue.context), cl.Program(queue.context, source).build()
        cl.Kernel(program, "k")(own, (8,), (2,), cl.Buffer(queue.context, 1, 32), cl.LocalMemory(8)).wait()
    assert [each.extent({}) for each in tunekit.load_problem(report.captures[0]).main.local_size] == [2]


def test_arguments_that_were_set_between_two_blocks_are_the_ones_used(queue, favour, tmp_path):
    favour("restrict")
    program = cl.Program(queue.context, "kernel void k(global int *a, global int *b, int n) { *b = *a + n; }").build()
    kernel, (a, b) = cl.Kernel(program, "k"), (cla.to_device(queue, np.int32([n])) for n in (1, 0))

    def block(*args):
        with tunekit.run(tmp_path / "t.db", tune_for=60, quiet=True), cl.CommandQueue(queue.context) as own:
            if args:
                kernel.set_args(*args)
            cl.enqueue_nd_range_kernel(own, kernel, (1,), (1,))
        return b.get()[0]

    assert block(a.data, b.data, np.int32(1)) == block(a.data, b.data, np.int32(1)) == 2
    kernel.set_arg(2, np.int32(6))
    assert block() == 7


def test_a_block_within_a_block_takes_over(device):
    with tunekit.profile(quiet=True) as outer:
        with tunekit.profile(quiet=True) as inner:
            program(device, n=1)
        program(device, n=1)
    assert by_name(outer)["hot"].launches == by_name(inner)["hot"].launches == LAUNCHES


def test_processes_share_one_allowance(tmp_path):
    settings = RunSettings(tune_for=5)
    first, second = (Allowance(settings, lambda: tmp_path, lambda s=s: s) for s in (2.0, 1.0))
    assert (first.left_s(), second.left_s(), first.left_s()) == (3, 2, 2)


CHILD = """
import multiprocessing, sys
def work():
    import numpy as np, pyopencl as cl, pyopencl.array as cla
    queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
    program = cl.Program(context, "kernel void child(global int *x) { x[get_global_id(0)]++; }").build()
    cl.Kernel(program, "child")(queue, (8,), None, cla.to_device(queue, np.arange(8, dtype=np.int32)).data).wait()
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        (process := multiprocessing.get_context(method).Process(target=work)).start()
        process.join()
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.apply(work)
    import tunekit.devices
    work()
"""


def test_child_processes_are_covered(device, tmp_path, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", device.platform.name)
    (tmp_path / "child.py").write_text(CHILD)
    with tunekit.profile(quiet=True) as report:
        subprocess.run([sys.executable, tmp_path / "child.py"], check=True)
    assert [(kernel.kernel, kernel.launches, kernel.tunable) for kernel in report.profile.kernels] == [
        ("child", 5, True)
    ]


@pytest.mark.parametrize(("device_ms", "saving"), [(10, "save 30.0 of 40.0 ms"), (500, "save 30.0 of 530.0 ms")])
def test_a_busy_machine_does_not_inflate_the_time_saved(device_ms, saving):
    use = LaunchUse("k-0", [64], None, 10, device_ms, speedup=4, applied=4, gain_ms=3)
    assert saving in run_text(Profile([KernelUse("k", "0", "device", "0:0", sizes=[use])]), "t.db")
