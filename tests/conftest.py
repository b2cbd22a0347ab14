"""Tests run on the default device; PYOPENCL_CTX selects another."""

import pyopencl as cl
import pytest

from tunekit.devices import select

MARKED = {
    "core": (
        *("problem/test_expressions.py", "problem/test_keys.py", "problem/test_problem.py", "space/"),
        *("formats/test_toml.py", "tables/test_contract.py", "source/test_facts.py", "search/test_loop.py"),
        *("strategies/test_builtin.py", "strategies/test_sampler.py", "cli/test_table.py"),
        *("machines/test_names.py", "machines/test_network_tables.py", "machines/test_main_job.py"),
    ),
    "drivers": (
        *("kernels/test_against_numpy.py", "machines/test_main_job.py", "machines/test_limits.py"),
        "source/test_bounds.py",
    ),
    "driverless": (
        *("tables/", "strategies/", "space/", "test_layout.py", "kernels/test_gemm_space.py"),
        *("search/test_advice.py", "search/test_race.py", "measure/test_replay.py", "report/test_analysis.py"),
        *("problem/test_expressions.py", "problem/test_problem.py", "machines/test_network_tables.py"),
        *("source/test_facts.py", "source/test_macro_use.py", "source/test_text.py"),
    ),
}
"""The files and folders whose every test has each marker. pyproject.toml says what the markers mean."""


def pytest_ignore_collect(collection_path, config):
    """With `-m core`, other files are not even imported, as they may need extras that are not installed."""
    wanted = MARKED.get(config.option.markexpr)
    if wanted and collection_path.name.startswith("test_"):
        return not collection_path.relative_to(config.rootpath / "tests").as_posix().startswith(wanted) or None
    return None


def pytest_itemcollected(item):
    for marker, beginnings in MARKED.items():
        if item.nodeid.removeprefix("tests/").startswith(beginnings):
            item.add_marker(marker)


@pytest.fixture(scope="session")
def device():
    return select()


@pytest.fixture(scope="session")
def queue(device):
    context = cl.Context([device])  # Intel's runtime forgets a context that only its queue holds.
    yield cl.CommandQueue(context)


@pytest.fixture(autouse=True)
def private_default_table(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TUNEKIT_TABLE", str(tmp_path / "default.db"))
    monkeypatch.setenv("TUNEKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def favour(monkeypatch):
    """`favour("restrict", FAST=1)`: trials still run and are checked, but each match halves the time told."""
    from dataclasses import replace

    from tunekit.measure.live import LiveMeasurer

    measure, sample, wanted = LiveMeasurer.measure, LiveMeasurer.sample, set()
    values, observe = set(), LiveMeasurer.observe

    def time_ms(config):
        return 0.5 ** (len(wanted & config.rewrites.keys()) + len(values & config.params.items()))

    async def measuring(self, configs):
        return [replace(t, samples_ms=(time_ms(t.config),)) if t.ok else t for t in await measure(self, configs)]

    async def sampling(self, configs):
        readings = await sample(self, configs)
        return [time_ms(config) if isinstance(r, float) else r for config, r in zip(configs, readings, strict=True)]

    async def observing(self, configs):
        return [replace(t, samples_ms=(time_ms(t.config),)) if t.ok else t for t in await observe(self, configs)]

    monkeypatch.setattr(LiveMeasurer, "observe", observing)
    monkeypatch.setattr(LiveMeasurer, "measure", measuring)
    monkeypatch.setattr(LiveMeasurer, "sample", sampling)
    return lambda *columns, **params: (wanted.update(columns), values.update(params.items()))
