"""A rewritten winner runs only where its conditions hold. `favour` decides who is fastest."""

import numpy as np
import pyopencl as cl
import pytest

import tunekit
from tunekit.opencl import program_cache

SOURCE = """kernel void k(global const float *a, global float *out, int n) {
    int i = get_global_id(0);
    for (int j = 0; j < n; j++) out[i] += a[i];
}"""
SIZE, DATA = (16,), np.arange(1, 33, dtype=np.float32)
REWRITES = {"restrict", "constants"}


@pytest.fixture
def tuner(tmp_path, favour):
    favour(*REWRITES)
    with tunekit.Tuner(tmp_path / "table.db", "rapid") as tuner:
        yield tuner


@pytest.fixture
def compare(queue, build, upload, download):
    """Calls a wrapped kernel and the plain one alike, and returns the rewrites that the first ran under."""

    def both(wrapped, n=3, same=False, size=SIZE, local=(4,), source=SOURCE, **options):
        outputs = []
        for kernel in (wrapped, build(source)):
            a = upload(DATA)
            kernel(queue, size, local, a, out := a if same else upload(DATA * 7), np.int32(n), **options)
            outputs.append(download(out).tolist())
        assert outputs[0] == outputs[1]
        return wrapped.answer(size).config.rewrites.keys() & REWRITES

    return both


def test_other_arguments_get_a_variant_whose_guard_holds(tuner, build, compare):
    wrapped = tuner.wrap(build(SOURCE), rewrite=REWRITES)
    for _ in range(2):
        assert compare(wrapped) == REWRITES
        compare(wrapped, same=True)
        compare(wrapped, n=4)
        compare(wrapped, global_offset=(16,))


def test_a_scalar_that_keeps_changing_costs_few_builds(tuner, build, compare, monkeypatch):
    source = SOURCE.replace("j < n", "j < 3").replace("a[i];", "a[i] + n;")  # A loop's length could need new checks.
    wrapped, built, load = tuner.wrap(build(source), rewrite=REWRITES), set(), program_cache.Programs.load
    compare(wrapped, source=source)
    monkeypatch.setattr(program_cache.Programs, "load", lambda self, b, *a: built.add(b.id) or load(self, b, *a))
    assert all("restrict" in compare(wrapped, n, source=source) for n in range(4, 40))
    assert len(built) == 1


def test_a_stored_rewrite_needs_no_trial(tuner, build, compare, tmp_path, monkeypatch):
    compare(tuner.wrap(build(SOURCE), rewrite=REWRITES))
    monkeypatch.setattr("tunekit.runtime.trials.Trials._measurer", lambda *_: pytest.fail("a trial ran"))
    with tunekit.Tuner(tmp_path / "table.db") as later:
        assert compare(later.wrap(build(SOURCE), rewrite=REWRITES)) == REWRITES
        assert [answer.origin for answer in later.answers] == ["stored"]


def test_a_new_size_borrows_its_neighbours_rewrites_after_a_check(tuner, build, compare, tmp_path):
    compare(tuner.wrap(build(SOURCE), rewrite=REWRITES), local=None)
    with tunekit.Tuner(tmp_path / "table.db", tune_new=False) as later:
        assert compare(later.wrap(build(SOURCE), rewrite=REWRITES), size=(32,), local=None) == REWRITES
        assert [answer.origin for answer in later.answers] == ["nearest"]


def test_a_winner_without_rewrites_serves_until_there_is_one_with_them(tuner, build, queue, upload, tmp_path):
    def origin(tuner, rewrite):
        wrapped = tuner.wrap(build(SOURCE), rewrite=rewrite)
        wrapped(queue, (2,), None, upload(DATA), upload(DATA), np.int32(3))
        return wrapped.answer((2,)).origin

    assert origin(tuner, False) == "tuned"
    with tunekit.Tuner(tmp_path / "table.db", tune_new=False) as later:
        assert origin(later, {"restrict"}) == "stored"
    assert origin(tuner, {"restrict"}) == "tuned"


def test_a_prepared_launch_is_guarded_too(tuner, queue, upload, download):
    problem = tunekit.Problem(SOURCE, "k", [DATA, DATA * 7, np.int32(3)], SIZE, local_size=4, rewrite=REWRITES)
    launch = tuner.prepare(queue, problem)
    assert launch.answer.config.rewrites.keys() >= REWRITES
    for n, same, factor in [(3, False, 10), (3, True, 8), (2, False, 9), (3, False, 10)]:
        a = upload(DATA)
        event = launch(queue, a, out := a if same else upload(DATA * 7), np.int32(n))
        assert isinstance(event, cl.Event) and download(out)[:16].tolist() == (DATA * factor)[:16].tolist()
