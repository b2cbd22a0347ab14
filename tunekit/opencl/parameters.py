"""Reads a kernel's parameters from the driver, and their types through typedefs from the source."""

import re
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from tunekit.opencl import unpatched
from tunekit.opencl.outcomes import Failure, Parameter
from tunekit.opencl.programs import build_program
from tunekit.space.plan import Build

_DTYPES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}
_TYPE_NAME = re.compile(r"(u|unsigned )?(char|short|int|long|half|float|double)(\d*)")


def parameters_of(kernel: cl.Kernel, suffix: str) -> tuple[Parameter, ...]:
    """Raises pyopencl's error if it was built without `-cl-kernel-arg-info`."""
    return tuple(_parameter(kernel, index, suffix) for index in range(kernel.num_args))


def resolve_typedefs(
    context: cl.Context, device: cl.Device, build: Build, kernel: str, given: Sequence[Parameter]
) -> tuple[Parameter, ...]:
    """The parameters with the number types that their typedefs stand for."""
    from tunekit.opencl.macros import driver_macros  # A table hit seldom comes here, and need not load the parser.
    from tunekit.source import facts

    try:
        code = build.code.with_driver(lambda names: driver_macros(context, device, build.options, names))
        parsed = facts.signature(code, kernel)
    except Failure:
        parsed = None
    if parsed and len(parsed) == len(given):
        pairs = zip(given, parsed, strict=True)
        return tuple(p._replace(dtype=read.dtype, lanes=read.lanes) if p.is_opaque else p for p, read in pairs)
    asked = (p.is_opaque and p.kind == "scalar" and _ask_compiler(context, device, build, p.type_name) for p in given)
    return tuple(p._replace(dtype=dtype or p.dtype) for p, dtype in zip(given, asked, strict=True))


def _parameter(kernel: cl.Kernel, index: int, suffix: str) -> Parameter:
    info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    name, type_name = (str(kernel.get_arg_info(index, what)).strip("\0 ") for what in (info.NAME, info.TYPE_NAME))
    name, base = name.removesuffix(suffix), type_name.rstrip("* ").removesuffix(suffix)
    if kernel.get_arg_info(index, info.ADDRESS_QUALIFIER) == spaces.LOCAL:
        kind = "local"
    elif type_name.endswith("*"):
        kind = "buffer"
    else:
        kind = "image" if re.search(r"image\dd", base) else "sampler" if base == "sampler_t" else "scalar"
        type_name = base
    if (known := _TYPE_NAME.fullmatch(base)) is None:
        return Parameter(name, type_name, kind, None)
    dtype = _DTYPES[known[2]].replace("i", "u" if known[1] else "i")
    return Parameter(name, type_name, kind, dtype, int(known[3] or 1))


def _ask_compiler(context: cl.Context, device: cl.Device, build: Build, type_name: str) -> str | None:
    """For a source that the parser cannot read: the dtype behind a typedef, or None if it is no number."""
    answers = f"*out = (char4)(sizeof({type_name}), ({type_name})0.5f != 0, ({type_name})-1 < 0, 0);"
    source = f"{build.source}\nkernel void tunekit_type(global char4 *out) {{ {answers} }}"
    try:
        program = build_program(context, device, source, build.options)
    except Failure:
        return None
    queue, answer = cl.CommandQueue(context, device), np.empty(4, np.int8)
    buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
    unpatched.call(cl.Kernel(program, "tunekit_type"), queue, (1,), None, buffer)
    cl.enqueue_copy(queue, answer, buffer)
    size, fractional, signed, _ = answer.tolist()
    return f"{'f' if fractional else 'i' if signed else 'u'}{size}" if size <= 8 else None
