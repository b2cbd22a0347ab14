"""`python -m tunekit`."""

import os
import sys

from tunekit.cli import main

if not sys.flags.safe_path:
    # As under the installed command, a user's file in the current folder must not stand in for a library.
    sys.path[0] = os.path.dirname(sys.executable)  # noqa: PTH120 - pathlib may not be loaded yet
main()
