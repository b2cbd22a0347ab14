"""reikna: steps of a stochastic simulation, with random numbers, FFTs, a matrix product, a transpose and a sum."""

import numpy as np
import support  # isort: split

import pyopencl as cl
from reikna import cluda
from reikna.algorithms import Reduce, Transpose, predicate_sum
from reikna.cbrng import CBRNG
from reikna.core import Type
from reikna.fft import FFT
from reikna.linalg import MatrixMul

SIDE, MATRIX, STEPS = support.sized(small=(1024, 512, 30), large=(2048, 2048, 50))

context = cl.Context([support.device()])
thread = cluda.ocl_api().Thread(cl.CommandQueue(context))
rng = np.random.default_rng(0)
outputs = support.Outputs()

# A Gaussian random field: white noise, filtered in Fourier space.
k = np.fft.fftfreq(SIDE)
spectrum = thread.to_device((1 / (1 + 400 * (k[:, None] ** 2 + k**2))).astype(np.complex64))
noise, modes, field = (thread.empty_like(spectrum) for _ in range(3))
generator = CBRNG.normal_bm(Type(np.complex64, noise.shape), 1, seed=1)
counters = thread.to_device(generator.create_counters())
draw = generator.compile(thread)
fft = FFT(noise).compile(thread)
for _ in range(STEPS):
    draw(counters, noise)
    fft(modes, noise)
    modes *= spectrum
    fft(field, modes, inverse=True)
    outputs.add("field", field.get())

# The second moments of batches of samples, and their sums by row.
samples, flipped, moments = (thread.array((MATRIX, MATRIX), np.float32) for _ in range(3))
transpose = Transpose(samples).compile(thread)
multiply = MatrixMul(flipped, samples, out_arr=moments).compile(thread)
add_rows = Reduce(moments, predicate_sum(np.float32), axes=(1,)).compile(thread)
sums = thread.empty_like(add_rows.parameter.output)
data = rng.standard_normal(samples.shape, np.float32)
for step in range(STEPS):
    thread.to_device(np.roll(data, step, axis=1), dest=samples)
    transpose(flipped, samples)
    multiply(moments, flipped, samples)
    add_rows(sums, moments)
    outputs.add("moments", moments.get())
    outputs.add("sums", sums.get())

outputs.print()
