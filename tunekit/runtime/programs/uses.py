"""Describes a process's kernels and launches for its profile."""

from functools import lru_cache

from tunekit.runtime.answers import Answer, Origin
from tunekit.runtime.introspection import BuiltKernel
from tunekit.runtime.programs.profile import KernelUse, LaunchUse
from tunekit.runtime.programs.recorder import KernelRecord, SizeRecord
from tunekit.runtime.programs.scalars import ScalarHistory
from tunekit.runtime.request import device_info
from tunekit.source.text import digest


def kernel_use(record: KernelRecord) -> KernelUse:
    device = device_info(record.built.device)
    return KernelUse(record.built.name, _build_of(record.built), device.name, device.selector)


def launch_use(
    record: KernelRecord, size: SizeRecord, history: ScalarHistory | None, answers: list[Answer], tuned_now: bool
) -> LaunchUse:
    """`answers` are those of its calls, the latest first."""
    whole, local = size.ranges or ((), None)
    use = LaunchUse(name_of(record, size), list(whole), list(local) if local else None, size.count, size.total_ms)
    use.tuned_now = tuned_now
    if history:
        use.varying_scalars, use.varying_offset = sorted(history.varying.scalars), history.varying.offset
        use.cases = history.cases
    if answers:
        answer = next((each for each in answers if each.measured), answers[0])
        use.answer = str(answer.config) if answer.measured else f"{answer.origin}: {answer.why}"
        use.answer += "" if answer is answers[0] else f"; some calls got none, as {answers[0].why}"
        use.speedup = answer.before_ms / answer.after_ms if answer.before_ms and answer.after_ms else None
        use.speedup = use.speedup or (1.0 if answer.measured else None)
        gains_ms = {each.before_ms - each.after_ms for each in answers if each.before_ms and each.after_ms}
        use.gain_ms = sum(gains_ms) / len(gains_ms) if gains_ms else None
        use.applied = use.speedup if answers[0].measured and not tuned_now else None
        use.tuned_now |= answer.origin is Origin.tuned
    return use


def name_of(record: KernelRecord, size: SizeRecord) -> str:
    """A kernel's name is an identifier, and so safe in a path."""
    return f"{record.built.name[:60]}-{digest(record.built.name, _build_of(record.built), size.ranges)[:8]}"


@lru_cache(maxsize=64)
def _build_of(built: BuiltKernel) -> str:
    return digest(built.source, built.options, device_info(built.device).identity)
