"""What a measurer can ask of a bench: a record for each call, which names the type of its reply.

They have no methods that they do not need, as making those takes 7 ms of each process's start.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tunekit.opencl.outcomes import Binaries, Calibration, Compiled, Failure, Outputs, Overflow, Passed
from tunekit.opencl.workload import ReferenceRun, Workload
from tunekit.records import Usage
from tunekit.space.legality import KernelLimits
from tunekit.space.plan import Build, Plan

if TYPE_CHECKING:
    from tunekit.opencl.bench import Bench

Reply = TypeVar("Reply")


class BenchRequest(ABC, Generic[Reply]):
    """It is pickled on its way to a worker process. `Bench` says what each call does."""

    @abstractmethod
    def serve(self, bench: "Bench") -> Reply: ...


@dataclass(eq=False, repr=False)
class AskMacros(BenchRequest[dict[str, str]]):
    options: Sequence[str]
    names: Collection[str]

    def serve(self, bench: "Bench") -> dict[str, str]:
        return bench.macros(self.options, self.names)


@dataclass(eq=False, repr=False)
class Compile(BenchRequest[list[Compiled]]):
    builds: Sequence[Build]
    keep: bool

    def serve(self, bench: "Bench") -> list[Compiled]:
        return bench.compile(self.builds, self.keep)


@dataclass(eq=False, repr=False)
class Prebuild(BenchRequest[None]):
    build: Build
    compiled: Compiled | None

    def serve(self, bench: "Bench") -> None:
        bench.prebuild(self.build, self.compiled)


@dataclass(eq=False, repr=False)
class LoadProgram(BenchRequest[None]):
    build: Build

    def serve(self, bench: "Bench") -> None:
        bench.load_program(self.build)


@dataclass(eq=False, repr=False)
class Load(BenchRequest[None]):
    workload: Workload
    cold_cache: bool = False

    def serve(self, bench: "Bench") -> None:
        bench.load(self.workload, self.cold_cache)


@dataclass(eq=False, repr=False)
class Write(BenchRequest[None]):
    block: int
    offset: int
    nbytes: int
    data: Any = None
    """Left out on the way to a worker, which finds the bytes in its shared window."""

    def serve(self, bench: "Bench") -> None:
        bench.write(self.block, self.offset, self.data)


@dataclass(eq=False, repr=False)
class AskLimits(BenchRequest[KernelLimits]):
    plan: Plan
    kernel: str

    def serve(self, bench: "Bench") -> KernelLimits:
        return bench.limits(self.plan, self.kernel)


@dataclass(eq=False, repr=False)
class RunReference(BenchRequest[None]):
    run: ReferenceRun

    def serve(self, bench: "Bench") -> None:
        bench.run_reference(self.run)


@dataclass(eq=False, repr=False)
class Calibrate(BenchRequest[Calibration]):
    plan: Plan
    binaries: Binaries
    outputs: Outputs
    probe: bool
    spared: Collection[int] | None = None
    unread: Collection[int] = ()

    def serve(self, bench: "Bench") -> Calibration:
        return bench.calibrate(self.plan, self.binaries, self.outputs, self.probe, self.spared, self.unread)


@dataclass(eq=False, repr=False)
class Measure(BenchRequest[list[Passed | Failure]]):
    plans: Sequence[Plan]
    binaries: Binaries

    def serve(self, bench: "Bench") -> list[Passed | Failure]:
        return bench.measure(self.plans, self.binaries)


@dataclass(eq=False, repr=False)
class Sample(BenchRequest[list[float | Failure]]):
    plans: Sequence[Plan]
    binaries: Binaries

    def serve(self, bench: "Bench") -> list[float | Failure]:
        return bench.sample(self.plans, self.binaries)


@dataclass(eq=False, repr=False)
class DigestUnrounded(BenchRequest[list[int]]):
    plans: Sequence[Plan]
    binaries: Binaries

    def serve(self, bench: "Bench") -> list[int]:
        return bench.digests_unrounded(self.plans, self.binaries)


@dataclass(eq=False, repr=False)
class FindOverflow(BenchRequest[Overflow | None]):
    plan: Plan

    def serve(self, bench: "Bench") -> Overflow | None:
        return bench.overflow(self.plan)


@dataclass(eq=False, repr=False)
class AskUsage(BenchRequest[Usage]):
    plan: Plan
    binaries: Binaries
    with_copy_rate: bool

    def serve(self, bench: "Bench") -> Usage:
        return bench.usage(self.plan, self.binaries, self.with_copy_rate)


@dataclass(eq=False, repr=False)
class StartRepeating(BenchRequest[None]):
    plan: Plan
    binaries: Binaries

    def serve(self, bench: "Bench") -> None:
        bench.start_repeating(self.plan, self.binaries)


class AskRepeatedTime(BenchRequest[float]):
    def serve(self, bench: "Bench") -> float:
        return bench.repeated_ms()


class StopRepeating(BenchRequest[bool]):
    def serve(self, bench: "Bench") -> bool:
        return bench.stop_repeating()


class Unload(BenchRequest[None]):
    def serve(self, bench: "Bench") -> None:
        bench.unload()
