"""What a problem's source says about its configurations, before or beside what running them shows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from cachetools import LRUCache

from tunekit.opencl.outcomes import Failure
from tunekit.problem.problem import Problem
from tunekit.source.bounds import bounds_checked
from tunekit.source.code import Code
from tunekit.source.facts import KernelFacts, doubtful, kernel_facts
from tunekit.source.macro_use import ineffective
from tunekit.source.text import digest
from tunekit.space.plan import Build, Plan

AskDriver = Callable[[Sequence[str], Collection[str]], Mapping[str, str]]
"""Given build options and names, the driver's own definitions of those macros."""

_KEPT_BUILDS = 64


class Inspector:
    """Parses a build when it is first asked about it."""

    def __init__(self, problem: Problem, ask_driver: AskDriver) -> None:
        self._problem, self._ask_driver = problem, ask_driver
        self._codes = LRUCache[str, Code | None](_KEPT_BUILDS)
        self._checked_builds = LRUCache[object, tuple[Build, tuple[str, ...]] | None](_KEPT_BUILDS)

    def facts(self, build: Build, kernel: str) -> KernelFacts:
        code = self.code(build)
        return kernel_facts(code, kernel) if code else doubtful(build.code, "the driver's macros are not known")

    def steps(self, plan: Plan) -> list[KernelFacts]:
        return [self.facts(plan.build, launch.kernel) for launch in plan.launches]

    def group_use(self, plan: Plan) -> str | None:
        """What lets the result depend on the local size that is searched, as a sentence; None if nothing can."""
        main = self._problem.main
        if not (main.searched and any(launch.kernel == main.kernel for launch in plan.launches)):
            return None
        facts = self.facts(plan.build, main.kernel)
        return (
            f"its source is not understood ({facts.doubt})"
            if facts.doubt
            else facts.group_use and f"it uses {facts.group_use}"
        )

    def outputs(self, plan: Plan) -> set[int] | None:
        """The positions of the arguments that it may write to; None if that is not known."""
        steps = list(zip(plan.launches, self.steps(plan), strict=True))
        if any(len(facts.arguments) != len(launch.args) for launch, facts in steps):
            return None
        return {p for launch, facts in steps for p, a in zip(launch.args, facts.arguments, strict=True) if a.written}

    def unread(self, plan: Plan) -> set[int]:
        """The positions of the arguments that it surely never reads."""
        steps = list(zip(plan.launches, self.steps(plan), strict=True))
        if any(len(facts.arguments) != len(launch.args) for launch, facts in steps):
            return set()
        pairs = [pair for launch, facts in steps for pair in zip(launch.args, facts.arguments, strict=True)]
        return {p for p, _ in pairs} - {p for p, a in pairs if a.read}

    def updated_integers(self, plan: Plan) -> set[int]:
        """The positions of the arguments that it both reads and writes, and that may hold indices."""
        steps = zip(plan.launches, self.steps(plan), strict=True)
        pairs = (pair for launch, facts in steps for pair in zip(launch.args, facts.arguments, strict=False))
        return {p for p, a in pairs if a.read and a.written and not (a.dtype or "").startswith("f")}

    def written_variables(self, plan: Plan) -> set[str]:
        return {name for facts in self.steps(plan) if not facts.doubt for name in facts.written_variables}

    def ineffective(self, build: Build) -> dict[str, str]:
        """Why each parameter whose value cannot matter to the source has no effect."""
        code = self.code(build) if build.macros else None
        return ineffective(code) if code else {}

    def bounds_checked(self, plan: Plan) -> tuple[Plan, tuple[str, ...]] | None:
        """The plan with its local and private arrays checked, and their names. None if there is nothing to check."""
        build, kernels = plan.build, tuple(dict.fromkeys(launch.kernel for launch in plan.launches))
        if (build.id, kernels) not in self._checked_builds:
            code = self.code(build)
            checked = bounds_checked(code, kernels) if code else None
            self._checked_builds[build.id, kernels] = checked and (
                replace(build, id=digest(checked.text, build.options), text=checked.text, macros=(), kernels=kernels),
                checked.arrays,
            )
        if (found := self._checked_builds[build.id, kernels]) is None:
            return None
        reports = enumerate(plan.launches, len(self._problem.args))
        launches = tuple(launch._replace(args=(*launch.args, report)) for report, launch in reports)
        return Plan(found[0], launches, plan.variables), found[1]

    def code(self, build: Build) -> Code | None:
        """None if the driver does not tell its macros."""
        if build.id not in self._codes:
            try:
                self._codes[build.id] = build.code.with_driver(lambda names: self._ask_driver(build.options, names))
            except Failure:
                self._codes[build.id] = None
        return self._codes[build.id]
