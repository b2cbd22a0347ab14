from pathlib import Path

from tunekit.formats.t4 import format_t4


def write_t4(subject, trials, path, units=None):
    Path(path).write_bytes(format_t4(subject, trials, units, zipped=str(path).lower().endswith(".gz")))
