"""`make demo` shows a kernel, what won, and the gain."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[1] / "examples" / "demo"


def test_the_demo_shows_the_kernel_the_winner_and_the_gain(tmp_path):
    done = subprocess.run([sys.executable, DEMO / "demo.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(line in done.stdout for line in (DEMO / "convolve.cl").read_text().splitlines())
    before, after, gain = map(float, re.findall(r"([\d.]+) (?:ms|times as fast)", done.stdout))
    assert gain == pytest.approx(before / after, rel=0.1)
    saved = (tmp_path / "convolve.tuned.cl").read_text()
    assert "Launch convolve with global size" in saved
    assert "kernel void convolve(" in saved
