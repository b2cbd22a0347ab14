"""Launches on which a rewritten winner once gave other results than the program's own kernel."""

import array
import ctypes

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools
import pytest

import tunekit
from tunekit.source.code import Code
from tunekit.source.rewrites import rewriter
from tunekit.source.rewrites.interface import Situation

SUMS = """kernel void k(global const float *a, global float *out, int n, float gain) {
    int i = get_global_id(0);
    for (int j = 0; j < n; j++) out[i] += a[i] * gain;
}"""
DATA, N, GAIN = np.arange(1, 257, dtype=np.float32), np.int32(3), np.float32(1)
REWRITES = {"restrict", "accumulate", "constants"}


@pytest.fixture
def tuner(tmp_path, favour):
    favour(*REWRITES)
    with tunekit.Tuner(tmp_path / "table.db", "rapid") as tuner:
        yield tuner


def test_an_invented_name_hides_none_of_the_users(queue, build, upload, download):
    text = "kernel void k(global float *u) { int i = get_global_id(0); float u_new = 2 * i; u[i] += u_new - u[i] / 2; }"
    settings = {"coarsen_x": 4, "interleave": True}
    rewritten = rewriter.rewrite(Code(text), "k", settings, Situation((256,))).text
    build(rewritten)(queue, (64,), None, u := upload(DATA))
    assert download(u).tolist() == (DATA / 2 + 2 * np.arange(256)).tolist()


def test_constant_memory_is_not_declared_restrict():
    text = "kernel void k(constant float *c, global float *out) { out[get_global_id(0)] = c[0]; }"
    rewritten = rewriter.rewrite(Code(text), "k", {"restrict": True}, Situation((256,))).text
    assert "restrict out" in rewritten and "restrict c" not in rewritten


@pytest.mark.parametrize(("kind", "check"), [("buffer", tunekit.Tolerance(0, 0)), ("image", tunekit.Tolerance())])
def test_a_rewrite_that_agrees_only_on_round_numbers_is_wrong(queue, favour, monkeypatch, kind, check):
    parameter, value, data = "global const float *a", "a[i]", DATA
    if kind == "image":
        parameter, value = "read_only image2d_t a", "read_imagef(a, (int2)(i % 16, i / 16)).x"
        data = tunekit.Image(DATA.reshape(16, 16))
    text = f"kernel void k({parameter}, global float *out, int n) {{ int i = get_global_id(0); out[i] = {value} * n; }}"
    rewrite = rewriter.rewrite

    def spoiling(code, kernel, settings, situation):
        found = rewrite(code, kernel, settings, situation)
        return (
            found._replace(text=found.text.replace("* n;", "* n + 4096 - 4096;")) if "constants" in settings else found
        )

    monkeypatch.setattr(rewriter, "rewrite", spoiling)
    favour("constants", "restrict")
    args = [data, np.zeros_like(DATA), N]
    problem = tunekit.Problem(text, "k", args, (256,), local_size=4, rewrite={"constants", "restrict"}, check=check)
    result = tunekit.tune(problem, device=queue.device, table=None)
    assert result.best.config.rewrites.keys() == {"restrict"}
    assert any("round numbers" in trial.message for trial in result.trials)


def test_the_first_verdict_stands_if_the_original_needs_round_numbers(queue, favour):
    text = """kernel void k(global const float *a, global float *out, int n) {
        int i = get_global_id(0);
        if (a[i] != floor(a[i])) out[1L << 44] = 1;
        out[i] = a[i] * n;
    }"""
    favour("constants")
    problem = tunekit.Problem(text, "k", [DATA, np.zeros_like(DATA), N], (256,), local_size=4, rewrite={"constants"})
    assert "constants" in tunekit.tune(problem, device=queue.device, table=None).best.config.rewrites


def test_arrays_in_shared_virtual_memory_get_no_rewrite(queue, tuner):
    args = [DATA, DATA * 7, N, GAIN]
    launch = tuner.prepare(queue, tunekit.Problem(SUMS, "k", args, 16, rewrite=REWRITES, right_at_every_size=True))
    assert launch.answer.config.rewrites
    both = cl.array.to_device(queue, DATA, allocator=cl.tools.SVMAllocator(queue.context, 0, queue=queue))
    launch(queue, both, both, N, GAIN)
    assert not launch.answer.config.rewrites
    assert both.get()[:2].tolist() == [8, 16]


def test_buffers_over_the_same_host_memory_get_no_rewrite(queue, tuner, build, upload):
    wrapped, host = tuner.wrap(build(SUMS), rewrite=REWRITES), np.arange(4096, dtype=np.float32)

    def rewrites(a, out):
        wrapped(queue, (16,), (4,), a, out, N, GAIN).wait()
        return wrapped.answer((16,)).config.rewrites

    def over(start):
        return cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host[start : start + 1024])

    assert "restrict" in rewrites(upload(DATA), upload(DATA))
    rewrites(same := upload(DATA), same)
    first, twin, shifted, apart = over(0), over(0), over(512), over(1024)
    for _ in range(2):
        assert not rewrites(first, twin)
        assert not rewrites(shifted, first)
        assert "restrict" in rewrites(first, apart)


def test_a_scalar_may_be_any_object_that_has_bytes(queue, tuner, build, upload, download):
    wrapped, changing = tuner.wrap(build(SUMS), rewrite=REWRITES), ctypes.c_int()

    def first(n, gain=GAIN):
        wrapped(queue, (16,), (4,), upload(DATA), out := upload(DATA * 0), n, gain)
        return download(out)[0]

    assert first(N) == first(array.array("i", [3])) == first(memoryview(bytearray(N.tobytes()))) == 3
    assert first(N, ctypes.c_float(2)) == 6
    for changing.value in (3, 5, 3):
        assert first(changing) == changing.value
