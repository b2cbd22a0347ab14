"""Rules: trees of tests on a launch's sizes that end in configurations. They are static, learned or from MLGO."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from tunekit.errors import InputError
from tunekit.problem.expressions import Expression, truth
from tunekit.records import Config, DeviceInfo, Subject, Value
from tunekit.targets import target_of

GLOBAL_NAMES = ("global_x", "global_y", "global_z")
DEFAULT = Config()
"""As an answer: the problem's own parameters for the shape, with the driver's local size."""
_parsed = lru_cache(maxsize=4096)(Expression)


@dataclass(frozen=True)
class Case:
    """If `when` holds, its inner cases are asked in order, and then it answers itself. They inherit its `params`."""

    when: str = ""
    params: Mapping[str, Value] = field(default_factory=dict)
    local_size: tuple[int | str, ...] | None = None
    """Numbers or expressions. Empty is the driver's choice, and None is no opinion."""
    cases: tuple["Case", ...] = ()

    def answers(self, scope: Mapping[str, Value], inherited: Mapping[str, Value]) -> Iterator[tuple[Config, list[str]]]:
        """Each configuration, with the tests that led to it."""
        if self.when and not truth(_evaluate(self.when, scope)):
            return
        params, tests = {**inherited, **self.params}, [self.when] if self.when else []
        for case in self.cases:
            for config, inner in case.answers(scope, params):
                yield config, tests + inner
        extents = [_evaluate(extent, scope) if isinstance(extent, str) else extent for extent in self.local_size or ()]
        whole = tuple(int(e) for e in extents if isinstance(e, int | float) and e >= 1 and e % 1 == 0)
        if (self.params or self.local_size is not None) and len(whole) == len(extents):
            yield Config(params, whole or None), tests


@dataclass(frozen=True)
class Rule:
    """A tree for some operations, kernels and targets. Where none is named, it is for all."""

    cases: tuple[Case, ...]
    operations: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Architectures, Mali models or whole device names."""
    learned: bool = False
    """A learned rule is asked before the static ones, and its local size may be moved to the nearest legal one."""
    name: str = ""

    def answers(self, subject: Subject) -> Iterator[tuple[Config, list[str]]]:
        """What it proposes, the first choice first. Nothing here is known to be legal."""
        if (
            _admits(self.operations, subject.operation)
            and (not self.kernels or subject.kernel in self.kernels)
            and _admits(self.targets, *_names(subject.device))
        ):
            for config, tests in Case(cases=self.cases).answers(scope_of(subject), {}):
                yield config, tests
                if self.learned and config == DEFAULT:  # It always fits, and later leaves are for other shapes.
                    return


def scope_of(subject: Subject) -> dict[str, Value]:
    """The names that a rule's expressions can use."""
    return {**dict(zip(GLOBAL_NAMES, (*subject.global_size, 1, 1, 1), strict=False)), **subject.sizes}


def _names(device: DeviceInfo) -> tuple[str, ...]:
    target = target_of(device)
    return target.architecture, target.model, device.name, *["mali"] * target.is_mali


def _admits(listed: tuple[str, ...], *names: str) -> bool:
    return not listed or not {name.lower() for name in listed}.isdisjoint(name.lower() for name in names)


def _evaluate(text: str, scope: Mapping[str, Value]) -> object:
    """None where the launch lacks a size that the expression reads, or has one that it cannot work with."""
    expression = _parsed(text)
    try:
        return expression(scope) if expression.names <= scope.keys() else None
    except InputError:
        return None
