import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "mobilenet.py"


def test_the_small_network_matches_numpy():
    output = subprocess.check_output([sys.executable, EXAMPLE, "--small", "--modes"], text=True, timeout=300)
    assert re.search(r"^untuned .* ms, matches NumPy", output, re.MULTILINE)
