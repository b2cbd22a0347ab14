"""pyFAI: integrates a series of powder diffraction frames in 1-D, in 2-D, and with outliers clipped.

It uses the sparse-matrix methods: the histogram methods add floats atomically, so their results do not repeat.
"""

import sys

import numpy as np
import support  # isort: split

import pyFAI
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

DETECTOR, BINS, CAKE, FRAMES = support.sized(
    small=("Pilatus300k", 500, (80, 36), 20), large=("Pilatus2M", 2000, (500, 360), 40)
)

target = support.device_numbers()
rng = np.random.default_rng(0)
outputs = support.Outputs()

detector = pyFAI.detector_factory(DETECTOR)
height, width = detector.shape[0] * detector.pixel1, detector.shape[1] * detector.pixel2
ai = AzimuthalIntegrator(dist=width, poni1=0.45 * height, poni2=0.52 * width, detector=detector, wavelength=1e-10)

# Rings on a falling background, with counting noise and a few spots from large crystals.
q = ai.array_from_unit(unit="q_nm^-1")
expected = 20 + 300 * np.exp(-q / 15) + 2000 * np.sin(q / 1.3) ** 40
exposures = [rng.poisson(expected).astype(np.int32) for _ in range(4)]
for exposure in exposures:
    exposure.flat[rng.integers(exposure.size, size=200)] += 50000
flat = rng.normal(1, 0.02, detector.shape).astype(np.float32)
corrections = {"unit": "q_nm^-1", "flat": flat, "polarization_factor": 0.99}


def keep(name, result):
    if result.method.impl_lower != "opencl" or result.method.target != target:
        sys.exit(f"{name} fell back to {result.method}")
    outputs.add(name, result.intensity)
    if result.sigma is not None:
        outputs.add(f"{name}_sigma", result.sigma)


split, whole = ("bbox", "csr", "opencl", target), ("no", "csr", "opencl", target)
for index in range(FRAMES):
    frame = exposures[index % len(exposures)] + index
    keep("integrate1d", ai.integrate1d(frame, BINS, method=split, error_model="poisson", **corrections))
    keep("integrate2d", ai.integrate2d(frame, *CAKE, method=split, **corrections))
    keep("sigma_clip", ai.sigma_clip(frame, npt=BINS // 2, method=whole, error_model="azimuthal", **corrections))

engines = [engine.engine for method, engine in ai.engines.items() if method.impl_lower == "opencl"]
if len(engines) != 3 or None in engines:
    sys.exit("an OpenCL integrator was not set up")
for engine in engines:
    support.require_device(engine.ctx)
outputs.print()
