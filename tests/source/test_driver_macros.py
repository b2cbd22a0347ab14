import pytest

from tunekit.opencl import macros
from tunekit.opencl.macros import driver_macros
from tunekit.source.code import Code, driver_names


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [
        ("x = M_PI_F; // #ifdef A|#pragma OPENCL EXTENSION cl_khr_fp64 : enable", (), ""),
        ("#ifdef A|#elif defined(B) && C > 0x1L|#endif", (), "A B C"),
        ("#define NEW(v) (__OPENCL_VERSION__ >= v)|#if NEW(120)|#endif", (), "__OPENCL_VERSION__"),
        ("#if A|#endif", ("-D A=cl_khr_fp16",), "cl_khr_fp16"),
        ("#define A 1|#undef B|#if A + B|#endif", (), ""),
        ("#ifndef M_PI|#define M_PI 3|#endif", (), "M_PI"),
        ("#if B|#define A 1|#endif|#if A|#endif", (), "A B"),
        ("x = __OPENCL_C_VERSION__ + __LINE__;", (), "__OPENCL_C_VERSION__"),
    ],
)
def test_only_names_that_could_matter_are_asked_for(text, options, names):
    assert driver_names(text.replace("|", "\n"), options) == set(names.split())


def test_a_pasted_name_is_asked_for():
    text = "#define CAT(a, b) a##b\n#define HAS(x) CAT(cl_khr_, x)\n#if HAS(fp64)\n#elif HAS(fp16)\n#endif"
    assert {"cl_khr_fp64", "cl_khr_fp16"} <= driver_names(text)


def test_parameters_need_no_driver():
    code = Code("#if P\n#endif", defines=(("P", "1"),))
    assert code.with_driver(pytest.fail) == code


def test_the_driver_is_asked_once(queue, monkeypatch):
    def ask(*names):
        return driver_macros(queue.context, queue.device, ["-cl-std=CL1.2 -D MINE=1"], names)

    found = ask("__OPENCL_C_VERSION__", "CHAR_BIT", "MINE", "cl_khr_fp64")
    assert ("cl_khr_fp64" in queue.device.extensions) == bool(found.pop("cl_khr_fp64", None))
    assert found == {"__OPENCL_C_VERSION__": "120", "CHAR_BIT": "8"}
    monkeypatch.setattr(macros, "build_program", pytest.fail)
    assert (ask(), ask("MINE", "CHAR_BIT")) == ({}, {"CHAR_BIT": "8"})
