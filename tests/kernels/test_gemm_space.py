import random
from dataclasses import replace

import pytest

from tunekit.kernels.gemm import Gemm
from tunekit.kernels.gemm_space import KINDS, PARAMS
from tunekit.records import DeviceInfo
from tunekit.space.generator import Generator
from tunekit.space.planner import Planner

GPU = DeviceInfo("A small GPU", max_work_group_size=256)


def problem_of(gemm):
    return gemm.describe(None, None, None, None)


def test_the_defaults_are_legal_for_every_shape_and_kind():
    rng = random.Random(0)
    for _ in range(120):
        m, n, k = (int(2 ** rng.uniform(0, most)) for most in (rng.choice([7, 13]), 11, 16))
        gemm = Gemm(m, n, k, rng.choice([1, 1, 3]), rng.random() < 0.5)
        for kind in {gemm.possible_kinds[0], rng.choice(gemm.possible_kinds)}:
            problem = problem_of(replace(gemm, kinds=(kind,)))
            scope = {**problem.defaults, "local_x": 1, "local_y": 1, "local_z": 1}
            assert [condition.what for condition in problem.conditions if not condition(scope)] == [], gemm
            assert all(stage.local_size[0](scope) <= 256 for stage in problem.stages[3:] if stage.when(scope))


@pytest.fixture(scope="module")
def generator():
    return Generator(problem_of(Gemm(16, 100, 1000)), GPU)


def test_rows_differ_only_in_what_their_kind_reads(generator):
    reads = {
        "native": {"M0", "N0", "K0"},
        "reshaped_only_rhs": {"M0", "N0", "K0", "H0"},
        "reshaped": {"M0", "N0", "K0", "V0", "H0"},
        "tiled": {"M0", "N0", "K0", "TILE_M", "TILE_N", "SLICES", "SPLIT"},
        "skinny": {"M0", "K0", "TILE_N", "SLICES", "SPLIT"},
    }
    space = generator.space(None)
    for kind in KINDS:
        rows = space.column("KIND") == kind
        assert {name for name in PARAMS if len(set(space.column(name)[rows])) > 1} == reads[kind]
        assert space.local[rows].any() == (kind not in ("tiled", "skinny"))


def test_splits_share_a_build(generator):
    space, planner = generator.params, Planner(generator)
    config = space.config(int((space.column("SPLIT") == 4).argmax()))
    other = replace(config, params={**config.params, "SPLIT": 2})
    assert planner.plan(config).build.id == planner.plan(other).build.id


@pytest.mark.parametrize("constant", [False, True])
def test_packing_is_timed_unless_the_rhs_is_constant(constant):
    generator = Generator(problem_of(Gemm(8, 8, 8, rhs_constant=constant, kinds=("reshaped",))), GPU)
    launches = Planner(generator).plan(generator.params.config(0)).launches
    assert ("gemm_pack_rhs" in [launch.kernel for launch in launches]) != constant
