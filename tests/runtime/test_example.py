import runpy
from pathlib import Path

import pyopencl as cl
import pytest


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_the_example_runs(queue, monkeypatch, capsys):
    monkeypatch.setattr(cl, "create_some_context", lambda interactive: queue.context)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "runtime.py"))
    assert capsys.readouterr().out.count("(tuned: ") == 2
