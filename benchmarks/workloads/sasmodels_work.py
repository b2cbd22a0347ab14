"""sasmodels: evaluates polydisperse scattering models as a fit does, on 1-D curves and on 2-D detector images."""

import os
import sys

import numpy as np
import support  # isort: split

from sasmodels import kernelcl
from sasmodels.core import load_model
from sasmodels.data import empty_data1D, empty_data2D
from sasmodels.direct_model import DirectModel

POINTS, PIXELS, SPREAD, STEPS = support.sized(small=(150, 96, 15, 40), large=(300, 192, 35, 50))

os.environ["SAS_OPENCL"] = "opencl"  # Names no device, so that sasmodels reads PYOPENCL_CTX.
rng = np.random.default_rng(0)
outputs = support.Outputs()

curve = empty_data1D(np.geomspace(0.003, 0.5, POINTS), resolution=0.05)
image = empty_data2D(np.linspace(-0.2, 0.2, PIXELS))


def spread(name, width, points):
    return {f"{name}_pd": width, f"{name}_pd_n": points}


def fit(label, name, data, fitted, fixed):
    """Evaluates a model at parameters that wander, as an optimiser's do."""
    model = load_model(name, platform="ocl")
    if not isinstance(model, kernelcl.GpuModel):
        sys.exit(f"{name} fell back to {type(model).__name__}")
    support.require_device(kernelcl.environment().context[model.dtype])
    theory = DirectModel(data, model)
    for _ in range(STEPS):
        fitted = {key: value * rng.normal(1, 0.01) for key, value in fitted.items()}
        outputs.add(f"{name}_{label}", theory(**fitted, **fixed))


sizes = spread("radius", 0.1, SPREAD)
rods = {"radius": 20, "length": 300}
angles = {"theta": 60, "phi": 30}
jitter = spread("theta", 10, SPREAD // 2) | spread("phi", 10, SPREAD // 3)

fit("1d", "core_shell_sphere", curve, {"radius": 60, "thickness": 10}, sizes | spread("thickness", 0.2, SPREAD))
fit("1d", "cylinder", curve, rods, sizes | spread("length", 0.1, SPREAD // 2))
fit("1d", "ellipsoid", curve, {"radius_polar": 20, "radius_equatorial": 200}, spread("radius_polar", 0.15, SPREAD))
fit("2d", "cylinder", image, rods | angles, spread("radius", 0.1, SPREAD // 2) | jitter)
fit("2d", "parallelepiped", image, {"length_a": 35, "length_b": 75, "length_c": 400} | angles, jitter)
outputs.print()
