"""One configuration on its way through a live measurer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tunekit.opencl.outcomes import Compiled, Failure, Passed
from tunekit.records import Config, Status, Trial
from tunekit.space.plan import Plan


@dataclass
class Job:
    config: Config
    plan: Plan
    compiled: Compiled | None = None
    cost_s: float = 0.0
    max_error: float = 0.0
    digest: int = 0
    """Of its outputs, once it has passed."""
    suspect: bool = False
    """It was in a batch that was lost, so it runs alone."""

    @property
    def work(self) -> object:
        """Equal for jobs that would run the same binary in the same way."""
        return self.compiled.fingerprint if self.compiled else self.plan.build.id, *self.plan[1:]

    def trial(self, outcome: Passed | Failure) -> Trial:
        trial = Trial(self.config, Status.ok, cost_s=self.cost_s, max_error=outcome.max_error)
        if isinstance(outcome, Failure):
            source = self.plan.build.id if self.plan.build.rewritten and not self.config.own_params else ""
            return replace(trial, status=outcome.status, message=outcome.message, source_digest=source)
        return replace(trial, samples_ms=(outcome.time_ms,))


def plans_of(jobs: Sequence[Job]) -> tuple[list[Plan], dict[str, Compiled]]:
    """With their binaries, as a request takes them."""
    return [job.plan for job in jobs], {job.plan.build.id: job.compiled for job in jobs if job.compiled}
