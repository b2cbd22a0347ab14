import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tunekit.source.code import Code
from tunekit.source.facts import kernel_facts, signature
from tunekit.source.isolation import isolated

BOMB = "#define A0 1;\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))


def kernel(body):
    return f"kernel void k(global int *x) {{ {body} }}"


def is_read_rightly(length):
    code = Code(kernel(f"int a[{length}];"))
    return kernel_facts(code, "k").private_bytes == 4 * length and signature(code, "k")[0].dtype == "i4"


@pytest.mark.parametrize(
    "text",
    [
        kernel("*x = " + "(" * 100_000 + "1" + ")" * 100_000 + ";"),
        kernel("*x = " + "!" * 500_000 + "1;"),
        BOMB + kernel("A40"),
        kernel("*x = 1;" * (16 << 20 >> 3)),
        "/* " * 300_000,
        "\0\ud800",
    ],
    ids=["nesting", "stack overflow", "macro bomb", "14 MiB", "unclosed comments", "no text"],
)
def test_a_pathological_source_is_doubt_and_the_next_is_read(text):
    assert kernel_facts(Code(text), "k").doubt
    assert is_read_rightly(len(text))


def test_a_helper_that_has_left_is_replaced():
    psutil.Process(isolated(os.getpid)).kill()
    assert is_read_rightly(1)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_read_rightly, range(10, 30)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_helper_alone():
    helper = isolated(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        busy = pool.map(is_read_rightly, range(30, 50))
        child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not is_read_rightly(50)))
        child.start()
        child.join(60)
        assert all(busy)
    assert (child.exitcode, isolated(os.getpid)) == (0, helper)


def test_importing_loads_nothing_heavy():
    script = """if True:
    import importlib, pkgutil, sys, tunekit.source as source
    for module in pkgutil.iter_modules(source.__path__):
        importlib.import_module(f"tunekit.source.{module.name}")
    assert not {"numpy", "pyopencl"} & sys.modules.keys()
    assert not vars(source.libclang.clang) and source.isolation._helper.process is None
    """
    subprocess.run([sys.executable, "-c", script], check=True)
