"""Runs the loop, or a check, on a snapshot of one launch. Its imports are the heavy ones, so they load on demand."""

from collections.abc import Sequence
from dataclasses import replace

from tunekit.errors import DeviceError, TuningError
from tunekit.measure.base import Opened
from tunekit.measure.blocking import run_inline
from tunekit.measure.hosts import ContextHost, Host, WorkerHost
from tunekit.measure.live import LiveMeasurer
from tunekit.measure.process import can_reach
from tunekit.measure.staging import Snapshot
from tunekit.records import Config, DeviceInfo, Status, Trial
from tunekit.runtime.answers import Inconclusive
from tunekit.runtime.request import Request
from tunekit.runtime.snapshot import take_snapshot
from tunekit.search.checking import check
from tunekit.search.loop import search
from tunekit.search.options import Options
from tunekit.search.result import Result
from tunekit.search.strategy import Strategy
from tunekit.tables.base import Table

_REFERENCE_TRIES = 2
"""The driver's choice, and the small group that may stand in for it."""


class Trials:
    """Each call raises `Inconclusive`, `DeviceError` or `TuningError` if the launch cannot be judged."""

    def __init__(self, table: Table, timeout_s: float, in_process: bool) -> None:
        self._table, self._timeout_s, self._in_process = table, timeout_s, in_process
        self._unreachable: dict[str, str] = {}
        """Why, by device. Finding that out costs a worker's start."""

    def tune(self, request: Request, strategy: Strategy | str, options: Options) -> Result:
        with_table: Options = {**options, "table": self._table}
        return run_inline(search(self._measurer(request), strategy, **with_table))

    def check(self, request: Request, configs: Sequence[Config]) -> None:
        run_inline(check(self._measurer(request), configs, self._table, request.stand_in))

    def _measurer(self, request: Request) -> LiveMeasurer:
        snapshot = take_snapshot(request.problem.args, request.queue, in_process=self._in_process)
        host = ContextHost(request.queue) if self._in_process else self._worker(request.subject.device)
        return _LaunchMeasurer(request, host, self._timeout_s, snapshot)

    def _worker(self, device: DeviceInfo) -> Host:
        if device.identity not in self._unreachable:
            host, reason = None, "it is a sub-device, or this program has no Python to start"
            try:
                if can_reach(device):
                    host = WorkerHost(device.selector)
                    if (found := host.ready()).identity == device.identity:
                        reached, host = host, None
                        return reached
                    reason = f"it finds {found.identity} instead"
            except DeviceError as error:
                reason = str(error)
            finally:
                if host:
                    host.close()
            self._unreachable[device.identity] = reason
        raise DeviceError(
            f"the worker process cannot reach {device.name} ({self._unreachable[device.identity]}); "
            "in_process=True runs trials in this process instead"
        )


class _LaunchMeasurer(LiveMeasurer):
    """It gives up early, as a program is waiting, and one that has its own launch to fall back on."""

    def __init__(self, request: Request, host: Host, timeout_s: float, snapshot: Snapshot) -> None:
        super().__init__(request.to_search, host, timeout_s, snapshot, request.varying)
        self._request, self._failures = request, list[Trial]()

    async def open(self) -> Opened:
        opened, request = await super().open(), self._request
        misled = request.baseline_misleads and not request.problem.expected
        row = int(opened.space.find([request.stand_in])[0]) if misled and request.stand_in else -1
        space = replace(opened.space, baseline=row) if row >= 0 else opened.space
        return replace(opened, subject=request.subject, space=space)

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        trials = await super().measure(configs)
        self._give_up_if_blind()
        if not self.has_reference:
            self._failures += trials
            first = self._failures[0]
            # A baseline that is only slow is still right, and so nothing else may stand in for it.
            hopeless = len(self._failures) >= _REFERENCE_TRIES and not self._request.problem.values
            if first.status is Status.timeout or hopeless:
                raise TuningError(f"on copies of its arguments, the baseline is {first.status}: {first.message}")
        return trials

    async def sample(self, configs: Sequence[Config]) -> list[float | Trial]:
        readings = await super().sample(configs)
        self._give_up_if_blind()
        return readings

    def _give_up_if_blind(self) -> None:
        if self.findings.blind:
            raise Inconclusive(f"it {self.findings.blind}, so no result could be checked")
