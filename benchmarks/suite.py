"""Kernels whose speed depends on the local size. The strategies were developed on DEVELOPMENT only."""

from typing import NamedTuple

import numpy as np


class Benchmark(NamedTuple):
    source: str
    args: list
    global_size: tuple


def data(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def case(body, global_size, **args):
    """The kernel is named NAME, for the caller to replace. x, y and z are its global ids."""
    values = [value if isinstance(value, np.ndarray) else np.int32(value) for value in args.values()]
    declared = [
        f"global {'' if name == 'out' else 'const '}float *{name}" if isinstance(value, np.ndarray) else f"int {name}"
        for name, value in args.items()
    ]
    ids = ", ".join(f"{axis} = get_global_id({i})" for i, axis in enumerate("xyz"[: len(global_size)]))
    return Benchmark(f"kernel void NAME({', '.join(declared)}) {{\n const int {ids};\n{body}\n}}", values, global_size)


def transpose(w, h):
    return case("out[x * h + y] = a[y * w + x];", (w, h), a=data(h, w), out=zeros(w, h), w=w, h=h)


def stencil(w, h):
    body = """const int i = (y + 1) * (w + 2) + x + 1;
    out[y * w + x] = 0.2f * (a[i] + a[i - 1] + a[i + 1] + a[i - w - 2] + a[i + w + 2]);"""
    return case(body, (w, h), a=data(h + 2, w + 2), out=zeros(h, w), w=w)


def gemm(n, m, k):
    body = "float s = 0; for (int i = 0; i < k; i++) s += a[y * k + i] * b[i * n + x]; out[y * n + x] = s;"
    return case(body, (n, m), a=data(m, k), b=data(k, n), out=zeros(m, n), n=n, k=k)


def depthwise(w, c):
    body = """float s = 0;
    for (int j = 0; j < 3; j++) for (int i = 0; i < 3; i++)
        s += a[(z * (w + 2) + y + j) * (w + 2) + x + i] * f[z * 9 + j * 3 + i];
    out[(z * w + y) * w + x] = s;"""
    return case(body, (w, w, c), a=data(c, w + 2, w + 2), f=data(c, 9), out=zeros(c, w, w), w=w)


def pooling(w, c):
    body = """const int i = (z * 2 * w + 2 * y) * 2 * w + 2 * x;
    out[(z * w + y) * w + x] = fmax(fmax(a[i], a[i + 1]), fmax(a[i + 2 * w], a[i + 2 * w + 1]));"""
    return case(body, (w, w, c), a=data(c, 2 * w, 2 * w), out=zeros(c, w, w), w=w)


def saxpy(n):
    return case("out[x] += 2.5f * a[x];", (n,), a=data(n), out=data(n))


def blur(w, h, r):
    body = """float s = 0;
    for (int j = 0; j < r; j++) for (int i = 0; i < r; i++) s += a[(y + j) * (w + r) + x + i] * f[j * r + i];
    out[y * w + x] = s;"""
    return case(body, (w, h), a=data(h + r, w + r), f=data(r, r), out=zeros(h, w), w=w, r=r)


def laplace(n):
    body = """const int p = n + 2, i = ((z + 1) * p + y + 1) * p + x + 1;
    out[(z * n + y) * n + x] = a[i - 1] + a[i + 1] + a[i - p] + a[i + p] + a[i - p * p] + a[i + p * p] - 6 * a[i];"""
    return case(body, (n, n, n), a=data(n + 2, n + 2, n + 2), out=zeros(n, n, n), n=n)


def nbody(n, others):
    body = """const float4 me = vload4(x, a); float4 s = 0;
    for (int i = 0; i < n; i++) {
        const float4 d = vload4(i, a) - me; const float r = rsqrt(dot(d, d) + 0.01f); s += d * r * r * r;
    }
    vstore4(s, x, out);"""
    return case(body, (n,), a=data(n, 4), out=zeros(n, 4), n=others)


def mandelbrot(n, steps):
    body = """const float cx = 3.f * x / n - 2, cy = 3.f * y / n - 1.5f; float u = 0, v = 0; int i = 0;
    for (; i < steps && u * u + v * v < 4; i++) { const float t = u * u - v * v + cx; v = 2 * u * v + cy; u = t; }
    out[y * n + x] = i;"""
    return case(body, (n, n), out=zeros(n, n), n=n, steps=steps)


def bias_relu(w, c):
    body = "const int i = (z * w + y) * w + x; out[i] = fmax(a[i] + b[z] - 1, 0.f);"
    return case(body, (w, w, c), a=data(c, w, w), b=data(c), out=zeros(c, w, w), w=w)


def distances(n, d):
    body = """float s = 0;
    for (int i = 0; i < d; i++) { const float t = a[x * d + i] - a[y * d + i]; s += t * t; }
    out[y * n + x] = s;"""
    return case(body, (n, n), a=data(n, d), out=zeros(n, n), n=n, d=d)


# Each kernel has its sizes on a GPU, then on a CPU.
DEVELOPMENT = {
    transpose: [(4096, 4096), (1024, 512)],
    stencil: [(2000, 1000), (1000, 250)],
    gemm: [(1024, 784, 1024), (128, 98, 128)],
    depthwise: [(112, 512), (28, 32)],
    pooling: [(56, 1024), (14, 256)],
    saxpy: [(10_000_000,), (300_000,)],
}
HELD_OUT = {
    blur: [(1920, 1080, 15), (224, 224, 5)],
    laplace: [(128,), (64,)],
    nbody: [(100_800, 8192), (4000, 256)],
    mandelbrot: [(1000, 2000), (200, 50)],
    bias_relu: [(224, 64), (224, 3)],
    distances: [(2000, 64), (250, 16)],
}
SUITE = {kernel.__name__: (kernel, sizes) for kernel, sizes in (DEVELOPMENT | HELD_OUT).items()}
