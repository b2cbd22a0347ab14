"""Builds and loads programs, and reads their kernels' signatures."""

import hashlib
import re
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from tunekit.errors import suggest
from tunekit.opencl import unpatched
from tunekit.opencl.outcomes import Compiled, Failure, Parameter
from tunekit.opencl.packing import pack
from tunekit.records import Status
from tunekit.space.plan import Build

_KEPT = 128
_DTYPES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8", "half": "f2", "float": "f4", "double": "f8"}
_TYPE = re.compile(r"(u|unsigned )?(char|short|int|long|half|float|double)(\d*)")


class Loaded(NamedTuple):
    program: cl.Program
    signatures: Mapping[str, tuple[Parameter, ...]]
    """Empty for a program that the caller built."""
    suffix: str = ""
    from_source: bool = False

    def kernel(self, name: str) -> cl.Kernel:
        program: Any = self.program
        if isinstance(program, cl.Kernel):  # A caller whose program is out of reach gives a kernel in its place.
            return program.clone()
        if name + self.suffix not in (names := _kernel_names(program)):
            known = [known.removesuffix(self.suffix) for known in names if known and known.endswith(self.suffix)]
            raise Failure(Status.build_failed, f"the source has no kernel {name!r}; {suggest(name, known)}")
        return cl.Kernel(program, name + self.suffix)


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


class Programs:
    """The programs of one context, the most recent of which are kept."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._kept: OrderedDict[str, Loaded] = OrderedDict()

    def load(self, build: Build, compiled: Compiled | None = None) -> Loaded:
        """The program of `build`: kept, or else from its binary, or else from source. Raises `Failure`."""
        if build.id in self._kept:
            self._kept.move_to_end(build.id)
            return self._kept[build.id]
        if compiled is None or not compiled.binary:
            program = self._build(build.source, build)
            return self.keep(build.id, Loaded(program, self._signatures(program, build), from_source=True))
        shared = self._kept.get(key := compiled.fingerprint.removesuffix(compiled.suffix))
        if shared is None:
            try:
                program = self._build(compiled.binary, build)
            except Failure:  # The source is not to blame for a binary that does not load.
                return self.load(build)
            shared = self.keep(key, Loaded(program, {}))
        return self.keep(build.id, Loaded(shared.program, compiled.signatures, compiled.suffix))

    def keep(self, key: str, loaded: Loaded) -> Loaded:
        self._kept[key] = loaded
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return loaded

    def compile(self, builds: Sequence[Build], keep: bool) -> list[Compiled]:
        """Binaries for other processes. Several builds are packed into one program, and fail together."""
        began = time.perf_counter()
        source, suffixes = pack(builds) if len(builds) > 1 else (builds[0].source, [""])
        kept = self._kept.get(builds[0].id) if keep else None
        program = kept.program if kept and kept.from_source else self._build(source, builds[0])
        signatures = [self._signatures(program, build, end) for build, end in zip(builds, suffixes, strict=True)]
        if keep:
            self.keep(builds[0].id, Loaded(program, signatures[0], from_source=True))
        # Asking PoCL for a binary compiles every kernel once more, which is wasted on the process that keeps it.
        wanted = not (keep and "Portable" in self._device.platform.name)
        binary = program.binaries[program.devices.index(self._device)] if wanted else b""
        fingerprint = hashlib.sha1(binary).hexdigest() if binary else builds[0].id
        seconds = (time.perf_counter() - began) / len(builds)
        pairs = zip(signatures, suffixes, strict=True)
        return [Compiled(bytes(binary), fingerprint + end, signature, seconds, end) for signature, end in pairs]

    def _build(self, code: str | bytes, build: Build) -> cl.Program:
        try:
            return build_program(self._context, self._device, code, [*build.options, "-cl-kernel-arg-info"])
        except Failure as failure:
            # With that option, NVIDIA's compiler writes PTX that it cannot read for a kernel without arguments.
            if "Parsing error" not in failure.message:
                raise
        return build_program(self._context, self._device, code, build.options)

    def _signatures(self, program: cl.Program, build: Build, suffix: str = "") -> dict[str, tuple[Parameter, ...]]:
        names = _kernel_names(program)
        kernels = {name: cl.Kernel(program, name + suffix) for name in build.kernels if name + suffix in names}
        try:
            return {
                name: tuple(self._parameter(kernel, index, build, suffix) for index in range(kernel.num_args))
                for name, kernel in kernels.items()
            }
        except cl.Error:  # It was built without them.
            return {}

    def _parameter(self, kernel: cl.Kernel, index: int, build: Build, suffix: str) -> Parameter:
        info, spaces = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
        name, type_name = (str(kernel.get_arg_info(index, what)).strip("\0 ") for what in (info.NAME, info.TYPE_NAME))
        name, base = name.removesuffix(suffix), type_name.rstrip("* ").removesuffix(suffix)
        if kernel.get_arg_info(index, info.ADDRESS_QUALIFIER) == spaces.LOCAL:
            kind = "local"
        elif type_name.endswith("*"):
            kind = "buffer"
        else:
            kind = "image" if re.search(r"image\dd", base) else "sampler" if base == "sampler_t" else "scalar"
        known = _TYPE.fullmatch(base) or _TYPE.fullmatch(_typedef(base, build))
        if known is None:
            dtype = self._ask_compiler(base, build) if kind == "scalar" else None
            return Parameter(name, type_name, kind, dtype)
        dtype = _DTYPES[known[2]].replace("i", "u" if known[1] else "i")
        return Parameter(name, type_name, kind, dtype, int(known[3] or 1))

    def _ask_compiler(self, type_name: str, build: Build) -> str | None:
        """The dtype behind a typedef that the preprocessor chooses, or None if it is no number."""
        if "struct" in type_name or re.search(rf"\}}\s*{re.escape(type_name)}\s*;", build.text):
            return None
        answers = f"*out = (char4)(sizeof({type_name}), ({type_name})0.5f != 0, ({type_name})-1 < 0, 0);"
        source = f"{build.source}\nkernel void tunekit_type(global char4 *out) {{ {answers} }}"
        try:
            program = self._build(source, build)
        except Failure:
            return None
        queue, answer = cl.CommandQueue(self._context, self._device), np.empty(4, np.int8)
        buffer = cl.Buffer(self._context, cl.mem_flags.WRITE_ONLY, 4)
        unpatched.call(cl.Kernel(program, "tunekit_type"), queue, (1,), None, buffer)
        cl.enqueue_copy(queue, answer, buffer)
        size, fractional, signed, _ = answer.tolist()
        return f"{'f' if fractional else 'i' if signed else 'u'}{size}" if size <= 8 else None


def _kernel_names(program: Any) -> list[str]:
    return str(program.kernel_names).split(";") if program.num_kernels else []


def _typedef(name: str, build: Build) -> str:
    """What the source's only typedef of `name` stands for, which spares asking the compiler."""
    found = re.findall(rf"\btypedef\s+([\w ]+?)\s+{re.escape(name)}\s*;", build.text)
    if len(found) != 1 or re.search(rf"#\s*define\s+{found[0]}\b", build.text):
        return ""
    return str(dict(build.macros).get(found[0], found[0]))
