"""Builds a program, and the kernels that tunekit's own checks use."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Failure
from tunekit.records import Status
from tunekit.source import disk_cache

_MOST_LOG_CHARACTERS = 4000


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
        raise Failure(Status.build_failed, (log or str(error))[:_MOST_LOG_CHARACTERS]) from None
    return cl.Program(program)


@lru_cache(maxsize=4)
def build_thread(context: cl.Context) -> ThreadPoolExecutor:
    """For builds in the background. There is one, as Intel's runtime takes 0.1 s to set up each thread's compiler."""
    return ThreadPoolExecutor(1, "tunekit-build")


def binary_of(program: cl.Program, device: cl.Device) -> bytes:
    return bytes(program.binaries[program.devices.index(device)])


class CheckKernels(NamedTuple):
    """Searches share them, as they take turns on a device.

    `digest` sums up a buffer, `unpoison` puts the original data where a launch left poison, and `linger` only
    takes time.
    """

    digest: cl.Kernel
    unpoison: cl.Kernel
    linger: cl.Kernel
    program: cl.Program


def check_kernels(context: cl.Context, device: cl.Device) -> CheckKernels:
    """The kernels of digest.cl."""
    return start_check_kernels(context, device).result()


@lru_cache(maxsize=4)
def start_check_kernels(context: cl.Context, device: cl.Device) -> "Future[CheckKernels]":
    """Has them built in the background. The files are read here, as a second thread would wait for each of them."""
    source = Path(__file__).with_name("digest.cl").read_text(encoding="utf-8")
    key = "check kernels", source, device.name, device.version, device.driver_version, device.platform.version
    return build_thread(context).submit(_check_kernels, context, device, source, key, disk_cache.read(key))


def _check_kernels(
    context: cl.Context, device: cl.Device, source: str, key: object, binary: bytes | None
) -> CheckKernels:
    options, program = ["-DCONTIGUOUS"] if device.type & cl.device_type.CPU else [], None
    if binary:
        with suppress(Failure):
            program = build_program(context, device, binary, options)
    if program is None:
        program = build_program(context, device, source, options)
        if not quirks.compiles_late(device.platform.name):
            disk_cache.write(key, binary_of(program, device))
    # The program is kept as well: Intel's runtime forgets one that only its kernels hold.
    digest, unpoison, linger = (cl.Kernel(program, name) for name in ("digest", "unpoison", "linger"))
    return CheckKernels(digest, unpoison, linger, program)
