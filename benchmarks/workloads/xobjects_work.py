"""xobjects: tracks a bunch of particles round a storage ring with user kernels, and watches its size each turn."""

import numpy as np
import support  # isort: split

import xobjects as xo

PARTICLES, TURNS = support.sized(small=(800_000, 50), large=(2_000_000, 50))
CELLS = 8
COORDINATES = ("x", "px", "y", "py", "zeta", "delta")


class Particles(xo.Struct):
    x = xo.Float64[:]
    px = xo.Float64[:]
    y = xo.Float64[:]
    py = xo.Float64[:]
    zeta = xo.Float64[:]
    delta = xo.Float64[:]


class Multipole(xo.Struct):
    knl = xo.Float64[:]


class Cavity(xo.Struct):
    kick = xo.Float64
    wavenumber = xo.Float64


SOURCE = """
/*gpukern*/ void drift(Particles p, double length, int n) {
    for (int i = 0; i < n; i++) { //vectorize_over i n
        double px = Particles_get_px(p, i), py = Particles_get_py(p, i), momentum = 1 + Particles_get_delta(p, i);
        double step = length / sqrt(momentum * momentum - px * px - py * py);
        Particles_set_x(p, i, Particles_get_x(p, i) + px * step);
        Particles_set_y(p, i, Particles_get_y(p, i) + py * step);
        Particles_set_zeta(p, i, Particles_get_zeta(p, i) + length - momentum * step);
    } //end_vectorize
}

/*gpukern*/ void multipole(Particles p, Multipole magnet, int n) {
    for (int i = 0; i < n; i++) { //vectorize_over i n
        double x = Particles_get_x(p, i), y = Particles_get_y(p, i), re = 0, im = 0;
        for (int order = Multipole_len_knl(magnet) - 1; order >= 0; order--) {
            double next = (re * x - im * y) / (order + 1) + Multipole_get_knl(magnet, order);
            im = (re * y + im * x) / (order + 1);
            re = next;
        }
        Particles_set_px(p, i, Particles_get_px(p, i) - re);
        Particles_set_py(p, i, Particles_get_py(p, i) + im);
    } //end_vectorize
}

/*gpukern*/ void cavity(Particles p, Cavity rf, int n) {
    for (int i = 0; i < n; i++) { //vectorize_over i n
        double phase = Cavity_get_wavenumber(rf) * Particles_get_zeta(p, i);
        Particles_set_delta(p, i, Particles_get_delta(p, i) - Cavity_get_kick(rf) * sin(phase));
    } //end_vectorize
}
"""


def kernel(kind, name):
    return xo.Kernel([xo.Arg(Particles, name="p"), xo.Arg(kind, name=name), xo.Arg(xo.Int32, name="n")], n_threads="n")


context = xo.ContextPyopencl()  # xobjects reads PYOPENCL_CTX itself.
support.require_device(context.context)
context.add_kernels(
    sources=[SOURCE],
    kernels={
        "drift": kernel(xo.Float64, "length"),
        "multipole": kernel(Multipole, "magnet"),
        "cavity": kernel(Cavity, "rf"),
    },
)
rng = np.random.default_rng(0)
outputs = support.Outputs()

widths = (1e-3, 1e-4, 1e-3, 1e-4, 5e-2, 1e-3)
start = {name: rng.normal(0, width, PARTICLES) for name, width in zip(COORDINATES, widths, strict=True)}
bunch = Particles(**start, _context=context)
magnets = [Multipole(knl=[0, sign * 0.13, sign * 0.05, rng.normal()], _context=context) for sign in (1, -1) * CELLS]
rf = Cavity(kick=1e-5, wavenumber=8.4, _context=context)

for _ in range(TURNS):
    for magnet in magnets:
        context.kernels.multipole(p=bunch, magnet=magnet, n=PARTICLES)
        context.kernels.drift(p=bunch, length=10.0, n=PARTICLES)
    context.kernels.cavity(p=bunch, rf=rf, n=PARTICLES)
    x, y = bunch.x.to_nplike(), bunch.y.to_nplike()
    outputs.add("beam_size", np.sqrt(np.array([(x * x).sum(), (y * y).sum()]) / PARTICLES))

for name in COORDINATES:
    outputs.add(name, getattr(bunch, name).to_nparray())
outputs.print()
