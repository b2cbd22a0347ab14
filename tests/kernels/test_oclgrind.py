import re
import shutil
import subprocess
import sys

import kernel_cases
import pytest


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
def test_no_race_or_bad_access(tmp_path):
    log = tmp_path / "log"
    command = ["oclgrind", "--data-races", "--uniform-writes", "--log", log, sys.executable, kernel_cases.__file__]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"[1-9]\d+ cases on Oclgrind Simulator\n", done.stdout)
    assert log.read_text() == ""
