"""Tests run on the default device; PYOPENCL_CTX selects another."""

import pyopencl as cl
import pytest

from tunekit.devices import select


@pytest.fixture(scope="session")
def device():
    return select()


@pytest.fixture(scope="session")
def queue(device):
    context = cl.Context([device])  # Intel's runtime forgets a context that only its queue holds.
    yield cl.CommandQueue(context)


@pytest.fixture(autouse=True)
def private_default_table(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEKIT_TABLE", str(tmp_path / "default.db"))
    monkeypatch.setenv("TUNEKIT_CACHE", str(tmp_path / "cache"))
