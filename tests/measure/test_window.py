import os
import subprocess
import sys

import pytest

from tunekit.measure.window import Window

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows shares it without a file")


def test_the_window_is_no_file_that_a_kill_could_leave():
    window = Window()
    assert os.fstat(*window.descriptors).st_nlink == 0
    window.handed_over()


def test_a_program_without_standard_streams_reaches_its_worker():
    script = """
import os, numpy as np, tunekit
for stream in (0, 1, 2):
    os.close(stream)
x = np.arange(4, dtype=np.int32)
source = "kernel void k(global int *x) { x[get_global_id(0)] *= 2; }"
problem = tunekit.Problem(source, "k", [x], 4, expected={0: 2 * x})
os._exit(0 if tunekit.tune(problem, budget=1).best.ok else 3)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
