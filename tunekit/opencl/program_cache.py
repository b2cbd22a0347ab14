"""The programs of one context: built from source or loaded from a binary, and kept for their next use."""

import hashlib
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pyopencl as cl
from cachetools import LRUCache

from tunekit.errors import suggest
from tunekit.opencl import quirks
from tunekit.opencl.outcomes import Compiled, Failure, Parameter
from tunekit.opencl.parameters import parameters_of, resolve_typedefs
from tunekit.opencl.programs import binary_of, build_program
from tunekit.records import Status
from tunekit.space.plan import Build

_KEPT_PROGRAMS = 128
Signatures = Mapping[str, tuple[Parameter, ...]]


@dataclass
class Loaded:
    """One build in one context."""

    program: cl.Program
    build: Build
    context: cl.Context
    device: cl.Device
    signatures: Signatures
    """Empty if the driver does not tell them."""
    suffix: str = ""
    from_source: bool = False
    _resolved: dict[str, tuple[Parameter, ...]] = field(default_factory=dict)

    def kernel(self, name: str) -> cl.Kernel:
        if name + self.suffix not in (names := _kernel_names(self.program)):
            known = [known.removesuffix(self.suffix) for known in names if known and known.endswith(self.suffix)]
            raise Failure(Status.build_failed, f"the source has no kernel {name!r}; {suggest(name, known)}")
        return cl.Kernel(self.program, name + self.suffix)

    def resolve(self, name: str) -> tuple[Parameter, ...]:
        """The kernel's signature with its typedefs resolved, which needs the parser."""
        if name not in self._resolved:
            self._resolved[name] = resolve_typedefs(self.context, self.device, self.build, name, self.signatures[name])
        return self._resolved[name]


class Programs:
    """Any thread may use it."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context, self._device = context, device
        self._kept, self._lock = LRUCache[str, Loaded](_KEPT_PROGRAMS), threading.Lock()

    def load(self, build: Build, compiled: Compiled | None = None) -> Loaded:
        """The program of `build`: kept, or else from its binary, or else from source. Raises `Failure`."""
        if loaded := self._get(build.id):
            return loaded
        if compiled is None or not compiled.binary:
            program = self._build(build.source, build)
            return self._keep(build.id, program, build, _signatures(program, build), from_source=True)
        if (shared := self._get(key := compiled.fingerprint.removesuffix(compiled.suffix))) is None:
            try:
                shared = self._keep(key, self._build(compiled.binary, build), build, {})
            except Failure:  # The source is not to blame for a binary that does not load.
                return self.load(build)
        return self._keep(build.id, shared.program, build, compiled.signatures, suffix=compiled.suffix)

    def compile(self, builds: Sequence[Build], keep: bool) -> list[Compiled]:
        """Binaries for other processes. Several builds are packed into one program, and fail together."""
        from tunekit.source.packing import pack  # Only builders come here, and a table hit need not load it.

        began = time.perf_counter()
        codes = [build.code for build in builds]
        source, suffixes = pack(codes, builds[0].kernels) if len(builds) > 1 else (builds[0].source, [""])
        kept = self._get(builds[0].id) if keep else None
        program = kept.program if kept and kept.from_source else self._build(source, builds[0])
        signatures = [_signatures(program, build, end) for build, end in zip(builds, suffixes, strict=True)]
        if keep:
            self._keep(builds[0].id, program, builds[0], signatures[0], from_source=True)
        wanted = not (keep and quirks.compiles_late(self._device.platform.name))  # It would repay no other process.
        binary = binary_of(program, self._device) if wanted else b""
        fingerprint = hashlib.sha1(binary).hexdigest() if binary else builds[0].id
        seconds = (time.perf_counter() - began) / len(builds)
        pairs = zip(signatures, suffixes, strict=True)
        return [Compiled(binary, fingerprint + end, signature, seconds, end) for signature, end in pairs]

    def _get(self, key: str) -> Loaded | None:
        with self._lock:
            return self._kept.get(key)

    def _keep(self, key: str, program: cl.Program, build: Build, signatures: Signatures, **details: Any) -> Loaded:
        with self._lock:
            self._kept[key] = loaded = Loaded(program, build, self._context, self._device, signatures, **details)
        return loaded

    def _build(self, code: str | bytes, build: Build) -> cl.Program:
        try:
            return build_program(self._context, self._device, code, [*build.options, "-cl-kernel-arg-info"])
        except Failure as failure:
            if not quirks.chokes_on_argument_info(failure.message):
                raise
        return build_program(self._context, self._device, code, build.options)


@lru_cache(maxsize=4)
def programs_of(context: cl.Context, device: cl.Device) -> Programs:
    """Searches in one context share their builds, with each other and with the run-time tuner."""
    return Programs(context, device)


def _signatures(program: cl.Program, build: Build, suffix: str = "") -> Signatures:
    present = [name for name in build.kernels if name + suffix in _kernel_names(program)]
    try:
        return {name: parameters_of(cl.Kernel(program, name + suffix), suffix) for name in present}
    except cl.Error:  # It was built without them.
        return {}


def _kernel_names(program: Any) -> list[str]:
    return str(program.kernel_names).split(";") if program.num_kernels else []
