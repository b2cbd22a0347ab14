from types import SimpleNamespace

import pyopencl as cl
import pytest

from tunekit.opencl.launcher import limits_of


@pytest.mark.parametrize(("platform", "most"), [("NVIDIA CUDA", 1024), ("ARM Platform", 256)])
def test_only_an_understated_group_limit_is_raised_to_the_devices(platform, most):
    info = cl.kernel_work_group_info
    said = {info.WORK_GROUP_SIZE: 256, info.COMPILE_WORK_GROUP_SIZE: [0, 0, 0]}
    kernel = SimpleNamespace(get_work_group_info=lambda what, device: said.get(what, 1))
    device = SimpleNamespace(platform=SimpleNamespace(name=platform), driver_version="1", max_work_group_size=1024)
    limits = limits_of(kernel, device)
    assert limits.obstacle((most,)) is None
    assert f"at most {most}" in limits.obstacle((most, 2))
