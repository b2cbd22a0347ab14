import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest
from pyopencl.tools import VectorArg

import tunekit
from tunekit.records import Config, Status, Trial, Winner
from tunekit.rules.rules import Case, Rule
from tunekit.runtime import choices, pending, permits, request

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning", "error::tunekit.TunekitWarning")

SOURCE = """
#define I get_global_id(0)
kernel void k(global float *x, float step) { x[I] += step; }
kernel void sum(global float *out, global const float *a, global const float *b) { out[I] = a[I] + b[I]; }
kernel void shifted(global float *x, long offset, float2 z) { x[offset / 4 + I] += z.x * z.y; }
kernel void groups(global const float *x, global float *sums) { if (x[I] > 0) sums[get_group_id(0)] = 1; }
kernel void staged(global float *x, local float *t) { t[get_local_id(0)] = x[I]; x[I] = t[get_local_id(0)] + 1; }
kernel void talks(global float *x) { if (x[I] < 0) printf("negative"); }
kernel void picture(read_only image2d_t image, sampler_t sampler, global float *out)
{ out[get_global_id(1) * 8 + I] += read_imagef(image, sampler, (int2)(I, get_global_id(1))).x; }
"""
ONE, SIZE = np.float32(1), (64,)


def set_winner(table, local_size):
    (entry,) = table.entries()
    trial = Trial(Config({}, local_size), Status.ok, (1.0,))
    table.store(entry.subject, winner=Winner(trial, Trial(Config(), Status.ok, (2.0,))))


def test_a_miss_is_tuned_stored_and_run_once(tuner, build, queue, upload, download):
    add, x = tuner.wrap(build(SOURCE)), upload(range(64))
    add.set_scalar_arg_dtypes([None, np.float32])
    for step in range(1, 5):
        assert isinstance(add(queue, SIZE, None, x, step), cl.Event)
    assert download(x).tolist() == list(range(10, 74))
    assert [answer.origin for answer in tuner.answers] == ["tuned"]
    assert [entry.winner.best.config for entry in tuner.table.entries()] == [add.answer(SIZE).config]


def test_a_hit_uses_the_winner_without_the_table(tuner, build, queue, upload, launched, monkeypatch):
    x = upload(range(64))
    tuner.wrap(build(SOURCE))(queue, SIZE, None, x, ONE)
    set_winner(tuner.table, (4,))
    add = tunekit.Tuner(tuner.table).wrap(build(SOURCE))
    add(queue, SIZE, None, x, ONE)
    monkeypatch.setattr(tuner.table, "entries", None)
    add(queue, [np.int64(64)], None, x, ONE, wait_for=[])
    add(queue, SIZE, (16,), x, ONE)
    assert launched[1:] == [(4,), (4,), (16,)]
    assert add.answer(SIZE).origin == "stored"


def test_g_times_l_does_not_scale_the_range_by_our_local_size(build, queue, upload, download):
    rule, x = Rule((Case(local_size=(4,)),)), upload(np.zeros(256))
    add = tunekit.Tuner(":memory:", tune_new=False, rules=rule).wrap(build(SOURCE))
    for _ in range(2):
        add(queue, SIZE, None, x, ONE, g_times_l=True)
    assert download(x).tolist() == [2] * 64 + [0] * 192


def test_a_problem_tuned_ahead_is_a_hit_until_its_build_changes(tuner, build, queue, upload):
    problem = tunekit.Problem(SOURCE, "k", [np.ones(64, np.float32), 3.0], 64, build_options="-DA=1")
    tunekit.tune(problem, device=queue, table=tuner.table, budget=2)
    reader = tunekit.Tuner(tuner.table, tune_new=False)
    for source, option in ((SOURCE, "-DA=1"), (SOURCE, "-DA=2"), (SOURCE + "kernel void j() {}", "-DA=1")):
        reader.wrap(build(source, options=[option]))(queue, SIZE, None, upload(range(64)), ONE)
    assert [answer.origin for answer in reader.answers] == ["stored", "driver", "driver"]


def test_an_edited_include_misses(tuner, queue, upload, tmp_path):
    for step in (1, 2):
        (tmp_path / "step.h").write_text(f"#define STEP {step}")
        source = '#include "step.h"\nkernel void k(global float *x) { x[get_global_id(0)] += STEP; }'
        kernel = cl.Kernel(cl.Program(queue.context, source).build(["-I", str(tmp_path)]), "k")
        tuner.wrap(kernel)(queue, (2,), None, upload([1, 2]))
    assert [answer.origin for answer in tuner.answers] == ["tuned", "tuned"]
    assert len(tuner.table.entries()) == 2


def test_the_nearest_shape_answers_only_where_it_is_legal(tuner, build, queue, upload, launched):
    x = upload(range(200))
    tuner.wrap(build(SOURCE))(queue, SIZE, None, x, ONE)
    set_winner(tuner.table, (16,))
    add = tunekit.Tuner(tuner.table, tune_new=False).wrap(build(SOURCE))
    for size in (128, 100):
        add(queue, (size,), None, x, ONE)
    assert launched[1:] == [(16,), None]
    assert str(add.answer((128,))).startswith("k at 128: local=16 (nearest: the winner at 64;")
    assert add.answer((100,)).origin == "driver"
    assert len(tuner.table.entries()) == 1


def test_a_padded_winner_needs_the_callers_own_declaration(tuner, build, queue, upload, download, launched):
    source = "kernel void k(global float *x, int n) { if (get_global_id(0) < n) x[get_global_id(0)] += 1; }"
    problem = tunekit.Problem(source, "k", [np.zeros(64, np.float32), 60], 60, bounds_checked=True)
    tunekit.tune(problem, device=queue, table=tuner.table, budget=1)
    set_winner(tuner.table, (16,))
    reader, x = tunekit.Tuner(tuner.table, tune_new=False), upload(np.zeros(64))
    reader.wrap(build(source))(queue, (60,), None, x, np.int32(64))
    reader.wrap(build(source), bounds_checked=True)(queue, (60,), None, x, np.int32(60))
    assert (launched, download(x).tolist()) == ([None, (16,)], [2] * 60 + [0] * 4)


def test_slices_are_tuned_once(tuner, build, queue, upload, download):
    x, add, later = upload(np.zeros(256)), tuner.wrap(build(SOURCE)), tunekit.Tuner(tuner.table).wrap(build(SOURCE))
    for start in (192, 128, 64):
        add(queue, SIZE, None, x, ONE, global_offset=(start,))
    later(queue, SIZE, None, x, ONE)
    assert download(x).tolist() == [1] * 256
    assert (len(tuner.table.entries()), later.answer(SIZE).origin) == (1, "stored")


def test_aliases_and_sub_buffers(tuner, build, queue, upload, download):
    start = queue.device.mem_base_addr_align // 8
    whole = upload(np.ones(start // 4 + 64))
    part = whole.get_sub_region(start, 256)
    tuner.wrap(build(SOURCE, "sum"))(queue, SIZE, None, part, part, part)
    assert download(whole).tolist() == [1] * (start // 4) + [2] * 64
    assert tuner.answers[0].origin == "tuned"


def test_arrays_with_offsets_and_complex_scalars(tuner, build, queue):
    shifted, x = tuner.wrap(build(SOURCE, "shifted")), cla.zeros(queue, 72, np.float32)
    shifted.set_scalar_arg_dtypes([VectorArg(np.float32, "x", with_offset=True), np.complex64])
    shifted(queue, SIZE, None, x[8:], 2 + 3j)
    assert x.get().tolist() == [0] * 8 + [6] * 64
    assert tuner.answers[0].origin == "tuned"


def test_images(tuner, build, queue, upload, download):
    pixels, out = np.arange(64, dtype=np.float32).reshape(8, 8), upload(np.zeros(64))
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    image = cl.image_from_array(queue.context, pixels, 1)
    tuner.wrap(build(SOURCE, "picture"))(queue, (8, 8), None, image, sampler, out)
    assert download(out).tolist() == list(range(64))
    assert tuner.answers[0].origin == "tuned"


def test_a_kernel_that_sees_its_groups_is_left_to_the_driver(tuner, build, queue, upload, launched):
    """On these first data every local size agrees, and on later data they would not."""
    impulse, groups = upload([1] + [0] * 63), tuner.wrap(build(SOURCE, "groups"))
    groups(queue, SIZE, None, impulse, upload(np.zeros(64)))
    assert launched == [None]
    assert "get_group_id" in groups.answer(SIZE).why
    assert not tuner.table.entries()


@pytest.mark.parametrize(("vouched", "origin"), [(False, "driver"), (True, "tuned")])
def test_local_memory(tuner, build, queue, upload, download, vouched, origin):
    staged, x = tuner.wrap(build(SOURCE, "staged"), any_local_size=vouched), upload(range(64))
    staged(queue, SIZE, None, x, cl.LocalMemory(256))
    assert download(x).tolist() == list(range(1, 65))
    assert staged.answer(SIZE).origin == origin


def test_kernels_that_are_not_tuned_say_why(tuner, build, queue, upload):
    x, program = upload(range(64)), build(SOURCE).program
    tuner.wrap(build(SOURCE, "talks"))(queue, SIZE, None, x)
    tuner.wrap(cl.Kernel(program, "k"), tune=False)(queue, SIZE, None, x, ONE)
    assert ["printf" in tuner.answers[0].why, "never tuned" in tuner.answers[1].why] == [True, True]
    assert not tuner.table.entries()


def test_pending_work_on_another_queue_is_awaited(tuner, build, queue, upload, download):
    other, x = cl.CommandQueue(queue.context), upload(np.zeros(64))
    filled = cl.enqueue_fill_buffer(other, x, np.float32(5), 0, 256)
    tuner.wrap(build(SOURCE))(queue, SIZE, None, x, ONE, wait_for=[filled])
    assert download(x).tolist() == [6] * 64
    assert tuner.answers[0].origin == "tuned"


@pytest.mark.parametrize("direct", [True, False])
def test_an_unset_user_event_puts_tuning_off(build, queue, upload, download, monkeypatch, direct):
    monkeypatch.setattr(pending, "_PATIENCE_S", 0.3)
    add, x = tunekit.Tuner(":memory:", budget=2).wrap(build(SOURCE)), upload(np.zeros(64))
    gate = cl.UserEvent(queue.context)
    try:
        if not direct:
            cl.enqueue_barrier(queue, [gate])
        add(queue, SIZE, None, x, ONE, wait_for=[gate] * direct)
        assert "has not finished" in add.answer(SIZE).why
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    add(queue, SIZE, None, x, ONE)
    assert (add.answer(SIZE).origin, download(x).tolist()) == ("tuned", [2] * 64)


def test_new_sizes_stop_being_tuned_unless_they_recur(build, queue, upload, monkeypatch):
    monkeypatch.setattr(permits, "HOT_LAUNCHES", 3)
    monkeypatch.setattr(choices, "REMEMBERED", 4)
    tuner = tunekit.Tuner(":memory:", budget=1, max_shapes=2)
    add, x = tuner.wrap(build(SOURCE)), upload(range(64))
    for size in range(1, 8):
        add(queue, (size,), None, x, ONE)
    assert len(tuner.table.entries()) == 2
    assert add.answer((1,)) is None
    for _ in range(3):
        add(queue, (7,), None, x, ONE)
    assert add.answer((7,)).origin == "tuned"


def test_threads_tune_once(tuner, build, queue, upload, download):
    shared, buffers = tuner.wrap(build(SOURCE)), [upload(np.zeros(64)) for _ in range(4)]
    kernels = [shared, shared, tuner.wrap(build(SOURCE)), tuner.wrap(build(SOURCE))]

    def work(number):
        own = cl.CommandQueue(queue.context)
        for _ in range(50):
            kernels[number](own, SIZE, None, buffers[number], np.float32(number))
        own.finish()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert [set(download(buffer)) for buffer in buffers] == [{0}, {50}, {100}, {150}]
    assert len(tuner.table.entries()) == 1


def test_without_room_for_copies_the_launch_goes_ahead(build, queue, upload, download, monkeypatch):
    tuner = tunekit.Tuner(":memory:", in_process=True)
    monkeypatch.setattr("tunekit.opencl.slots.Slots._guarded", lambda slots, nbytes: slots._buffer(1 << 50))
    x = upload(np.zeros(64))
    with pytest.warns(tunekit.TunekitWarning, match="k runs untuned: .*scratch copies"):
        tuner.wrap(build(SOURCE))(queue, SIZE, None, x, ONE)
    assert download(x).tolist() == [1] * 64


def test_a_table_that_cannot_be_written_does_not_stop_the_program(build, queue, upload, tmp_path):
    (tmp_path / "file").write_text("")
    add = tunekit.Tuner(tmp_path / "file" / "table.db", budget=2).wrap(build(SOURCE))
    with pytest.warns(tunekit.TunekitWarning, match="tuned but not stored"):
        add(queue, SIZE, None, upload(range(64)), ONE)
    assert add.answer(SIZE).origin == "tuned"


def test_a_kernel_whose_program_is_out_of_reach_is_left_alone(tuner, build, queue, upload, monkeypatch):
    monkeypatch.setattr("tunekit.runtime.introspection.program_of", lambda kernel: None)
    with pytest.warns(tunekit.TunekitWarning, match="keep a reference to its Program"):
        tuner.wrap(build(SOURCE + "// new"))(queue, SIZE, None, upload(range(64)), ONE)
    assert (tuner.answers[0].origin, tuner.table.entries()) == ("driver", [])


def test_arms_file_is_read_by_config_id_and_extended(build, queue, upload, launched, tmp_path, monkeypatch):
    mali = replace(request.device_info(queue.device), name="Mali-G76", compute_units=10)
    monkeypatch.setattr(request, "device_info", lambda device: mali)
    (path := tmp_path / "acl.csv").write_text("add_g76_MP10;4;1;1\n")
    tuner, x = tunekit.Tuner(path, budget=2, in_process=True), upload(range(64))
    tuner.wrap(build(SOURCE), config_id="add")(queue, SIZE, None, x, ONE)
    tuner.wrap(build(SOURCE), config_id="other")(queue, SIZE, None, x, ONE)
    assert launched[0] == (4,)
    assert [line.split(";")[0] for line in path.read_text().splitlines()] == ["add_g76_MP10", "other_g76_MP10"]


def test_rules_answer_by_operation_and_the_learned_ones_first(build, queue, upload, launched, tmp_path, monkeypatch):
    (path := tmp_path / "r.toml").write_text('[[rule]]\noperation = "add"\ncase = [{when = "m > 1", local_size = 4}]')
    monkeypatch.setenv("TUNEKIT_RULES", str(path))
    learned = Rule((Case("global_x == 48", local_size=(32,)),), learned=True)
    tuner, x = tunekit.Tuner(":memory:", tune_new=False, rules=learned), upload(range(64))
    add = tuner.wrap(build(SOURCE), operation="add", sizes={"m": 2})
    for size in (64, 48, 63):
        add(queue, (size,), None, x, ONE)
    tuner.wrap(build(SOURCE))(queue, SIZE, None, x, ONE)
    assert launched == [(4,), (24,), None, None]
    assert [answer.origin for answer in tuner.answers] == ["static", "learned", "driver", "driver"]


def test_a_size_that_the_driver_refuses_falls_back(build, queue, upload, download, monkeypatch):
    monkeypatch.setattr("tunekit.rules.fitting.Fitter.fitted", lambda *args, **options: Config({}, (5,)))
    add = tunekit.Tuner(":memory:", tune_new=False, rules=Rule((Case(local_size=(5,)),))).wrap(build(SOURCE))
    add(queue, SIZE, None, x := upload(np.zeros(64)), ONE)
    assert download(x).tolist() == [1] * 64
    assert "refused" in add.answer(SIZE).why


def test_mistakes_raise_what_pyopencl_raises(tuner, build, queue, upload):
    add, x = tuner.wrap(build(SOURCE)), upload(range(64))
    with pytest.raises(TypeError):
        add(queue, SIZE, None, x)
    with pytest.raises(cl.LogicError):
        add(queue, SIZE, None, x, 1.0)
    assert isinstance(add(queue, (0,), None, x, ONE, allow_empty_ndrange=True), cl.Event)


def test_the_callers_buffers_are_not_kept(tuner, build, queue, upload):
    class Watched(cl.Buffer):
        def __del__(self):
            freed.append(True)

    freed, add = [], tuner.wrap(build(SOURCE))
    add(queue, SIZE, None, Watched(queue.context, cl.mem_flags.READ_WRITE, 256), ONE).wait()
    gc.collect()
    assert freed


@pytest.mark.parametrize(
    "make",
    [
        lambda: tunekit.Tuner(strategy="rappid"),
        lambda: tunekit.Tuner(budget=0),
        lambda: tunekit.Tuner(max_shapes=-1),
        lambda: tunekit.Tuner(rules="missing.toml"),
        lambda: tunekit.Tuner(rules=3),
        lambda: tunekit.Tuner().wrap("kernel"),
        lambda: tunekit.Tuner().prepare(None, None),
    ],
)
def test_bad_input(make):
    with pytest.raises(tunekit.TunekitError):
        make()


def test_a_table_damaged_under_a_running_program_stops_no_launch(tmp_path, queue, build, upload, download):
    path, x = tmp_path / "table.csv", upload(np.ones(4))
    with tunekit.Tuner(path, tune_new=False) as tuner:
        path.write_text("not;a row")
        with pytest.warns(tunekit.TunekitWarning, match="without the table"):
            tuner.wrap(build("kernel void k(global float *x) { x[get_global_id(0)] += 1; }"))(queue, (4,), None, x)
    assert download(x).tolist() == [2] * 4
