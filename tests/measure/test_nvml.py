"""The built-in observer: on a counter that the test moves, and on a real GPU where there is one."""

import sys
from types import SimpleNamespace

import pytest

from tunekit.devices import describe
from tunekit.measure.nvml import NvmlObserver
from tunekit.plugin import Config, DeviceError, DeviceInfo, Running
from tunekit.testing import ObserverContract

GPU = DeviceInfo("a GPU", pci_address=(0, 0x41, 0))


class Library:
    """Two GPUs, whose counters step every 100 ms. It has no function that could set anything."""

    NVMLError = type("NVMLError", (Exception,), {})

    def __init__(self):
        self.now, self.step, self.counted_ms, self.watts = 0.0, 0, 0, {0x21: 100, 0x41: 350}
        self.nvmlInit = self.nvmlShutdown = lambda: None
        self.nvmlDeviceGetCount, self.nvmlDeviceGetHandleByIndex = lambda: 2, [0x21, 0x41].__getitem__
        self.nvmlDeviceGetPciInfo = lambda gpu: SimpleNamespace(domain=0, bus=gpu, device=0)

    def sleep(self, seconds):
        self.now += seconds

    def nvmlDeviceGetTotalEnergyConsumption(self, gpu):
        self.now += 0.003
        if (step := int(self.now * 10)) != self.step:
            self.step, late_ms = step, 7 * (step % 5 == 0)  # Some reads stall and count too late, as an H100's do.
            self.now, self.counted_ms = self.now + 3 * late_ms / 1e3, 100 * step + late_ms
        return self.counted_ms * self.watts[gpu]


@pytest.fixture
def library(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", made := Library())
    monkeypatch.setattr("tunekit.measure.nvml.time", SimpleNamespace(sleep=made.sleep, perf_counter=lambda: made.now))
    return made


class TestOnAMovedCounter(ObserverContract):
    @pytest.fixture
    def observer(self, library):
        return NvmlObserver()

    @pytest.fixture
    def observed_device(self):
        return GPU

    def test_it_reads_the_right_gpu_between_the_counters_steps(self, opened):
        readings = [opened.read(Running(Config(), lambda: 2.0)) for _ in range(30)]
        assert readings == [pytest.approx({"power": 350, "energy": 700}, rel=0.03)] * 30

    def test_a_counter_that_stands_still_is_an_error(self, opened, library):
        library.watts[0x41] = 0
        with pytest.raises(DeviceError, match="has not moved"):
            opened.read(Running(Config(), lambda: 2.0))


class TestOnARealGpu(ObserverContract):
    @pytest.fixture
    def observer(self):
        return NvmlObserver()

    @pytest.fixture
    def observed_device(self, device):
        pytest.importorskip("pynvml")
        return describe(device) if describe(device).pci_address else pytest.skip("no NVIDIA GPU")


def test_a_gpu_that_it_cannot_find_and_a_missing_package_are_explained(library, monkeypatch):
    with pytest.raises(DeviceError, match="0000:63:00"):
        NvmlObserver().open(DeviceInfo("a GPU", pci_address=(0, 0x63, 0)))
    monkeypatch.setitem(sys.modules, "pynvml", None)
    with pytest.raises(DeviceError, match="nvidia-ml-py"):
        NvmlObserver().open(GPU)
