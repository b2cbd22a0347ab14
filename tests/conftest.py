"""Tests run on the default device; PYOPENCL_CTX selects another."""

import gc
import os
import uuid

import pyopencl as cl
import pytest
from hypothesis import HealthCheck, settings

from tunekit.devices import select

MARKED = {
    "core": (
        *("problem/test_expressions.py", "problem/test_keys.py", "problem/test_problem.py", "space/"),
        *("formats/test_toml.py", "tables/test_contract.py", "source/test_facts.py", "search/test_loop.py"),
        *("strategies/test_builtin.py", "strategies/test_sampler.py", "cli/test_table.py"),
        *("machines/test_names.py", "machines/test_network_tables.py"),
        "machines/test_main_job.py::test_local_sizes",
        "machines/test_main_job.py::test_a_rewrite",
        "machines/test_main_job.py::test_wrong_variants",
        "machines/test_main_job.py::test_an_unmodified_program",
        "machines/test_main_job.py::test_the_library",
        "machines/test_main_job.py::test_a_profile_has_real_times_whatever_the_timer_counts[ns]",
    ),
    "drivers": (
        *("kernels/test_against_numpy.py", "machines/test_main_job.py", "machines/test_limits.py"),
        "source/test_bounds.py",
    ),
    "intel": (
        *("kernels/test_against_numpy.py", "kernels/test_library.py", "kernels/test_operation.py"),
        *("machines/test_limits.py", "machines/test_main_job.py", "machines/test_timers.py"),
        *("measure/test_arguments.py", "measure/test_checks.py", "measure/test_hidden_faults.py"),
        *("problem/test_expected.py", "problem/test_macros.py", "search/test_rewrites.py"),
        *("runtime/test_checked.py", "runtime/test_guards.py", "runtime/test_host_copy.py"),
        *("runtime/test_later_calls.py", "runtime/test_prepared.py", "runtime/test_promise.py"),
        *("runtime/test_rewrite_hazards.py", "runtime/test_worker.py", "runtime/test_wrapped.py"),
        *("source/test_bounds.py", "source/test_driver_macros.py", "source/test_normal_form.py"),
        *("source/test_packing.py", "source/rewrites/test_awkward_kernels.py", "source/rewrites/test_rewriter.py"),
        "source/rewrites/test_random_kernels.py::test_rewrites_give_the_same_bits",
        "runtime/test_hidden_rounding.py",
        "formats/test_c_host.py::test_a_rewritten_winner",
        "measure/test_survival.py::test_each_kind_of_failure",
        "measure/test_survival.py::test_a_compiler_that_crashes",
        "measure/test_survival.py::test_when_nothing_builds",
        "measure/test_survival.py::test_no_build_runs_during_a_timed_launch",
        "runtime/test_programs.py::test_a_run_tunes_after_the_block",
        "search/test_objectives.py::test_the_least_energy_wins",
        "search/test_objectives.py::test_caches_are_evicted",
    ),
}
"""The folders, files and tests that have each marker. pyproject.toml says what the markers mean."""


def pytest_configure():
    gc.set_threshold(50_000)  # The test files load large libraries, whose objects each full collection walks again.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin for 0.1 s in each process that loads NumPy.
    settings.register_profile("patient", settings(), deadline=None, suppress_health_check=[HealthCheck.too_slow])
    settings.load_profile("patient")


def pytest_ignore_collect(collection_path, config):
    """With `-m core`, other files are not even imported, as they may need extras that are not installed."""
    wanted = MARKED.get(config.option.markexpr)
    if wanted and collection_path.name.startswith("test_"):
        paths = tuple(beginning.partition("::")[0] for beginning in wanted)
        return not collection_path.relative_to(config.rootpath / "tests").as_posix().startswith(paths) or None
    return None


def pytest_itemcollected(item):
    for marker, beginnings in MARKED.items():
        if item.nodeid.removeprefix("tests/").startswith(beginnings):
            item.add_marker(marker)


def pytest_collection_modifyitems(items):
    """The manual's pages take longest. Left to the end, they would keep one process busy after the others."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="session")
def device():
    return select()


@pytest.fixture(scope="session")
def queue(device):
    context = cl.Context([device])  # Intel's runtime forgets a context that only its queue holds.
    yield cl.CommandQueue(context)


@pytest.fixture(autouse=True)
def private_default_table(tmp_path_factory, monkeypatch):
    """tunekit makes these folders if it needs them. `tmp_path` would list all earlier tests' to number its own."""
    folder = tmp_path_factory.getbasetemp() / "defaults" / uuid.uuid4().hex
    monkeypatch.setenv("TUNEKIT_TABLE", str(folder / "default.db"))
    monkeypatch.setenv("TUNEKIT_CACHE", str(folder / "cache"))


@pytest.fixture
def careless_timing(monkeypatch):
    """For tests whose times are made up: caches are not emptied, and a reading of an unsteady load is not repeated."""
    from tunekit.measure import requests
    from tunekit.measure.process import Worker

    def warm(self, request, timeout_s, call=Worker.call):
        return call(self, requests.Load(request.workload) if isinstance(request, requests.Load) else request, timeout_s)

    monkeypatch.setattr(Worker, "call", warm)
    monkeypatch.setattr("tunekit.measure.reruns._OBSERVING_TRIES", 1)


@pytest.fixture
def favour(monkeypatch, careless_timing):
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
