"""An operation that is written in one file needs nothing else but an entry point."""

import importlib
import inspect
import pickle
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import tunekit
from tunekit import TunekitError, registry
from tunekit.kernels import depthwise, im2col, pooling
from tunekit.kernels.im2col import Im2col
from tunekit.kernels.library import Library

KERNEL = """
kernel void shift(global float *out, const global float *x, int n, int by) {
    const int i = get_global_id(0);
    out[i] = x[(i + by) % n];
}
"""
MODULE = """
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tunekit.kernels.operation import Operation, ints


@dataclass(frozen=True)
class Shift(Operation):
    n: int
    by: int

    @classmethod
    def for_arrays(cls, x, by=1, **common):
        return cls(x[0], by, **common), x

    @property
    def inputs(self):
        return ((self.n,),)

    @property
    def output(self):
        return (self.n,)

    def compute(self, x):
        return np.roll(x, -self.by)

    def describe(self, out, x):
        source, args = self._source(Path(__file__).with_suffix(".cl")), [out, x, *ints(self.n, self.by)]
        return self._problem(source, "shift", args, self.n, config_id=self._config_id("shift", self.by))


def problem(n=64, by=1):
    return Shift(n, by).sample()
"""


@pytest.fixture
def shift(tmp_path, monkeypatch):
    (tmp_path / "shift.py").write_text(MODULE)
    (tmp_path / "shift.cl").write_text(KERNEL)
    (info := tmp_path / "shift-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: shift\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tunekit.kernels]\nshift = shift:problem\n")
    monkeypatch.syspath_prepend(tmp_path)
    forget()
    yield importlib.import_module("shift")
    del sys.modules["shift"]
    forget()


def forget():
    registry.plugins.cache_clear()
    registry._installed.cache_clear()


def test_one_file_adds_an_operation(shift, device):
    assert tunekit.load_problem("shift", {"n": 16}).config_id == "shift--float32_16_1"
    values, library = np.arange(8, dtype=np.float32), Library(tunekit.Tuner(":memory:", tune_new=False))
    context = cl.Context([device])
    x = cla.to_device(cl.CommandQueue(context), values)
    for by in (3, 1, 3):
        np.testing.assert_array_equal(library.run(shift.Shift, x, by=by).get(), np.roll(values, -by))
    assert len(library.answers) == len(list(library.problems())) == 2
    for call, message in [
        (lambda: library.run(shift.Shift, x, epilogue="relu"), "takes no epilogue"),
        (lambda: library.run(shift.Shift), "1 input array"),
        (lambda: library.run(shift.Shift, x, by=[1]), "tuples"),
        (lambda: library.run("shift", x), "subclass of Operation"),
    ]:
        with pytest.raises(TunekitError, match=message):
            call()


def test_window_problems_show_their_sizes_in_order():
    usual = {"height": 56, "width": 56, "channels": 64, "batch": 1, "kernel_height": 3, "kernel_width": 3}
    usual |= {"stride": 1, "padding": 1, "dtype": "float32"}
    for module, own in [(im2col, {}), (depthwise, {"epilogue": ""}), (pooling, {"stride": 2, "mode": "max"})]:
        listed = inspect.signature(module.problem).parameters.values()
        assert [(each.name, each.default) for each in listed] == list((usual | own).items())
        assert pickle.loads(pickle.dumps(module.problem)) is module.problem
    assert im2col.problem(4, 5, channels=2).config_id == Im2col.for_arrays((1, 4, 5, 2), 3, 1, 1)[0].sample().config_id
