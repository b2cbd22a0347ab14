import pytest

from tunekit import Problem
from tunekit.records import Config, DeviceInfo
from tunekit.rules.builtin import builtin_rules
from tunekit.rules.fitting import Fitter
from tunekit.rules.rules import Case, Rule


def static(device, operation, global_size=(896, 224, 1), **sizes):
    problem = Problem("kernel void k() {}", "k", [], global_size, operation=operation, sizes=sizes)
    fitter = Fitter(problem, DeviceInfo(device))
    proposals = (config for rule in builtin_rules(DeviceInfo(device)) for config, _ in rule.answers(fitter.subject))
    return next(filter(None, (fitter.fitted(config, False) for config in proposals)), Config()).local_size


@pytest.mark.parametrize(
    ("device", "operation", "sizes", "expected"),
    [
        ("Mali-T860", "gemm", {"m": 196}, (1, 7, 1)),
        ("Mali-T860", "gemm", {"m": 100, "k": 24}, (8, 8, 1)),
        ("Mali-T860", "elementwise", {}, (128, 1, 1)),
        ("Mali-G71", "gemm", {"m": 196, "k": 24}, (2, 2, 1)),
        ("Mali-G76 r0p0", "gemm", {"m": 196, "k": 25}, (1, 7, 1)),
        ("Mali-G52", "gemm", {}, (8, 8, 1)),
        ("Mali-G72", "gemv", {}, (1, 1, 1)),
        ("Mali-G72", "col2im", {"convolved_width": 14}, (1, 7, 1)),
        ("Mali-G72", "col2im", {"convolved_width": 28}, (1, 8, 1)),
        ("Mali-G72", "im2col", {"kernel_width": 11, "kernel_height": 3, "padding": 0}, (1, 1, 1)),
        ("Mali-G72", "im2col", {"kernel_width": 11, "kernel_height": 11, "padding": 0}, None),
        ("Mali-G72", "depthwise_im2col", {}, (1, 2, 1)),
        ("Mali-G72", "pooling", {"layout": "NCHW", "global_size": (7, 7, 64)}, (7, 7, 1)),
        ("Mali-G72", "pooling", {"layout": "NCHW"}, None),
        ("Mali-G72", "pooling", {"layout": "NHWC", "global_size": (7, 7, 64)}, None),
        ("Mali-G31", "gemv", {}, None),
        ("Mali-G78", "gemm", {}, (2, 16, 1)),
        ("Mali-G78", "gemm", {"global_size": (256, 16)}, (32, 4)),
        ("Mali-G78", "gemm", {"global_size": (256, 16, 2)}, (4, 4, 2)),
        ("Mali-G78", "gemm", {"global_size": (255, 16)}, None),
        ("Mali-G720", "direct_convolution", {}, (8, 4, 1)),
        ("Mali-G720", "direct_convolution", {"global_size": (2, 64)}, (2, 32)),
        ("Mali-G720", "direct_convolution", {"global_size": (8, 64)}, (4, 8)),
        ("Mali-G610", "winograd", {}, (4, 2, 1)),
        ("Mali-G610", "depthwise", {"global_size": (12, 8, 8)}, (12, 4, 4)),
        ("Mali-G610", "depthwise", {"global_size": (32, 8, 8)}, (8, 4, 2)),
        ("Mali-G610", "elementwise", {}, None),
    ],
)
def test_arms_local_sizes(device, operation, sizes, expected):
    assert static(device, operation, **sizes) == expected


@pytest.mark.parametrize("device", ["NVIDIA H100", "gfx1100", "Intel Arc", "Adreno 740", "Apple M2", "pthread-EPYC"])
def test_other_devices_get_none_of_arms_rules(device):
    assert static(device, "gemm", m=196) is None


def test_a_test_that_cannot_be_evaluated_does_not_match():
    subject = Fitter(Problem("kernel void k() {}", "k", [], 8, sizes={"n": 0}), DeviceInfo("any")).subject
    cases = [Case(when, local_size=(2,)) for when in ("missing > 1", "1 / n > 0", "n == 0")]
    assert list(Rule(tuple(cases)).answers(subject)) == [(Config({}, (2,)), ["n == 0"])]


def test_a_partial_answer_is_completed_but_never_with_another_kind():
    params = {"KIND": ["tiled", "plain"], "TILE": [16, 1], "STEP": [1, 2, 4]}
    problem = Problem("kernel void k() {}", "k", [], 8, params=params, constraints=["(TILE > 1) == (KIND == 'tiled')"])
    fitter = Fitter(problem, DeviceInfo("any"))
    fitted = fitter.fitted(Config({"KIND": "plain", "STEP": 5, "OTHER": 1}, (3,)), False)
    assert fitted == Config({"KIND": "plain", "TILE": 1, "STEP": 4})
    assert fitter.fitted(Config({"KIND": "unknown"}), False) is None
