"""A program's launch, copied to the host, saved and loaded again, is the same launch."""

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.tools import ImmediateAllocator, MemoryPool

import tunekit
from tunekit.devices import describe
from tunekit.errors import DeviceError
from tunekit.formats.captures import save_capture
from tunekit.problem.keys import subject_of
from tunekit.problem.overlap import overlaps
from tunekit.problem.reference import Reference
from tunekit.runtime.host_copy import copied_bytes, host_copy
from tunekit.source.code import Code
from tunekit.source.facts import signature

ANY = "kernel void k() {}"
ADD = "kernel void k(global float *a, global const float *b) { a[get_global_id(0)] += b[get_global_id(0) + 256]; }"
FLAGS = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR


@pytest.fixture
def round_trip(queue, tmp_path):
    def run(source, args, **keys):
        launch, device = tunekit.Problem(source, "k", args, 256, **keys), describe(queue.device)
        copy = host_copy(launch, queue, signature(Code(source), "k") or ())
        loaded = tunekit.load_problem(save_capture(copy, tmp_path / "capture"))
        before, after = (subject_of(problem, device, (256,)) for problem in (launch, loaded))
        assert (after.launch, after.code) == (before.launch, before.code)
        assert Reference(loaded).scalars == Reference(launch).scalars
        assert overlaps(loaded.args) == overlaps(launch.args)
        return launch, loaded

    return run


def image(queue, data, order, channel_type, shape):
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    pixels = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, channel_type))
    try:
        return cl.create_image(queue.context, FLAGS, pixels, shape, hostbuf=data)
    except cl.Error:
        pytest.skip("the device lacks this format")


def test_buffers_get_the_types_of_the_signature(queue, round_trip):
    source = """typedef struct { int a; float b; } pair; typedef ushort index;
        kernel void k(global float4 *a, global index *b, global pair *c, global int *odd, global int *none,
                      local float *tile, global float *pooled, int n) {}"""
    data = np.random.default_rng(0).integers(0, 256, 64, np.uint8)
    hidden = cl.Buffer(queue.context, FLAGS | cl.mem_flags.HOST_NO_ACCESS, hostbuf=data)
    plain, pairs, odd = (cl.Buffer(queue.context, FLAGS, hostbuf=each) for each in (data, data, data[:7]))
    pooled = MemoryPool(ImmediateAllocator(queue))(64)
    cl.enqueue_copy(queue, pooled, data)
    args = [hidden, plain, pairs, odd, None, cl.LocalMemory(48), pooled, np.int32(-3)]
    launch, loaded = round_trip(source, args, local_size=(16,), global_offset=(32,))
    a, b, c, odd, none, _, pooled, n = loaded.args
    assert [each.dtype for each in (a, b, c, odd, pooled, n)] == ["f4", "u2", "u1", "i4", "f4", "i4"]
    assert a.tobytes() == b.tobytes() == c.tobytes() == pooled.tobytes()[:64] == data.tobytes()
    assert (odd.tobytes(), none, n, loaded.variables[5]({})) == (data[:7].tobytes() + b"\0", None, -3, 48)
    assert copied_bytes(launch) == 3 * 64 + 7 + args[6].get_info(cl.mem_info.SIZE)


def test_overlapping_sub_buffers_share_one_array(queue, upload, round_trip):
    whole, other = upload(np.arange(4096)), upload(np.ones(8))
    parts = [whole.get_sub_region(4 * start, 4 * count) for start, count in [(1536, 512), (1024, 1024), (3072, 256)]]
    late = whole.get_sub_region(4 * 1792, 4 * 512)
    launch, loaded = round_trip(ANY, [*parts, other, other, late])
    first, second, apart, one, same, last = loaded.args
    assert [(each.start, each.stop) for each in (first, second, last)] == [(2048, 4096), (0, 4096), (3072, 5120)]
    assert first.array.view("f4").tolist() == list(range(1024, 2304))
    assert apart.view("f4").tolist() == list(range(3072, 3328)) and one is same
    assert copied_bytes(launch) == 4 * (1280 + 256 + 8)


def test_a_search_sees_the_overlap(upload, round_trip):
    whole = upload(np.arange(1024))
    _, loaded = round_trip(ADD, [whole, whole.get_sub_region(1024, 3072)])
    assert (loaded.args[1].array is loaded.args[0], loaded.args[1].start, loaded.args[1].dtype) == (True, 256, "f4")
    wanted = np.arange(1024, dtype="f4")
    wanted[:256] += wanted[512:768]
    result = tunekit.tune(tunekit.Problem(ADD, "k", loaded.args, 256, expected={0: wanted}), budget=1)
    assert all(trial.status is tunekit.Status.ok for trial in result.trials)


@pytest.mark.parametrize(
    ("order", "channel_type", "dtype", "shape", "extents"),
    [
        ("R", "FLOAT", "f4", (2, 3, 8), (8, 3, 2)),
        ("RGBA", "SIGNED_INT16", "i2", (3, 8, 4), (8, 3)),
        ("BGRA", "UNORM_INT8", "u1", (3, 8, 4), (8, 3)),
        ("INTENSITY", "FLOAT", "f4", (3, 8), (8, 3)),
    ],
)
def test_images_keep_their_form(queue, round_trip, order, channel_type, dtype, shape, extents):
    from tunekit.opencl.images import form_for, form_of

    data = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    picture = image(queue, data, order, channel_type, extents)
    sampler = cl.Sampler(queue.context, True, cl.addressing_mode.REPEAT, cl.filter_mode.LINEAR)
    launch, loaded = round_trip(ANY, [picture, sampler, picture])
    assert form_for(0, loaded.args[0]) == form_of(picture) and np.array_equal(loaded.args[0].data, data)
    assert loaded.args[1:] == (tunekit.Sampler(True, "repeat", "linear"), loaded.args[0])
    assert copied_bytes(launch) == data.nbytes


def test_an_image_of_one_dimension_is_refused(queue):
    launch = tunekit.Problem(ANY, "k", [image(queue, np.ones(8, "f4"), "R", "FLOAT", (8,))], 8)
    with pytest.raises(DeviceError, match="argument 0 is a 1-D image"):
        host_copy(launch, queue, ())
