"""Three ways to choose the kind of a GEMM: Arm's rules, measurement, and learned rules."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tunekit.errors import InputError
from tunekit.files import user_path
from tunekit.measure.observer import Observer
from tunekit.records import DeviceInfo, Subject
from tunekit.rules.files import load_rules
from tunekit.tables import TableSpec
from tunekit.targets import target_of

from .arm_rules import arm_kind
from .gemm import Gemm
from .gemm_defaults import desktop_kinds
from .gemm_space import ARM_KINDS


class Selector(ABC):
    """Chooses a kernel. Its parameters are left to the tuner."""

    @abstractmethod
    def select(self, gemm: Gemm, device: DeviceInfo) -> str:
        """One of `gemm.possible_kinds`."""


@dataclass(frozen=True)
class ArmSelector(Selector):
    """Arm Compute Library's rules. `gpu`, such as `Mali-G76`, applies one GPU's rules whatever the device."""

    gpu: str = ""

    def select(self, gemm: Gemm, device: DeviceInfo) -> str:
        target = target_of(self.gpu or device)
        if not target.is_mali:
            name = self.gpu or device.name
            raise InputError(f"Arm's rules are for Mali GPUs, not {name}; name one, as in ArmSelector('Mali-G76')")
        return arm_kind(gemm, target)


@dataclass(frozen=True)
class MeasuredSelector(Selector):
    """Tunes each kind on sample data, with `budget` configurations apiece, and takes the best.

    Trials that `table` holds are not measured again, and it is left with the overall winner, for a tuner to find.
    `objective`, `cold_cache` and `observers` are as for `tune`, and should be the tuner's.
    """

    table: TableSpec = None
    budget: int = 20
    objective: str | None = None
    cold_cache: bool = False
    observers: Sequence[Observer] = ()

    def select(self, gemm: Gemm, device: DeviceInfo) -> str:
        from tunekit.api import tune
        from tunekit.tables import borrowed

        goal: dict[str, Any] = {"objective": self.objective, "cold_cache": self.cold_cache, "observers": self.observers}
        with borrowed(self.table) as table:

            def score(kind: str) -> float:
                problem = replace(gemm, kinds=(kind,)).sample()
                return tune(problem, device=device, table=table, budget=self.budget, seed=0, **goal).best.score

            kinds = gemm.kinds or gemm.possible_kinds
            best = min(kinds, key=score)
            if best != kinds[-1]:  # A table keeps one winner per problem: that of the last search.
                score(best)
        return best


class LearnedSelector(Selector):
    """Asks the rules that `tunekit learn` saved, or an MLGO file. Where they are silent, it takes the untuned kind."""

    def __init__(self, rules: str | os.PathLike[str]) -> None:
        self._rules = load_rules(user_path(rules))

    def select(self, gemm: Gemm, device: DeviceInfo) -> str:
        kernel = gemm.describe(*[None] * (1 + len(gemm.tensors) + len(gemm.packed))).name
        subject = Subject("", "", "", "", kernel, device, sizes=gemm.sizes, operation="gemm")
        kinds = (config.params.get("KIND") for rule in self._rules for config, _ in rule.answers(subject))
        return next((str(kind) for kind in kinds if kind in gemm.possible_kinds), suited_kinds(gemm, device)[0])


def suited_kinds(gemm: Gemm, device: DeviceInfo) -> tuple[str, ...]:
    """The kinds worth searching on this device, beginning with the one to use untuned."""
    target = target_of(device)
    if target.is_mali:
        first = arm_kind(gemm, target)
    elif target.architecture == "cpu":
        first = "reshaped_only_rhs" if gemm.rhs_constant or gemm.m >= 64 else "native"
    elif target.architecture in ("nvidia", "amd", "intel", "apple") and gemm.n >= 16:
        return desktop_kinds(gemm.m, gemm.n, gemm.batch)
    else:
        return gemm.possible_kinds
    return tuple(dict.fromkeys([first, *ARM_KINDS]))
