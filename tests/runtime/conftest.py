import numpy as np
import pyopencl as cl
import pytest

import tunekit


@pytest.fixture
def tuner(tmp_path):
    """A small budget, as PoCL compiles again for each local size."""
    with tunekit.Tuner(tmp_path / "table.db", "rapid", budget=3) as tuner:
        yield tuner


@pytest.fixture(scope="session")
def build(queue):
    programs = {}

    def kernel(source, name="k", options=()):
        if (source, *options) not in programs:
            programs[source, *options] = cl.Program(queue.context, source).build(list(options))
        return cl.Kernel(programs[source, *options], name)

    return kernel


@pytest.fixture
def upload(queue):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return lambda values: cl.Buffer(queue.context, flags, hostbuf=np.asarray(values, np.float32))


@pytest.fixture
def download(queue):
    def read(buffer):
        values = np.empty(buffer.size // 4, np.float32)
        cl.enqueue_copy(queue, values, buffer)
        return values

    return read


@pytest.fixture
def launched(monkeypatch):
    """The local size of each call of a kernel that the driver took. Trials do not go this way."""
    sizes, enqueue = [], cl._cl.enqueue_nd_range_kernel

    def spy(queue, kernel, global_size, local_size, *rest):
        event = enqueue(queue, kernel, global_size, local_size, *rest)
        sizes.append(local_size)
        return event

    monkeypatch.setattr(cl._cl, "enqueue_nd_range_kernel", spy)
    return sizes
