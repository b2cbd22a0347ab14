import pytest

from tunekit import TunekitError
from tunekit.kernels.gemm import Gemm
from tunekit.kernels.selection import ArmSelector, LearnedSelector, suited_kinds
from tunekit.records import DeviceInfo

RHS = "reshaped_only_rhs"
H100 = DeviceInfo("NVIDIA H100")


# Pairs on either side of Arm's thresholds.
@pytest.mark.parametrize(
    ("gpu", "dtype", "shape", "kind"),
    [
        ("T860", "float32", (1, 64, 64), "native"),
        ("T860", "float16", (2, 64, 64), "reshaped"),
        ("G71", "float32", (1, 8, 64), RHS),
        ("G71", "float32", (2, 15, 64), "reshaped"),
        ("G72", "float32", (5, 256, 1024), RHS),
        ("G72", "float32", (5, 257, 1024), "reshaped"),
        ("G72", "float32", (5, 144, 1025), RHS),
        ("G72", "float32", (5, 145, 1025), "reshaped"),
        ("G72", "float32", (4, 512, 1025), RHS),
        ("G71", "float16", (2, 64, 64), "reshaped"),
        ("G76", "float32", (64, 544, 496), RHS),
        ("G76", "float32", (64, 545, 496), "reshaped"),
        ("G76", "float32", (149, 64, 552), "reshaped"),
        ("G76", "float32", (149, 64, 588), RHS),
        ("G76", "float16", (326, 64, 1393), "reshaped"),
        ("G76", "float16", (325, 64, 1393), RHS),
        ("G76", "float16", (44, 1000, 472), "reshaped"),
        ("G76", "float16", (45, 1000, 472), RHS),
        ("G52", "float32", (154, 100, 1000), "reshaped"),
        ("G52", "float32", (155, 100, 1000), RHS),
        ("G52", "float16", (4000, 63, 64), RHS),
        ("G52", "float16", (4000, 64, 64), "reshaped"),
        ("G52", "float16", (13, 128, 104), RHS),
        ("G52", "float16", (13, 128, 104, 19), "reshaped"),
        ("G52", "float16", (200, 140, 105), RHS),
        ("G52", "float16", (200, 141, 105), "reshaped"),
        ("G78", "float32", (90, 273, 472), "reshaped"),
        ("G78", "float32", (91, 273, 472), RHS),
        ("G78", "float16", (90, 273, 472), RHS),
        ("G77", "float32", (512, 8, 2048), RHS),
        ("G720", "float32", (512, 512, 512), RHS),
    ],
)
def test_arms_rules(gpu, dtype, shape, kind):
    device = DeviceInfo(f"Mali-{gpu}")
    assert ArmSelector().select(Gemm(*shape, rhs_constant=True, dtype=dtype), device) == kind
    assert ArmSelector().select(Gemm(*shape, dtype=dtype), device) == "native"


def test_arms_rules_need_a_mali():
    with pytest.raises(TunekitError, match="for Mali GPUs"):
        ArmSelector().select(Gemm(8, 8, 8), H100)
    assert ArmSelector("Mali-T860").select(Gemm(8, 8, 8, rhs_constant=True), H100) == "reshaped"


def test_learned_rules_give_a_kind_that_can_run(tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        'version = 1\n[[rule]]\noperation = "gemm"\n'
        'case = [{ when = "k < 100", params = { KIND = "native" } }, { params = { KIND = "skinny" } }]'
    )
    kinds = [LearnedSelector(rules).select(Gemm(m, 8192, k), H100) for m, k in [(40, 9), (40, 100), (900, 100)]]
    assert kinds == ["native", "skinny", "tiled"]


def test_each_device_starts_from_a_kind_made_for_it():
    gemm = Gemm(512, 512, 512)
    devices = [H100, DeviceInfo("Mali-G76"), DeviceInfo("EPYC", kind="cpu")]
    assert [suited_kinds(gemm, device)[0] for device in devices] == ["tiled", "native", RHS]
