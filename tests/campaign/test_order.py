from tunekit.campaign.jobs import Job
from tunekit.campaign.order import running_order


def test_each_kernels_shapes_run_together_from_the_centre_outwards_and_then_between():
    jobs = [Job("a", {"n": n, "type": "half"}, None) for n in (1, 2, 4, 8, 16)]
    jobs.insert(1, Job("b", {}, None))
    assert [jobs[i].sizes.get("n") for i in running_order(jobs)] == [4, 1, 16, 2, 8, None]


def test_every_job_runs_once_whatever_its_sizes():
    shapes = [{"n": 0}, {"n": -1, "m": "x"}, {}, {}, {"m": True}, {"n": float("nan")}]
    assert sorted(running_order([Job("a", shape, None) for shape in shapes])) == list(range(6))
