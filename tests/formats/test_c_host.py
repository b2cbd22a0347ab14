"""A C program launches what the header gives it, on a real driver, and compares the output with its own."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from shipping_cases import favour_local_size

import tunekit
from tunekit.tables.export import export

EXAMPLE = Path(__file__).parents[2] / "examples" / "host"
N = 4096


@pytest.fixture
def folder(tmp_path):
    probe = b"#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl.h>\nint main(void) { return clFinish(0); }"
    if not shutil.which("cc") or subprocess.run(["cc", "-xc", "-", "-lOpenCL"], input=probe, cwd=tmp_path).returncode:
        pytest.skip("it needs a C compiler, and OpenCL's headers and loader (Debian's ocl-icd-opencl-dev)")
    return Path(shutil.copytree(EXAMPLE, tmp_path / "host"))


@pytest.fixture
def table():
    return tunekit.open_table(None)


@pytest.fixture
def compile_host(folder, table, device):
    """Exports the table, and gives a function that runs the host and returns what it prints."""
    # Debian's loader takes a driver that has no .icd file under another name than pyopencl's loader does.
    library = os.environ.get("OCL_ICD_FILENAMES") if "Intel" in device.platform.name else None
    environment = os.environ | ({"OCL_ICD_VENDORS": library} if library else {})

    def run(n=N, factor=3, source="scale.cl"):
        command = [folder / "host", source, str(n), str(factor), device.name.strip()]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 and done.stdout.endswith(" 0 wrong\n"), done.stdout + done.stderr
        return done.stdout

    def compiled():
        assert export(table, table.entries(), folder / "tuned.h", None, force=True)[1] == []
        strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
        subprocess.run(["cc", *strict, "host.c", "-lOpenCL", "-ohost"], cwd=folder, check=True)
        return run

    return compiled


def problem_in(folder, **changes):
    return replace(tunekit.load_problem(folder / "scale.toml", {"n": N}), **changes)


def test_a_winner_with_parameters_runs_on_its_own_range(folder, table, compile_host, favour):
    favour(PER_ITEM=8)
    tunekit.tune(problem_in(folder, local_size=16), "exhaustive", table=table)
    run = compile_host()
    assert run().startswith(f"found: global size {N // 8}, local size 16, own source")
    assert "-cl-mad-enable" in (folder / "tuned.h").read_text()
    assert run(n=2 * N).startswith(f"this size or offset was not tuned: global size {2 * N}")
    assert run(factor=5).startswith("the winner was checked with other integer scalars")


def test_each_version_of_a_source_gets_its_own_winner(folder, table, compile_host, favour):
    first = (folder / "scale.cl").read_text()
    (folder / "first.cl").write_text("\ufeff/* Reworded. */\n" + first.replace("Each", "Every"), newline="\r\n")
    (folder / "third.cl").write_text(first.replace("i++", "i += 1"))
    favour(PER_ITEM=8)
    tunekit.tune(problem_in(folder, local_size=16), "exhaustive", table=table)
    (folder / "scale.cl").write_text(first.replace("i++", "++i"))
    tunekit.tune(problem_in(folder, local_size=32), "exhaustive", table=table)
    run = compile_host()
    assert run(source="first.cl").startswith(f"found: global size {N // 8}, local size 16")
    assert run().startswith(f"found: global size {N // 8}, local size 32")
    assert run(source="third.cl").startswith("the source has changed")


def test_a_rewritten_winner_brings_its_source_and_conditions(folder, table, compile_host, favour):
    favour("constants", "coarsen_x")
    problem = problem_in(folder, params={}, global_size=N, local_size=16, rewrite={"constants", "coarsen"})
    rewrites = tunekit.tune(problem, "exhaustive", table=table).best.config.rewrites
    run = compile_host()
    assert run().startswith(f"found: global size {N // rewrites['coarsen_x']}, local size 16, rewritten source")
    assert "factor is 3" in (folder / "tuned.h").read_text()
    assert "own source" in run(factor=5) and "own source" in run(n=2 * N)


def test_a_local_size_that_the_kernel_cannot_see_serves_other_sizes(folder, table, compile_host, monkeypatch):
    favour_local_size(monkeypatch, (16,))
    problem = problem_in(folder, params={}, global_size=N)
    assert tunekit.tune(problem, "exhaustive", table=table).best.config.local_size == (16,)
    run = compile_host()
    assert run(n=3 * N, factor=7).startswith(f"found: global size {3 * N}, local size 16,")
    assert run(n=N + 1).startswith("this size or offset was not tuned")
