"""Waits for the process that tidies up after a killed one."""

import time

PATIENCE_S = 30


def names_once_tidied(folder, expected):
    deadline = time.monotonic() + PATIENCE_S
    while (names := {path.name for path in folder.iterdir()}) != expected and time.monotonic() < deadline:
        time.sleep(0.01)
    return names
