"""What users come for, small enough to run on every driver."""

import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit.kernels.library import Library
from tunekit.runtime import Tuner

SOURCE = """kernel void rows(global const float *a, global float *sums, int n) {
    const int row = get_global_id(0);
    sums[row] = 0;
    for (int i = 0; i < n; i++) sums[row] += a[row * n + i];
}"""
PROGRAM = f'''
import numpy as np, pyopencl as cl, pyopencl.array as cla
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
kernel = cl.Program(context, """{SOURCE}""").build().rows
a, sums = cla.to_device(queue, np.arange(1 << 16, dtype=np.float32) % 7), cla.zeros(queue, 256, np.float32)
for _ in range(5):
    kernel(queue, (256,), None, a.data, sums.data, np.int32(256))
print(int(sums.get().sum()))
'''
RNG = np.random.default_rng(0)


def rows(**more):
    a = RNG.random((256, 64), np.float32)
    return tunekit.Problem(SOURCE, "rows", [a, np.zeros(256, np.float32), np.int32(64)], 256, **more)


def test_local_sizes_are_searched_within_the_devices_limit(device, tmp_path):
    result = tunekit.tune(rows(), strategy="exhaustive", table=tmp_path / "t.db")
    assert all(trial.ok for trial in result.trials)
    sizes = [trial.config.local_size[0] for trial in result.trials if trial.config.local_size]
    assert max(sizes) == min(256, device.max_work_group_size)
    assert all(trial.reused for trial in tunekit.tune(rows(), strategy="exhaustive", table=tmp_path / "t.db").trials)


def test_a_rewrite_can_win(favour):
    favour("accumulate")
    result = tunekit.tune(rows(rewrite=["restrict", "accumulate"], local_size="driver"))
    assert "accumulate" in result.best.config.rewrites and result.best.bit_exact


def test_wrong_variants_are_caught():
    source = """kernel void k(global int *y) {
        local int tile[16];
        const int i = get_local_id(0);
        tile[i + (FAULT == 2)] = i;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (FAULT != 1 || i) y[get_global_id(0)] = tile[15 - i + (FAULT == 2)];
    }"""
    for fault, status in enumerate(["ok", "wrong", "wrong"]):
        args, params = [np.zeros(64, np.int32)], {"FAULT": [fault, 3]}
        expected = {0: 15 - np.arange(64, dtype=np.int32) % 16}
        result = tunekit.tune(tunekit.Problem(source, "k", args, 64, local_size=16, params=params, expected=expected))
        assert [trial.status for trial in result.trials if trial.config.params["FAULT"] == fault] == [status]


def test_indices_through_a_pointer_are_checked_in_opencl_c_2(favour):
    favour(STEP=2, FAST=1)
    source = """kernel void k(global int *y, int n) {
        int a[4] = {1, 2, 3, 4}, *p = a + 1;
        y[get_global_id(0)] = p[n + STEP] > -1 || n < 9 + FAST;
    }"""
    args, params = [np.zeros(8, np.int32), np.int32(1)], {"STEP": [0, 2], "FAST": [0, 1]}
    problem = tunekit.Problem(source, "k", args, 8, local_size=4, params=params, build_options="-cl-std=CL2.0")
    result = tunekit.tune(problem, "exhaustive")
    assert result.best.config.params == {"STEP": 0, "FAST": 1}
    assert {trial.message for trial in result.trials if not trial.ok} == {"it goes outside the array a, at index 4"}


def test_an_unmodified_program_is_tuned(device, tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    words = [sys.executable, "-m", "tunekit", "run", "--budget", "4", "--table", "t.db", "app.py"]
    environment = os.environ | {"PYOPENCL_CTX": device.platform.name}
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, f"{(np.arange(1 << 16) % 7).sum()}\n"), done.stderr
    with tunekit.open_table(tmp_path / "t.db") as table:
        assert any(trial.ok for entry in table.entries() for trial in table.trials(entry.subject)), done.stderr


@pytest.mark.parametrize(("kind", "m"), [("tiled", 128), ("skinny", 4), ("reshaped", 16)])
def test_the_bundled_gemm_is_tuned(kind, m):
    from tunekit.kernels.gemm import problem

    result = tunekit.tune(problem(m, 128, 160, kind=kind), budget=2, seed=0)
    assert [trial.message for trial in result.trials if not trial.ok] == []


def test_the_library_runs_untuned(device):
    queue = cl.CommandQueue(context := cl.Context([device]))
    a, x = RNG.random((70, 300), np.float32), RNG.random(300, np.float32)
    with Tuner(":memory:", tune_new=False) as tuner:
        library, on_a = Library(tuner), cla.to_device(queue, a)
        np.testing.assert_allclose(library.gemm(on_a, cla.to_device(queue, a.T.copy())).get(), a @ a.T, rtol=1e-4)
        np.testing.assert_allclose(library.gemv(on_a, cla.to_device(queue, x)).get(), a @ x, rtol=1e-4)
    del context  # Intel's runtime forgets a context that only its queue holds.


@pytest.mark.parametrize("stamp", ["ns", "ns * 3 // 125", "0"])
def test_a_profile_has_real_times_whatever_the_timer_counts(device, tmp_path, stamp):
    """A launch that is waited for takes most of the wall time around it. A wrong unit would be 42 times off."""
    (tmp_path / "app.py").write_text(f'''
import time, numpy as np, pyopencl as cl, tunekit
real = cl.Event.get_profiling_info
cl.Event.get_profiling_info = lambda event, what: (ns := real(event, what), {stamp})[1]
context = cl.create_some_context(interactive=False)
kernel = cl.Program(context, """kernel void k(global uint *y) {{
    uint x = get_global_id(0);
    for (int i = 0; i < 20000; i++) x = (x ^ x >> 7) * 0x85EBCA6Bu + i;
    y[get_global_id(0)] = x;
}}""").build().k
y, walls = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 14), []
kernel(cl.CommandQueue(context), (1024,), (64,), y).wait()
with tunekit.profile() as report:
    queue = cl.CommandQueue(context)
    for _ in range(4):
        began = time.perf_counter()
        kernel(queue, (1024,), (64,), y).wait()
        walls.append(time.perf_counter() - began)
print(report.profile.kernel_ms, 4e3 * min(walls), 1e3 * sum(walls))
''')
    environment = os.environ | {"PYOPENCL_CTX": device.platform.name}
    done = subprocess.run([sys.executable, "app.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernel_ms, least_wall_ms, wall_ms = map(float, done.stdout.split())
    assert least_wall_ms / 16 < kernel_ms < 4 * wall_ms
