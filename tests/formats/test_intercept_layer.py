import numpy as np
import pytest
from intercept_cases import DATA, memory, mirror_capture, scale_capture, write_capture

import tunekit
from tunekit.errors import InputError
from tunekit.problem.overlap import overlaps

SAMPLER = (
    "CL_SAMPLER_NORMALIZED_COORDS = CL_TRUE, CL_SAMPLER_ADDRESSING_MODE = CL_ADDRESS_MIRRORED_REPEAT, "
    "CL_SAMPLER_FILTER_MODE = CL_FILTER_LINEAR"
)


def test_a_kernel_that_cannot_see_its_groups_has_its_local_size_as_the_baseline(tmp_path):
    problem = tunekit.load_problem(scale_capture(tmp_path))
    a, b, n, by = problem.args
    assert (a.tolist(), b.tolist(), n, by) == (DATA.tolist(), [0] * 64, 64, 2)
    assert [each.dtype for each in problem.args] == ["f4", "f4", "i4", "f4"]
    assert (problem.main.searched, problem.first_local_size, problem.main.offset) == (True, (8,), None)
    assert list(problem.expected) == [1] and problem.expected[1].tolist() == (2 * DATA + 1).tolist()
    assert problem.options == ["-DSTEP=1", "-cl-mad-enable"] and "\0" not in problem.text({})


def test_a_kernel_that_sees_its_groups_keeps_its_local_size(tmp_path):
    problem = tunekit.load_problem(mirror_capture(tmp_path))
    assert (problem.local_size, problem.main.offset, problem.args[1]) == ([16], (16,), tunekit.Local(128))
    assert tunekit.load_problem(mirror_capture(tmp_path, "32\n0\n0\n")).local_size == "driver"


def test_what_the_drivers_macros_decide_is_not_assumed(tmp_path):
    source = """#ifdef cl_khr_fp64
        #define real double
        #define INDEX get_local_id(0)
        #else
        #define real float
        #define INDEX 0
        #endif
        kernel void k(global real *a, global int *b) { a[INDEX] = *b; }"""
    files = memory(0, DATA) | memory(1, DATA)
    problem = tunekit.load_problem(write_capture(tmp_path, "k", "8\n4\n0", files, source=source))
    assert (problem.local_size, [each.dtype for each in problem.args]) == ([4], ["u1", "i4"])


def test_recorded_outputs_and_a_local_size_are_optional(tmp_path):
    problem = tunekit.load_problem(scale_capture(tmp_path, None, "64 \r\n0 \r\n0 \r\n"))
    assert (problem.expected, problem.main.searched, problem.first_local_size) == ({}, True, None)


def test_images_and_samplers(tmp_path):
    metadata = "4\n2\n1\n4\n16\n0\n4306\n4278\n4337"
    pixels, kind = np.arange(32, dtype="u1"), "Image_0002_4x2x1_32bpp.raw"
    files = memory(0, pixels, pixels, kind=kind) | memory(2, 0 * pixels, pixels, kind=kind)
    files |= {"Image_MetaData_0.txt": metadata, "Image_MetaData_2.txt": metadata, "Sampler1.txt": SAMPLER}
    files |= {"Argument1.bin": np.uint64(7), "Argument3.bin": np.int32([1, -2])}
    problem = tunekit.load_problem(write_capture(tmp_path, "copy", "4 2\n0 0\n0 0\n", files))
    image, sampler, _, by = problem.args
    assert (image.channels, image.normalized, image.order) == (4, True, "bgra")
    assert image.data.tolist() == problem.expected[2].tolist() == pixels.reshape(2, 4, 4).tolist()
    assert (sampler, by) == (tunekit.Sampler(True, "mirrored_repeat", "linear"), np.int32([1, -2]).tobytes())


def test_aliases_offsets_and_null_pointers(tmp_path):
    source = "kernel void k(global float *a, global float *b, global float *c, global int *d, global int *e) {}"
    files = {"Argument3.bin": np.uint64(0), "Local4.txt": "8"}
    for position, offset in enumerate([136, 8, 8]):
        files |= memory(position, DATA, -DATA, handle=5) | {f"SVM_Arg_Offset_{position}.txt": f"{offset}\n"}
    problem = tunekit.load_problem(write_capture(tmp_path, "k", "8\n0\n0", files, source=source))
    assert overlaps(problem.args) == ((0, 1, -128), (0, 2, -128), (1, 2, 0)) and problem.args[3:] == (None, None)
    assert problem.args[1].tolist() == DATA[2:].tolist() == (-problem.expected[1]).tolist()


def test_the_layout_of_earlier_releases(tmp_path):
    files = {"kernelName.txt": None, "knlName.txt": "mirror", "Local1.txt": "64", "Buffer0.bin": DATA}
    folder = write_capture(tmp_path, "mirror", "32\n16\n0", files | {"Argument0.bin": np.uint64(1)})
    assert tunekit.load_problem(folder).args[0].tolist() == DATA.tolist()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"kernel.cl": None, "DeviceBinary0.bin": DATA}, "no kernel.cl, as when the program loads a binary"),
        ({"worksizes.txt": "64 2\n8\n0"}, "three lines of equal length"),
        ({"worksizes.txt": "64.5\n8\n0"}, "worksizes.txt should hold whole numbers, not '64.5'"),
        ({"kernelName.txt": ""}, "should hold the kernel's name"),
        ({"Argument3.bin": None}, "Argument3.bin is missing or empty"),
        ({"Argument7.bin": DATA}, "records argument 7, but the kernel takes only 4"),
        ({"SVM_Arg_Offset_0.txt": "256"}, "an argument starts at byte 256"),
        (memory(0, None), r"the buffer of argument 0 \(a\) was not recorded"),
        (memory(0, DATA, kind="Buffer_0005.bin"), "Pre has two files for argument 0"),
        (memory(1, DATA, DATA[:5]), "differs in size from its input"),
    ],
)
def test_a_faulty_capture_is_explained(tmp_path, changed, message):
    with pytest.raises(InputError, match=f"Enqueue_0_scale.*{message}"):
        tunekit.load_problem(scale_capture(tmp_path, **changed))


def test_a_folder_of_captures_is_not_one_problem(tmp_path):
    with pytest.raises(InputError, match="holds no capture"):
        tunekit.load_problem(tmp_path)
    scale_capture(tmp_path)
    with pytest.raises(InputError, match=r"name one of them, such as .*Enqueue_0_scale"):
        tunekit.load_problem(tmp_path)
