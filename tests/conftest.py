"""Tests run on the default device; PYOPENCL_CTX selects another."""

import pyopencl as cl
import pytest

from tunekit.devices import select


@pytest.fixture(scope="session")
def device():
    return select()


@pytest.fixture(scope="session")
def queue(device):
    return cl.CommandQueue(cl.Context([device]))


@pytest.fixture(autouse=True)
def private_default_table(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEKIT_TABLE", str(tmp_path / "default.db"))
