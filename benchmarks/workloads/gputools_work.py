"""gputools: filters, denoises and resamples a microscope's time series of images and of volumes."""

import contextlib
import math
import sys

import numpy as np
import support  # isort: split

import pyopencl as cl

with contextlib.redirect_stdout(sys.stderr):  # It prints advice on import.
    import gputools

IMAGE, IMAGES, VOLUME, VOLUMES = support.sized(small=(384, 10, 64, 10), large=(2048, 16, 256, 6))

platform, device = support.device_numbers()
gputools.init_device(id_platform=platform, id_device=device, use_gpu=bool(support.device().type & cl.device_type.GPU))
support.require_device(gputools.get_device().context)
rng = np.random.default_rng(0)
outputs = support.Outputs()


def series(side, dimensions, count):
    """Noisy bright blobs that drift from one time point to the next."""
    waves = np.ix_(*[np.sin(np.arange(side, dtype=np.float32) / (5 + axis)) ** 2 for axis in range(dimensions)])
    scene = 200 * math.prod(waves) + 100 + 10 * rng.standard_normal((side,) * dimensions, np.float32)
    return (np.roll(scene, 3 * time, axis=0) for time in range(count))


def point_spread(*shape):
    weights = rng.random(shape, np.float32)
    return weights / weights.sum()


def filters(suffix, data, psf):
    outputs.add(f"gaussian_filter_{suffix}", gputools.gaussian_filter(data, sigma=2))
    outputs.add(f"min_filter_{suffix}", gputools.min_filter(data, size=5))
    outputs.add(f"max_filter_{suffix}", gputools.max_filter(data, size=5))
    outputs.add(f"uniform_filter_{suffix}", gputools.uniform_filter(data, size=5))
    outputs.add(f"convolve_{suffix}", gputools.convolve(data, psf))


psf = point_spread(9, 9)
for image in series(IMAGE, 2, IMAGES):
    filters("2d", image, psf)
    outputs.add("nlm2", gputools.denoise.nlm2(image, sigma=15))
    outputs.add("bilateral2", gputools.denoise.bilateral2(image, 3, sigma_p=30))

psf = point_spread(5, 5, 5)
for volume in series(VOLUME, 3, VOLUMES):
    filters("3d", volume, psf)
    outputs.add("scale", gputools.scale(volume, (1.5, 1, 1)))
    outputs.add("rotate", gputools.rotate(volume, axis=(1, 0, 0), angle=0.3))

outputs.print()
