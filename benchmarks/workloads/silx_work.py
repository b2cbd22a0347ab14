"""silx: cleans a tomography scan's radiographs, then projects and reconstructs slices."""

import logging
import sys

import numpy as np
import support  # isort: split

import pyopencl as cl
from silx.image.phantomgenerator import PhantomGenerator
from silx.opencl.backprojection import Backprojection
from silx.opencl.common import ocl
from silx.opencl.convolution import Convolution
from silx.opencl.medfilt import MedianFilter2D
from silx.opencl.projection import Projection
from silx.opencl.statistics import Statistics

FRAME, SLICE, ANGLES, REPEATS = support.sized(small=(320, 192, 128, 30), large=(2048, 1024, 900, 30))

logging.getLogger("silx.opencl.medfilt").setLevel(logging.ERROR)  # It logs its group size at every call.
context = ocl.create_context()  # silx reads PYOPENCL_CTX itself.
support.require_device(context)
rng = np.random.default_rng(0)
outputs = support.Outputs()

# Radiographs: remove hot pixels, smooth, and take statistics.
shape = (FRAME, FRAME)
beam = np.hanning(FRAME).astype(np.float32)
scene = 1000 + 4000 * np.outer(beam, beam) + 50 * rng.standard_normal(shape, np.float32)
scene[rng.random(shape) < 0.001] = 65535
gaussian = np.exp(-(np.arange(-6, 7, dtype=np.float32) ** 2) / 8)
median = MedianFilter2D(shape, kernel_size=(3, 3), ctx=context)
smooth = Convolution(shape, gaussian / gaussian.sum(), ctx=context)
statistics = Statistics(template=scene, ctx=context)
for index in range(REPEATS):
    clean = median.medfilt2d(np.roll(scene, index, axis=1))
    outputs.add("median", clean)
    outputs.add("convolution", smooth(clean))
    outputs.add("statistics", statistics(clean))

# Filtered backprojection. The ramp filter is NumPy's, as it is within silx unless gpyfft is installed.
# On Intel's CPU driver silx's backprojection is wrong, and differently so at each call.
device = support.device()
backproject = not (device.platform.vendor.startswith("Intel") and device.type & cl.device_type.CPU)
if not backproject:
    print("backprojection is left out on this driver", file=sys.stderr)
phantom = PhantomGenerator.get2DPhantomSheppLogan(SLICE).astype(np.float32)
projector = Projection(phantom.shape, ANGLES, ctx=context)
backprojector = Backprojection((ANGLES, SLICE), ctx=context)
ramp = np.fft.rfftfreq(2 * SLICE).astype(np.float32)
for index in range(REPEATS):
    sinogram = projector.projection(np.roll(phantom, index // 4, axis=1))
    outputs.add("projection", sinogram.copy())
    if backproject:
        noisy = sinogram + 0.01 * rng.standard_normal(sinogram.shape, np.float32)
        filtered = np.fft.irfft(np.fft.rfft(noisy, 2 * SLICE) * ramp)[:, :SLICE]
        outputs.add("backprojection", backprojector.backprojection(np.ascontiguousarray(filtered)).copy())

outputs.print()
