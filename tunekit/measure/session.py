"""Keeps a problem loaded and calibrated on a bench, through crashes and hangs."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import DeviceError, InputError
from tunekit.measure.hosts import Host
from tunekit.opencl.outcomes import Binaries, Calibration, Compiled, Failure, Lost, Staged, Workload, memory_order
from tunekit.problem.arguments import Image, Local, Sampler, Scalar, Scratch, Tolerance, kind_of
from tunekit.problem.problem import Problem
from tunekit.records import DeviceInfo
from tunekit.space.generator import KernelLimits
from tunekit.space.plan import Build, Plan

_TRANSFER_S = 600.0
_turns: dict[tuple[str, str], threading.Lock] = {}


class Session:
    def __init__(self, problem: Problem, host: Host, timeout_s: float) -> None:
        self._host, self._timeout_s = host, timeout_s
        self._args, self._workload = problem.args, _workload(problem, host.isolated)
        self._loaded = self._calibrated = False
        # A kernel may read poisoned integers as indices, which is worth the risk only where a crash is survived.
        self._probe = "biufc" if host.isolated else "fc"
        self._reference: tuple[Plan, Binaries] | None = None

    @property
    def has_reference(self) -> bool:
        return self._reference is not None

    def open(self) -> DeviceInfo:
        device = self._host.ready()
        # Searches in one process take turns on a device, so that their timings never overlap.
        self._turn = _turns.setdefault((device.identity, device.address), threading.Lock())
        return device

    def limits(self, plan: Plan, kernel: str, compiled: Compiled | None) -> KernelLimits:
        self._call("prebuild", plan.build, compiled)
        self._load()
        return self._call("limits", plan, kernel)  # type: ignore[no-any-return]

    def compile(self, builds: Sequence[Build]) -> list[Compiled]:
        return self._call("compile", builds, True)  # type: ignore[no-any-return]

    def calibrate(self, plan: Plan, binaries: Binaries) -> Calibration:
        """Make `plan` the reference for all later checks, or raise its `Failure`."""
        self._load()
        try:
            with self._turn:
                calibration: Calibration = self._call("calibrate", plan, binaries, self._probe, launches=3)
        except Lost:
            if not self._probe:
                raise
            probe, self._probe = self._probe, ""
            try:
                return self.calibrate(plan, binaries)
            except Failure:
                self._probe = probe  # The poison was not to blame.
                raise
        self._reference, self._calibrated = (plan, binaries), True
        return calibration

    def run(self, method: str, plans: Sequence[Plan], binaries: Binaries) -> list[Any]:
        """`measure` or `sample` a batch."""
        assert self._reference
        if not self._calibrated:
            try:
                self.calibrate(*self._reference)
            except Failure as failure:
                raise DeviceError(f"the baseline stopped working after a restart: {failure.message}") from None
        with self._turn:
            return self._call(method, plans, binaries)  # type: ignore[no-any-return]

    def _load(self) -> None:
        if not self._loaded:
            self._host.call("load", self._workload, timeout_s=_TRANSFER_S)
            for staged, position in {
                arg: i for i, arg in enumerate(self._workload.args) if isinstance(arg, Staged)
            }.items():
                if not staged.zero:
                    data = np.asarray(self._args[position], staged.dtype).ravel(memory_order(self._args[position]))
                    self._host.write(position, data.view(np.uint8))
            self._loaded = True

    def _call(self, method: str, *args: object, launches: int = 1) -> Any:
        try:
            return self._host.call(method, *args, timeout_s=self._timeout_s * launches)
        except Lost:
            self._loaded = self._calibrated = False
            raise


def _stage(array: NDArray[Any]) -> Staged:
    zero = False
    if array.flags.forc:  # Outputs are usually zeros, which need not be sent.
        raw = array.ravel("K").view(np.uint8)
        zero = not any(raw[at : at + (1 << 20)].max() for at in range(0, len(raw), 1 << 20))
    return Staged(array.nbytes, array.dtype.newbyteorder("="), array.shape, memory_order(array), zero)


def _workload(problem: Problem, isolated: bool) -> Workload:
    args: list[Any] = []
    staged: dict[int, Staged] = {}  # The same array twice is the same buffer twice.
    for position, argument in enumerate(problem.args):
        if position in problem.variables:  # Its formula stays here, and each plan brings the value.
            argument = Local(0) if kind_of(argument) == "local" else Scalar(0)
        elif isinstance(argument, np.ndarray) and argument.ndim:
            argument = staged.get(id(argument)) or staged.setdefault(id(argument), _stage(argument))
        portable = np.ndarray | np.generic | int | float | bytes | Image | Local | Sampler | Scalar | Scratch | None
        if isolated and not isinstance(argument, portable):
            raise InputError(
                f"argument {position} is a pyopencl object, which a worker process cannot use; pass a NumPy array, "
                "or tune in your own context with device=queue"
            )
        args.append(argument)
    check = problem.check
    if isinstance(check, Tolerance):
        return Workload(tuple(args), problem.expected, check)
    import cloudpickle

    return Workload(tuple(args), problem.expected, cloudpickle.dumps(check))
