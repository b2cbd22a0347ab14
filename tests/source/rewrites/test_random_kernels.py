import re
import shutil
import subprocess
import sys

import pytest
import rewrite_cases


@pytest.mark.parametrize("seed", range(7))
def test_rewrites_give_the_same_bits(queue, seed):
    rewrite_cases.Case(queue, seed).check(3)


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
def test_no_race_or_bad_access(tmp_path):
    log = tmp_path / "log"
    command = ["oclgrind", "--data-races", "--log", log, sys.executable, rewrite_cases.__file__, "100", "111"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"12 kernels on Oclgrind Simulator\n", done.stdout)
    assert log.read_text() == ""
