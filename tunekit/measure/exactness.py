"""Holds a rewritten configuration, and on a CPU another local size beside it, to its original's output, bit for bit."""

from tunekit.measure.binaries import binaries
from tunekit.measure.jobs import Job, plans_of
from tunekit.measure.requests import DigestUnrounded
from tunekit.measure.session import Session
from tunekit.opencl.outcomes import Failure
from tunekit.problem.arguments import Check, Tolerance
from tunekit.records import Config, DeviceInfo, Status, shown_error

_EXACT = (Tolerance(), Tolerance(0, 0))
"""The checks under which a rewrite must match bit for bit: the default, and that of a program's launches."""
_ROUNDS_OTHERWISE = (
    "its output is bit for bit the original's only because the inputs are round numbers or zeros; "
    "a tolerance would allow it"
)


class Exactness:
    """Each `original` is a job's configuration without its rewrites; None if it has none, or if that has not passed."""

    def __init__(self, session: Session, device: DeviceInfo, check: Check) -> None:
        self._session, self._device, self._is_due = session, device, check in _EXACT
        self._wanted: dict[Config, int | None] = {}
        """Each original's digest once round inputs have random low bits; None if that shows nothing."""
        self._verdicts: dict[object, Failure | None] = {}

    def fault(self, job: Job, original: Job | None) -> Failure | None:
        """On the problem's own data."""
        if original is None or not self._is_due or original.digest == job.digest:
            return None
        message = (
            f"its output is not bit for bit the original's; its largest error is {shown_error(job.max_error)}, "
            "which a tolerance would allow"
        )
        return Failure(Status.wrong, message, job.max_error)

    def fault_unrounded(self, job: Job, original: Job | None) -> Failure | None:
        """Whole numbers add up alike in any order, so agreement on them says little of the data that comes later."""
        if original is None or not self._is_due:
            return None
        if original.config not in self._wanted:
            try:
                digests = self._digests([original, original])
            except Failure:  # It was never meant for such data.
                digests = set()
            self._wanted[original.config] = digests.pop() if len(digests) == 1 else None
        if (wanted := self._wanted[original.config]) is None:
            return None
        job.compiled = binaries.get(self._device.identity, job.plan.build)
        if job.work not in self._verdicts:
            try:
                differs = self._digests([job]) - {wanted}
                self._verdicts[job.work] = Failure(Status.wrong, _ROUNDS_OTHERWISE) if differs else None
            except Failure as failure:
                self._verdicts[job.work] = failure
        return self._verdicts[job.work]

    @property
    def has_caught_one(self) -> bool:
        """Once a winner has failed on unrounded inputs, its like are best weeded out before each has won a race."""
        return any(self._verdicts.values())

    def _digests(self, jobs: list[Job]) -> set[int]:
        return set(self._session.run(DigestUnrounded(*plans_of(jobs))))
