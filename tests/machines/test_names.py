from types import SimpleNamespace

import pyopencl as cl
import pytest

from tunekit import devices
from tunekit.errors import DeviceError
from tunekit.records import DeviceInfo
from tunekit.targets import Target, target_of

BUILT_IN = "AMD Ryzen 9 7950X 16-Core Processor (radeonsi, raphael_mendocino, LLVM 17.0.6)"
ROCM = "gfx90a:sramecc+:xnack-"
PADDED = "       Intel(R) Xeon(R) CPU           E5620  @ 2.40GHz "


def device(name, platform, kind=cl.device_type.CPU):
    return SimpleNamespace(name=name, platform=SimpleNamespace(name=platform), type=kind, host_unified_memory=True)


@pytest.fixture
def listed(monkeypatch):
    found = {
        "0:0": device("llvmpipe (LLVM 15.0.6, 256 bits)", "rusticl"),
        "1:0": device(PADDED, "Portable Computing Language"),
        "2:0": device(ROCM, "AMD Accelerated Parallel Processing", cl.device_type.GPU),
    }
    monkeypatch.setattr(devices, "_all", lambda: found)
    return found


@pytest.mark.parametrize(
    ("wanted", "address"),
    [
        *((name, "2:0") for name in (ROCM, "gfx90a:sramecc+", f"AMD Accelerated Parallel Processing:{ROCM}", "2:0")),
        *((name, "1:0") for name in (PADDED, "CPU E5620 @", "pocl:0", "cpu")),
        ("rusticl", "0:0"),
    ],
)
def test_a_device_is_found_by_its_name(listed, wanted, address):
    assert devices.select(wanted) is listed[address]


def test_another_mode_of_the_same_chip_is_not_found(listed):
    with pytest.raises(DeviceError, match="no device matches"):
        devices.select("gfx90a:sramecc+:xnack+")


@pytest.mark.parametrize(
    ("named", "target"),
    [
        (DeviceInfo(BUILT_IN, platform="rusticl"), Target("amd", "amd")),
        (BUILT_IN, Target("amd", "amd")),
        ("AMD Ryzen 7 5800H with Radeon Graphics", Target("cpu", "cpu")),
        (ROCM, Target("amd", "amd")),
        ("Mali-G1-Ultra MC12 r0p1", Target("5th Gen", "g1")),
    ],
)
def test_targets(named, target):
    assert target_of(named) == target
