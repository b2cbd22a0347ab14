"""Ordinary habits of pyopencl programs, under which a run once changed their results or kept their memory."""

import gc
from contextlib import closing
from functools import partial

import numpy as np
import pyopencl as cl
import pytest

import tunekit
from tunekit.measure.blocking import run_inline
from tunekit.measure.hosts import ContextHost
from tunekit.measure.live import LiveMeasurer

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

RANGE = """kernel void k(global float *out) {
    for (int axis = 0; axis < 2; axis++) {
        out[axis] = get_global_size(axis);
        out[2 + axis] = get_local_size(axis);
        out[4 + axis] = get_global_offset(axis);
    }
}"""


@pytest.mark.parametrize(
    ("groups", "local_size", "offset", "right"),
    [
        ((4, 3), (2,), None, [8, 3, 2, 1, 0, 0]),
        ((4,), (2, 3), (1, 5), [8, 3, 2, 3, 2, 15]),
        (np.array([100, 1], np.uint8), np.array([4, 2], np.uint8), None, [400, 2, 4, 2, 0, 0]),
    ],
)
def test_a_size_in_groups_is_read_as_pyopencl_reads_it(
    queue, build, upload, download, groups, local_size, offset, right
):
    kernel, outs = build(RANGE), [upload(np.zeros(6)) for _ in range(4)]
    wrapped = tunekit.Tuner(":memory:", tune_new=False).wrap(kernel, rewrite=True)
    kernel(queue, groups, local_size, outs[0], g_times_l=True, global_offset=offset)
    wrapped(queue, groups, local_size, outs[1], g_times_l=True, global_offset=offset)
    with tunekit.profile(quiet=True):
        kernel(queue, groups, local_size, outs[2], g_times_l=True, global_offset=offset)
        kernel.set_args(outs[3])
        cl.enqueue_nd_range_kernel(queue, kernel, groups, local_size, offset, g_times_l=True)
    assert [download(out).tolist() for out in outs] == [right] * 4


SUMS = """kernel void k(global const int *a, global int *out, int n) {
    for (int j = 0; j < n; j++) out[get_global_id(0)] += a[j] * VALUE;
}"""


def sums(device, heading="", options=(), contexts=None):
    """A whole job in a context of its own. It returns what the kernel saw as `VALUE`."""
    context, result = cl.Context([device]), np.zeros(64, np.int32)
    queue, program = cl.CommandQueue(context), cl.Program(context, heading + SUMS).build(list(options))
    a, out = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (result + 1, result))
    cl.Kernel(program, "k")(queue, (64,), (8,), a, out, np.int32(4))
    cl.enqueue_copy(queue, result, out)
    if contexts is not None:
        contexts.append(cl.Context.from_int_ptr(context.int_ptr))
    return result[0] // 4


@pytest.fixture
def second_run(tmp_path, favour):
    """Tunes a job. It returns the job's result in a later run, and the answer that it got there."""
    favour("restrict", "constants")

    def run(job):
        for seconds in (60, 0):
            with tunekit.run(tmp_path / "t.db", tune_for=seconds, strategy="rapid", budget=3, quiet=True) as report:
                result = job()
        return result, report.profile.launches[0][1].answer

    return run


@pytest.mark.parametrize(("option", "right"), [("-DVALUE='n'", ord("n")), ('-DVALUE="2 + 1"', 3)])
def test_quotes_in_a_build_option_reach_the_rewritten_kernel(device, second_run, option, right):
    result, answer = second_run(lambda: sums(device, options=[option]))
    assert result == right and "+restrict" in answer


@pytest.mark.parametrize("included", ["<value.h>", '"outer.h"'])
def test_a_header_in_two_places_leaves_the_kernel_alone(device, second_run, tmp_path, monkeypatch, included):
    for name, text in {"work/value.h": "#define VALUE 2", "a/value.h": "#define VALUE 3"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    (tmp_path / "outer.h").write_text("#include <value.h>")
    monkeypatch.chdir(tmp_path / "work")
    job = partial(sums, device, f"#include {included}\n", ["-I", str(tmp_path / "a"), "-I", str(tmp_path)])
    result, answer = second_run(job)
    assert result == job() and "rename one of them" in answer
    (tmp_path / "work/value.h").write_text("#define VALUE 3")
    result, answer = second_run(job)
    assert result == 3 and "+restrict" in answer


def test_a_header_is_read_when_a_source_in_bytes_is_built(queue, tuner, favour, upload, download, tmp_path):
    favour("restrict")
    header, kernels = tmp_path / "value.h", []
    for value in (2, 3):
        header.write_text(f"#define VALUE {value}")
        source = f"#include <value.h>\n{SUMS.replace('int *', 'float *')}".encode()
        kernels.append(cl.Kernel(cl.Program(queue.context, source).build(["-I", str(tmp_path)]), "k"))
    wrapped = tuner.wrap(kernels[0], rewrite={"restrict"})
    wrapped(queue, (8,), (8,), upload([1]), out := upload(np.zeros(8)), np.int32(1))
    assert download(out)[0] == 2 and wrapped.answer((8,)).config.rewrites


def test_options_that_the_environment_gains_later_reach_no_kernel(
    queue, tuner, build, favour, upload, download, monkeypatch
):
    favour("restrict")
    kernel = build(f"#ifndef VALUE\n#define VALUE 2\n#endif\n{SUMS.replace('int *', 'float *')}")
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DVALUE=3")
    wrapped = tuner.wrap(kernel, rewrite={"restrict"})
    wrapped(queue, (8,), (8,), upload([1]), out := upload(np.zeros(8)), np.int32(1))
    assert download(out)[0] == 2 and "has changed" in wrapped.answer((8,)).why


@pytest.mark.parametrize("values", [[2] * 10, range(10)], ids=["one kernel", "a sweep"])
def test_the_contexts_of_finished_jobs_are_freed(device, second_run, tmp_path, values):
    contexts = []
    second_run(lambda: sums(device, "#define VALUE 2\n"))
    with tunekit.run(tmp_path / "t.db", tune_for=0, quiet=True) as report:
        assert [sums(device, f"#define VALUE {value}\n", contexts=contexts) for value in values] == list(values)
        gc.collect()
        assert sum(context.reference_count > 1 for context in contexts) <= 6
    assert any("+restrict" in use.answer for _, use in report.profile.launches)


def test_a_leader_from_the_table_is_certified_although_no_race_has_run_it(queue):
    args = [np.ones(64, np.int32), np.zeros(64, np.int32), 4]
    problem = tunekit.Problem(SUMS, "k", args, 64, local_size=8, build_options="-DVALUE=2", rewrite={"restrict"})
    with closing(LiveMeasurer(problem, ContextHost(queue), 20)) as measurer:
        space = run_inline(measurer.open()).space
        run_inline(measurer.measure([space.config(space.baseline)]))
        leader = tunekit.Trial(tunekit.Config({"rewrite.restrict": True}, (8,)), tunekit.Status.ok, (1.0,))
        certified = run_inline(measurer.certify(leader))
    assert certified.ok and certified.bit_exact


def test_a_search_that_breaks_does_not_end_the_program(device, monkeypatch):
    monkeypatch.setattr("tunekit.runtime.programs.spending._search", lambda *_: 1 / 0)
    with pytest.warns(tunekit.TunekitWarning, match="k is not tuned"), tunekit.run(":memory:", tune_for=60, quiet=True):
        assert sums(device, "#define VALUE 2\n") == 2
