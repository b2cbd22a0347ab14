import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import tunekit
from tunekit.errors import InputError
from tunekit.kernels import gemm_space
from tunekit.kernels.gemm import Gemm
from tunekit.kernels.gemv import Gemv
from tunekit.opencl.chain import Chain
from tunekit.opencl.digests import Digests
from tunekit.opencl.programs import build_program
from tunekit.problem.expressions import Expression
from tunekit.records import DeviceInfo
from tunekit.space.exclusions import exclusions
from tunekit.space.generator import Generator
from tunekit.space.planner import Planner

SMALL = DeviceInfo("a small GPU", max_work_group_size=128, local_mem_bytes=16 << 10)
PACKAGE = Path(tunekit.__file__).parent


def gemm(kind, *shape):
    return Gemm(*shape, kinds=(kind,)).describe(None, None, None, None)


def test_tiles_that_the_device_cannot_hold_are_not_listed():
    problem = gemm("tiled", 4096, 4096, 4096)
    rows = [len(Generator(problem, DeviceInfo("", local_mem_bytes=kib << 10)).params) for kib in (32, 48, 1024)]
    assert rows[0] < rows[1] == rows[2]


@pytest.mark.parametrize("kind", ["tiled", "skinny"])
def test_the_declared_local_memory_is_the_kernels(queue, kind):
    generator = Generator(gemm(kind, 64, 256, 512), DeviceInfo(""))
    space, planner = generator.params, Planner(generator)
    declared = Expression(gemm_space.LOCAL_BYTES[kind])
    for row in range(0, len(space), len(space) // 3):
        config = space.config(row)
        source = planner.plan(config).build.source
        check = f"typedef char same[sizeof room == {declared(config.params)} ? 1 : -1];"
        source, count = re.subn(r"local float4 room\[.*\];", rf"\g<0> {check}", source)
        assert count
        build_program(queue.context, queue.device, source, ())


@pytest.mark.parametrize("shape", [(4096, 4096, 4096), (512, 512, 512), (4, 8192, 4096), (40, 40, 8192)])
@pytest.mark.parametrize("items", [64, 128])
def test_the_librarys_defaults_give_way_to_the_device(shape, items):
    device, operation = replace(SMALL, max_work_group_size=items), Gemm(*shape)
    generator = Generator(operation.describe(None, None, None, None), device)
    baseline = generator.params.config(generator.params.baseline)
    assert generator.allows(baseline) and baseline.params["KIND"] in ("tiled", "skinny")
    assert items < 128 or baseline.params["KIND"] == operation.possible_kinds[0]
    params = Generator(Gemv(shape[0], shape[2]).describe(None, None, None), device).params
    chosen = params.config(params.baseline).params
    assert chosen["LANES"] > 1 and chosen["LANES"] * chosen["ROWS"] == items


def tiles(**more):
    step = tunekit.Step("k", [], 1024, "T", local_memory="4 * T * T")
    return tunekit.Problem("kernel void k() {}", [step], params={"T": [32, 64, 128]}, **more)


def test_a_step_declares_its_local_memory():
    generator = Generator(tiles(), SMALL)
    assert generator.params.column("T").tolist() == [32, 64]
    assert "local memory would pass" in exclusions(generator)[0].reason
    assert len(Generator(tiles(), replace(SMALL, declarable_local_bytes=220 << 10)).params) == 3


def test_a_users_defaults_are_never_replaced():
    with pytest.raises(InputError, match="128 work-items in a group and 16,384 bytes"):
        Generator(tiles(defaults={"T": 128}), SMALL).space(None)


@pytest.mark.parametrize("file", ["opencl/digest.cl", "source/bounds.cl"])
def test_the_check_kernels_need_no_64_bit_integers(queue, file):
    missing = "".join(f"#define {u}long{n} missing\n" for u in ("", "u") for n in ("", 2, 4))
    embedded = "#undef cles_khr_int64\n#undef __opencl_c_int64\n#define __EMBEDDED_PROFILE__ 1\n"
    source = missing + embedded + (PACKAGE / file).read_text() + "kernel void k(global int *y) { *y = 1; }"
    assert "k" in build_program(queue.context, queue.device, source, ()).kernel_names.split(";")


def test_a_digest_reaches_the_end_of_a_large_buffer(queue):
    chain, nbytes = Chain(queue.context, queue.device), 80 << 20
    digests, buffer = Digests(chain), cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, nbytes)
    chain.then(cl.enqueue_fill_buffer, buffer, np.uint32(0), 0, nbytes)
    digests.begin(2)
    before = digests.add(buffer, 0, nbytes)
    chain.then(cl.enqueue_fill_buffer, buffer, np.uint32(1), nbytes - 4, 4)
    after, sums = digests.add(buffer, 0, nbytes), digests.finish()
    assert sums[before] != sums[after]
