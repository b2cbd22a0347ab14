"""Asks a driver how it defines macros, by building a kernel that holds their expansions as text."""

from collections.abc import Collection, Sequence

import numpy as np
import pyopencl as cl
from cachetools import LRUCache

from tunekit.opencl import unpatched
from tunekit.opencl.outcomes import Failure
from tunekit.opencl.programs import build_program
from tunekit.records import Status
from tunekit.source.caching import fork_safe_lock
from tunekit.source.disk_cache import kept

_USUAL = (
    *("__OPENCL_VERSION__", "__OPENCL_C_VERSION__", "__ENDIAN_LITTLE__", "__IMAGE_SUPPORT__", "__FAST_RELAXED_MATH__"),
    *("cl_khr_fp64", "cl_khr_fp16", "cl_amd_fp64", "CL_VERSION_1_2", "CL_VERSION_2_0", "__CUDACC__", "__cplusplus"),
)
"""Every probe asks for these too, which often spares the next source a probe of its own."""
_OPERATOR_PREFIXES = ("__has_", "__is_", "_Pragma")
"""These count as defined, but cannot be expanded without an argument."""
_BYTES_PER_NAME = 1024
_PROBE = """
#define TUNEKIT_QUOTE(text) #text
#define TUNEKIT_EXPANDED(text) TUNEKIT_QUOTE(text)
__constant char tunekit_text[] = ""
%s;
__kernel void tunekit_macros(__global char *tunekit_out, int tunekit_room) {
    for (int tunekit_i = 0; tunekit_i < (int)sizeof(tunekit_text) && tunekit_i < tunekit_room; tunekit_i++)
        tunekit_out[tunekit_i] = tunekit_text[tunekit_i];
}
"""

_known: LRUCache[tuple[cl.Device, tuple[str, ...], str], str | None] = LRUCache(16384)
_lock = fork_safe_lock()


def driver_macros(
    context: cl.Context, device: cl.Device, options: Sequence[str], names: Collection[str]
) -> dict[str, str]:
    """The full expansions of those `names` that the driver defines. Raises `Failure` if it cannot tell.

    A macro with parameters expands to its own name. The options' own `-D` macros are not the driver's.
    """
    relevant = tuple(word for word in " ".join(options).split() if word.startswith(("-cl-", "-O")))
    with _lock:
        found = {name: _known[device, relevant, name] for name in names if (device, relevant, name) in _known}
    if missing := set(names) - found.keys():
        asked = sorted(missing.union(_USUAL))
        key = "macros", device.name, device.platform.version, device.driver_version, relevant, asked
        answers = kept(key, lambda: _probe(context, device, relevant, asked))
        found |= {name: answers.get(name) for name in missing}
        with _lock:
            _known.update({(device, relevant, name): answers.get(name) for name in asked})
    return {name: value for name, value in found.items() if value is not None}


def _probe(context: cl.Context, device: cl.Device, options: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    lines = []
    for name in names:  # The brackets hide its commas, as NVIDIA's OpenCL C 2.0 has no variadic macros.
        value = f'"({name})"' if name.startswith(_OPERATOR_PREFIXES) else f"TUNEKIT_EXPANDED(({name}))"
        lines.append(f'#ifdef {name}\n"{name}=" {value} "\\n"\n#endif\n')
    program = build_program(context, device, _PROBE % "".join(lines), options)
    text = np.empty(len(names) * _BYTES_PER_NAME, np.uint8)
    try:
        queue, buffer = cl.CommandQueue(context, device), cl.Buffer(context, cl.mem_flags.WRITE_ONLY, text.size)
        unpatched.call(cl.Kernel(program, "tunekit_macros"), queue, (1,), (1,), buffer, np.int32(text.size))
        cl.enqueue_copy(queue, text, buffer)
    except cl.Error as error:
        raise Failure(Status.launch_failed, f"the driver's macros cannot be read: {error}") from None
    written, end, _ = text.tobytes().partition(b"\0")
    if not end or b"__OPENCL_VERSION__=" not in written:
        raise Failure(Status.launch_failed, "the driver's macros cannot be read: the probe's answer is incomplete")
    pairs = (line.partition("=") for line in written.decode("latin-1").splitlines())
    return {name: value[1:-1].strip() for name, _, value in pairs}
