"""Finds the faults that a right output does not rule out, and knows what needs no check at all."""

import re

from tunekit.measure.inspection import Inspector
from tunekit.measure.session import Session
from tunekit.opencl.outcomes import Failure, Lost, Outputs
from tunekit.problem.arguments import kind_of
from tunekit.problem.problem import Problem
from tunekit.records import Config, Status
from tunekit.source.macro_use import ineffective
from tunekit.space.plan import Plan

_MACRO_DIRECTIVE = re.compile(r"(?:#\s*(?:define|undef|ifn?def)|\bdefined)\b[\s(]*(\w+)")
_REDEFINED = "the source defines"
"""How the reason for a redefinition begins."""


def is_spared(problem: Problem) -> bool:
    """Parameters that are declared right are spared the parser, and the builds that an audit takes."""
    return problem.right_at_every_size and bool(problem.values)


class Auditor:
    """Audits the configurations of one search."""

    def __init__(self, problem: Problem, session: Session, baseline: Config, plan: Plan) -> None:
        self._problem, self._session, self._baseline, self._plan = problem, session, baseline, plan
        self._trusted = is_spared(problem)
        self.inspector = Inspector(problem, session.macros)
        self._findings: dict[Plan, Failure | None] = {}
        self._checks_crash = False
        """Whether the baseline has crashed with bounds checks, which shows that the driver cannot run them."""

    def read_ahead(self) -> None:
        """Parse the baseline while the driver builds it, if that needs nothing from the driver."""
        build = self._plan.build
        if not (self._trusted or build.code.driver_names):
            self.inspector.steps(self._plan)

    def idle_parameters(self) -> list[str]:
        """A warning for each parameter that the source overrides, or whose values differ to no effect."""
        problem, build = self._problem, self._plan.build
        if callable(problem.source):
            return []
        if not self._trusted:
            reasons = self.inspector.ineffective(build)
        elif problem.values.keys().isdisjoint(_MACRO_DIRECTIVE.findall(build.text)):
            return []
        else:  # Asking for the driver's macros would take a build. Without them, their branches count as uses.
            reasons = ineffective(build.code)
        in_sizes = {name for formula in problem.launch_formulas for name in formula.names}
        idle = problem.values.keys() - problem.used_outside_source
        return [
            f"parameter {name} has no effect{' but on the sizes' * (name in in_sizes)}: {reason}"
            for name, reason in reasons.items()
            if reason.startswith(_REDEFINED) or (name in idle and len(problem.values[name]) > 1)
        ]

    def needs_checks(self) -> bool:
        """Whether some configuration could be wrong where the baseline is right."""
        return (
            bool(self._problem.has_variants or self._problem.bounds_checked or self._problem.expected)
            or self.sees_groups()
        )

    def sees_groups(self) -> bool:
        return self._trusted or self.inspector.group_use(self._plan) is not None

    def rests_on_checks(self) -> bool:
        """Whether some configuration is neither right by construction nor a local size that is declared right."""
        return self._problem.has_variants or (self.sees_groups() and not self._problem.right_at_every_size)

    def is_proven(self, config: Config) -> bool:
        """Whether it computes what the baseline does by construction, and so on any data."""
        return config == self._baseline or (config.params == self._baseline.params and not self.sees_groups())

    def outputs(self, plan: Plan) -> Outputs:
        return Outputs() if self._trusted else Outputs(self.inspector.outputs(plan), self._varies_code(plan))

    def _varies_code(self, plan: Plan) -> bool:
        """Whether some parameter chooses what is computed, and not only the sizes of the launch."""
        problem = self._problem
        scalars = [formula for at, formula in problem.variables.items() if kind_of(problem.args[at]) != "local"]
        formulas = [*scalars, *problem.derivations.values(), *(stage.when for stage in problem.stages)]
        seen = {name for name, _ in plan.build.macros} | {name for formula in formulas for name in formula.names}
        return any(len(v) > 1 and (name in seen or callable(problem.source)) for name, v in problem.values.items())

    def unread(self, plan: Plan) -> set[int]:
        """Where no poison shows which outputs need no restoring between timed launches, the source does."""
        return set() if self.needs_checks() else self.inspector.unread(plan)

    def spared(self, plan: Plan) -> set[int] | None:
        """Poison in whole numbers that the kernel updates could send it astray. Rewrites alone do not warrant that."""
        problem = self._problem
        if (
            problem.values
            or problem.expected
            or problem.bounds_checked
            or (problem.main.searched and self.sees_groups())
        ):
            return None
        return self.inspector.updated_integers(plan)

    def is_cheap(self, plan: Plan) -> bool:
        """Whether it shares the baseline's build, so that auditing it needs no build of its own, and can differ."""
        shared = not self._trusted and plan.build.id == self._plan.build.id
        return shared and any(facts.group_use for facts in self.inspector.steps(plan))

    def fault(self, plan: Plan) -> Failure | None:
        # Only a parameter, or another local size that it sees, can move the indices from where its author has them.
        if self._trusted or not (self._problem.values or (self._problem.main.searched and self.sees_groups())):
            return None
        if plan not in self._findings:
            self._findings[plan] = self._changed_variable(plan) or self._overflow(plan)
        return self._findings[plan]

    def _changed_variable(self, plan: Plan) -> Failure | None:
        changed = self.inspector.written_variables(plan) - self.inspector.written_variables(self._plan)
        return Failure(Status.wrong, f"it changes the program's variable {min(changed)}") if changed else None

    def _overflow(self, plan: Plan) -> Failure | None:
        if (checked := self.inspector.bounds_checked(plan)) is None:
            return None
        try:
            overflow = self._session.overflow(checked[0])
        except Lost as lost:
            is_crash = lost.status is Status.crashed
            self._checks_crash |= is_crash and plan == self._plan
            return None if is_crash and self._checks_crash else lost  # Its launch without them decides.
        except Failure:  # The checks need registers and an argument, which the launch may not have to spare.
            return None
        if overflow is None:
            return None
        array = checked[1][overflow.array] if 0 <= overflow.array < len(checked[1]) else "a local or private array"
        return Failure(Status.wrong, f"it goes outside the array {array}, at index {overflow.at}")
