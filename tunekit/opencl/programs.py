"""Builds a program, and the kernels that tunekit's own checks use."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from tunekit.opencl.outcomes import Failure
from tunekit.records import Status


def build_program(context: cl.Context, device: cl.Device, code: str | bytes, options: Sequence[str]) -> cl.Program:
    """From source or a binary. Raises `Failure` with the compiler's log.

    `Program.build` is bypassed: it would warn the caller of logs that are not theirs, leave a file behind for each
    failure, and take a lock on pyopencl's cache that a killed builder would never give back.
    """
    raw: Any = cl._cl._Program
    program, log = None, ""
    try:
        program = raw(context, code) if isinstance(code, str) else raw(context, [device], [code])
        program._build(" ".join(options).encode(), [device])
    except cl.Error as error:
        with suppress(cl.Error, UnicodeDecodeError):
            log = program.get_build_info(device, cl.program_build_info.LOG).strip() if program else ""
        raise Failure(Status.build_failed, (log or str(error))[:4000]) from None
    return cl.Program(program)


class CheckKernels(NamedTuple):
    """Searches share them, as they take turns on a device."""

    digest: cl.Kernel
    unpoison: cl.Kernel
    linger: cl.Kernel
    program: cl.Program


@lru_cache(maxsize=4)
def check_kernels(context: cl.Context, device: cl.Device) -> CheckKernels:
    """The kernels of digest.cl. A caller who knows the context early can have them built in advance."""
    source = Path(__file__).with_name("digest.cl").read_text(encoding="utf-8")
    program = build_program(context, device, source, ["-DCONTIGUOUS"] if device.type & cl.device_type.CPU else [])
    # The program is kept as well: Intel's runtime forgets one that only its kernels hold.
    digest, unpoison, linger = (cl.Kernel(program, name) for name in ("digest", "unpoison", "linger"))
    return CheckKernels(digest, unpoison, linger, program)
