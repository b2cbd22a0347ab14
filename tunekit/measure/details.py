"""Gathers what a table must keep beside a winner, so that a report needs neither the problem nor the device."""

from collections.abc import Callable, Mapping, Sequence

from tunekit.errors import DeviceError
from tunekit.measure.binaries import binaries
from tunekit.measure.requests import AskUsage
from tunekit.measure.session import Session
from tunekit.opencl.outcomes import Failure
from tunekit.problem.metrics import metrics_of
from tunekit.records import BANDWIDTH, Details, MetricValues, Trial, Usage, Value
from tunekit.space.exclusions import exclusions
from tunekit.space.generator import Generator
from tunekit.space.plan import Plan

_FEWEST_IN_A_RANGE = 3


def usage_of(session: Session, generator: Generator, plan: Plan, known: Usage | None) -> Usage | None:
    """The copy rate is timed only for a problem that says how many bytes it moves."""
    with_copy_rate = BANDWIDTH in generator.problem.metrics
    if known and (known.copy_gb_per_s or not with_copy_rate):
        return known
    compiled = binaries.get(generator.device.identity, plan.build)
    try:
        return session.run(AskUsage(plan, {plan.build.id: compiled} if compiled else {}, with_copy_rate))
    except (Failure, DeviceError):  # The winner is no worse for it.
        return known


def details_of(generator: Generator, usage: Usage | None, shown: Callable[[], Sequence[Trial]]) -> Details:
    problem = generator.problem
    texts = {name: "" if callable(spec) else str(spec) for name, spec in problem.metrics.items()}
    functions = {name: problem.figures[name] for name, text in texts.items() if not text}
    values = [MetricValues(t.config, t.time_ms, metrics_of(functions, t)) for t in (shown() if functions else ())]
    return Details(usage, _ranges(problem.values), exclusions(generator), texts, tuple(values))


def _ranges(values: Mapping[str, Sequence[Value]]) -> dict[str, tuple[float, float]]:
    """Values that count up from 0 usually number alternatives, and have no edge to go past."""
    ranges = {}
    for name, listed in values.items():
        numbers = sorted(float(value) for value in listed if not isinstance(value, str | bool))
        if len(numbers) == len(listed) >= _FEWEST_IN_A_RANGE and numbers != list(range(len(numbers))):
            ranges[name] = numbers[0], numbers[-1]
    return ranges
