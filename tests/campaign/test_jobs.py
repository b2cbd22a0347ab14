import pytest
from campaign_cases import sweep_file, twice

from tunekit import TunekitError
from tunekit.campaign.jobs import jobs_of


def shapes(*args):
    return [job.name.partition(" ")[2] for job in jobs_of(*args)]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([], [""]),
        (["m=8", "n=16"], ["m=8,n=16"]),
        (["8x8", "16x16", "n=8,m=8"], ["n=8,m=8", "m=16,n=16"]),
        (["m=8", "m=16", "k=4"], ["m=8,k=4", "m=16,k=4"]),
        (["m=8", "m=16", "n=1", {"n": 2}], ["m=8,n=1", "m=8,n=2", "m=16,n=1", "m=16,n=2"]),
        (["8x8", "8x8x4"], ["m=8,n=8", "m=8,n=8,k=4"]),
    ],
)
def test_sizes_are_alternatives_where_they_overlap_and_combine_where_not(sizes, expected):
    assert shapes("gemm", sizes) == expected


def test_a_sweep_gives_a_job_per_shape_and_sizes_override_it(tmp_path):
    jobs = jobs_of([sweep_file(tmp_path)] * 2)
    assert [job.load().sizes["n"] for job in jobs] == [64, 128, 256]
    assert jobs[0].options == {"budget": 2}
    assert [job.load().sizes["n"] for job in jobs_of(sweep_file(tmp_path), ["32"])] == [32]


def test_a_function_is_called_only_when_its_job_loads():
    calls = []
    jobs = jobs_of(lambda n: calls.append(n) or twice(n), [{"n": 8}, {"n": 16}])
    assert calls == []
    assert jobs[1].load().sizes == {"n": 16}


def test_an_unreadable_file_is_a_job_that_fails(tmp_path):
    broken, sound = jobs_of([tmp_path / "missing.toml", twice()])
    with pytest.raises(TunekitError, match=r"cannot read .*missing\.toml"):
        broken.load()
    assert sound.name == "twice n=64"


@pytest.mark.parametrize(
    ("problems", "sizes", "message"),
    [
        ([], [], "at least one problem"),
        ([3], [], "not int"),
        (None, [], "not NoneType"),
        (twice(), [{"n": 8}], "cannot change"),
        (twice, ["8"], "as mappings"),
        ("gemm", [(8, 8)], "sizes must be a list"),
    ],
)
def test_bad_input_is_named(problems, sizes, message):
    with pytest.raises(TunekitError, match=message):
        jobs_of(problems, sizes)
