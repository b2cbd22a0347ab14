"""Trials run in the worker, on a snapshot of the launch."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from hangs import give_up_soon

import tunekit
from tunekit import Problem
from tunekit.runtime import request
from tunekit.runtime.snapshot import take_snapshot
from tunekit.search.loop import search
from tunekit.strategies.pruned import Rapid

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning", "error::tunekit.TunekitWarning")
FLAGS = cl.mem_flags
ADD = "kernel void k(global float *x) { x[get_global_id(0)] += 1; }"


def arrives(queue, body, parameters, args, expected):
    """Whether the worker's launch gives `expected`, as it can only from faithful copies of the arguments."""
    source = f"""typedef struct {{ int n; float f; }} pair;
    kernel void k(global float *out, {parameters}) {{ const int i = get_global_id(0); {body} }}"""
    problem = Problem(source, "k", [cla.zeros(queue, 8, np.float32), *args], 8, local_size=4, expected={0: expected})
    return tunekit.Tuner(":memory:").prepare(queue, problem).answer.origin == "tuned"


def test_sub_buffers_that_overlap_still_do(queue, upload):
    step = queue.device.mem_base_addr_align // 8
    whole = upload(range(step))
    first, second = whole.get_sub_region(step, 2 * step), whole.get_sub_region(2 * step, 2 * step)
    body = f"b[i] = -b[i]; out[i] = a[{step // 4} + i];"
    assert arrives(queue, body, "global float *a, global float *b", [first, second], -np.arange(8) - step // 2)


def test_structures_local_memory_null_and_buffers_that_the_host_may_not_read(queue):
    hidden = cl.Buffer(queue.context, FLAGS.HOST_NO_ACCESS | FLAGS.COPY_HOST_PTR, hostbuf=np.arange(8, dtype="f4"))
    pair = np.array((3, 0.5), [("n", "i4"), ("f", "f4")])[()]
    body = "t[i % 4] = x[i] * p.n + p.f; out[i] = t[i % 4] + (none == 0);"
    parameters = "constant float *x, pair p, local float *t, global int *none"
    assert arrives(queue, body, parameters, [hidden, pair, cl.LocalMemory(16), None], 3 * np.arange(8) + 1.5)


@pytest.mark.parametrize(
    ("kind", "shape", "at"),
    [
        ("image1d_t", (8,), "i + 1"),
        ("image1d_array_t", (8, 1), "(int2)(i + 1, 0)"),
        ("image2d_t", (8, 3), "(int2)(i + 1, 2)"),
        ("image2d_array_t", (8, 2, 2), "(int4)(i + 1, 1, 1, 0)"),
        ("image3d_t", (8, 2, 3), "(int4)(i + 1, 1, 2, 0)"),
    ],
)
def test_images_and_samplers(queue, kind, shape, at):
    pixels = np.arange(1, np.prod(shape) + 1, dtype=np.float32)
    form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    flags = FLAGS.READ_ONLY | FLAGS.COPY_HOST_PTR
    image = cl.create_image(queue.context, flags, form, shape, hostbuf=pixels, is_array="array" in kind)
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    body, expected = f"out[i] = read_imagef(image, s, {at}).x;", np.r_[pixels[-7:], pixels[-1]]
    assert arrives(queue, body, f"read_only {kind} image, sampler_t s", [image, sampler], expected)


def test_a_buffer_larger_than_the_window_is_read_in_pieces(queue, upload):
    x = upload(np.arange(3 << 20))
    assert arrives(queue, "out[i] = x[i * 400000];", "global float *x", [x], np.arange(8) * 400_000)
    assert [block.nbytes for block in take_snapshot([x, x], queue, in_process=False).readers] == [x.size]


def test_a_candidate_that_crashes_or_hangs_costs_one_row(queue, monkeypatch):
    if not queue.device.type & cl.device_type.CPU:
        pytest.skip("crashes and endless loops are for CPU drivers")
    source = """kernel void k(volatile global int *out) {
        if (MODE == 1) out[1L << 44] = 1;
        while (MODE == 2 && *out != -5) {}
        *out = 7; }"""
    out, tuner = cla.zeros(queue, 1, np.int32), tunekit.Tuner(":memory:", timeout_s=600)
    asked_s = give_up_soon(monkeypatch, launch="MODE 2")
    tuner.prepare(queue, Problem(source, "k", [out], 1, local_size=1, params={"MODE": [0, 1, 2]}))(queue, out)
    fates = {t.config.params["MODE"]: t.status for t in tuner.table.trials(tuner.table.entries()[0].subject)}
    assert (fates, out.get()[0]) == ({0: "ok", 1: "crashed", 2: "timeout"}, 7)
    assert 600 <= min(asked_s) <= max(asked_s) < 1200


def test_a_programs_variables_are_not_advanced(queue, build):
    source = "global int seed = 0; kernel void k(global int *o) { if (get_global_id(0) == 0) *o = ++seed; }"
    out, tuner = cla.zeros(queue, 1, np.int32), tunekit.Tuner(":memory:")
    tuner.wrap(build(source, options=["-cl-std=CL2.0"]))(queue, (64,), None, out.data)
    assert out.get()[0] == 1
    tuner.prepare(queue, Problem(source, "k", [out], 32, build_options="-cl-std=CL2.0"))(queue, out)
    assert out.get()[0] == 1 and all("global variables" in answer.why for answer in tuner.answers)


@pytest.mark.parametrize("change", [{"address": ""}, {"compute_units": 999}], ids=["sub-device", "another device"])
def test_where_the_worker_cannot_reach_the_device_only_those_who_ask_are_tuned(
    queue, build, upload, download, monkeypatch, change
):
    elsewhere, x = replace(request.device_info(queue.device), **change), upload(np.zeros(64))
    monkeypatch.setattr(request, "device_info", lambda device: elsewhere)
    add = tunekit.Tuner(":memory:", budget=2).wrap(build(ADD))
    with pytest.warns(tunekit.TunekitWarning, match="k runs untuned: the worker process cannot reach"):
        add(queue, (64,), None, x)
    asked = tunekit.Tuner(":memory:", budget=2, in_process=True).wrap(build(ADD))
    asked(queue, (64,), None, x)
    assert (add.answer((64,)).origin, asked.answer((64,)).origin) == ("driver", "tuned")
    assert download(x).tolist() == [2] * 64


def test_a_strategy_by_name_and_by_instance_race_alike(queue, build, upload, monkeypatch):
    gpu, races = replace(request.device_info(queue.device), kind="gpu"), []
    monkeypatch.setattr(request, "device_info", lambda device: gpu)

    def spy(measurer, strategy, **options):
        races.append(options.get("race_launches"))
        return search(measurer, strategy, **options)

    monkeypatch.setattr("tunekit.runtime.trials.search", spy)
    for strategy in ("rapid", Rapid(), "normal"):
        tunekit.Tuner(":memory:", strategy, budget=1).wrap(build(ADD))(queue, (64,), None, upload(range(64)))
    assert races == [12, 12, None]


def test_a_hit_loads_no_parser_and_starts_no_process(tmp_path, device):
    script = f"""if True:
        import sys, tunekit, numpy as np, psutil, pyopencl as cl
        context = cl.create_some_context(False); queue = cl.CommandQueue(context)
        tuner = tunekit.Tuner({str(tmp_path / "t.db")!r}, tune_new=sys.argv[1] == "tune", budget=3)
        source = "kernel void k(global float *x, int n) {{ x[get_global_id(0)] += n; }}"
        k = tuner.wrap(cl.Kernel(cl.Program(context, source).build(), "k"))
        k(queue, (64,), None, cl.Buffer(context, 1, 256), np.int32(len(sys.argv[1]))).wait()
        print(k.answer((64,)).origin, "tunekit.source.facts" in sys.modules, len(psutil.Process().children()) > 0)"""
    said = [subprocess.check_output([sys.executable, "-c", script, how], text=True).split() for how in ("tune", "hit")]
    assert said == [["tuned", "True", "True"], ["stored", "False", "False"]]
