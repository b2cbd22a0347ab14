"""Runs the loop, or a check, on a snapshot of one launch. Its imports are the heavy ones, so they load on demand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tunekit.errors import DeviceError, TuningError
from tunekit.measure.base import Opened
from tunekit.measure.blocking import run_inline
from tunekit.measure.hosts import ContextHost, Host, WorkerHost
from tunekit.measure.live import LiveMeasurer
from tunekit.measure.process import can_reach
from tunekit.measure.staging import Snapshot
from tunekit.records import UNCHECKED, Config, DeviceInfo, Status, Trial
from tunekit.runtime.answers import Inconclusive
from tunekit.runtime.request import Request
from tunekit.runtime.snapshot import take_snapshot
from tunekit.search.checking import check
from tunekit.search.loop import search
from tunekit.search.options import Options
from tunekit.search.result import Result
from tunekit.search.strategy import Strategy
from tunekit.tables.base import Table
from tunekit.tables.memory import MemoryTable
from tunekit.tables.verdicts import CHECK

_REFERENCE_TRIES = 2
"""The driver's choice, and the small group that may stand in for it."""


class Trials:
    """Each call raises `Inconclusive`, `DeviceError` or `TuningError` if the launch cannot be judged."""

    def __init__(self, table: Table, timeout_s: float, in_process: bool) -> None:
        self._table, self._timeout_s, self._in_process = table, timeout_s, in_process
        self._unreachable: dict[str, str] = {}
        """Why, by device. Finding that out costs a worker's start."""

    def tune(self, request: Request, strategy: Strategy | str, options: Options) -> Result:
        with self._table_for(request) as table:
            with_table: Options = {**options, "table": table}
            return run_inline(search(self._measurer(request, table), strategy, **with_table))

    def check(self, request: Request, configs: Sequence[Config]) -> None:
        with self._table_for(request) as table:
            run_inline(check(self._measurer(request, table), configs, table, request.stand_in))

    @contextmanager
    def _table_for(self, request: Request) -> Iterator[Table]:
        """Expected outputs that are stale would refute every configuration, so verdicts count only if one passes."""
        if not request.expected_may_be_stale:
            yield self._table
            return
        aside = MemoryTable()
        try:
            yield aside
        finally:
            for entry in aside.entries():
                if any(trial.ok for trial in aside.trials(entry.subject)):
                    self._table.store(entry.subject, aside.trials(entry.subject), entry.winner)

    def _measurer(self, request: Request, table: Table) -> LiveMeasurer:
        snapshot = take_snapshot(request.problem.args, request.queue, in_process=self._in_process)
        host = ContextHost(request.queue) if self._in_process else self._worker(request.subject.device)
        return _LaunchMeasurer(request, host, self._timeout_s, snapshot, table)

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

    def __init__(self, request: Request, host: Host, timeout_s: float, snapshot: Snapshot, table: Table) -> None:
        super().__init__(request.to_search, host, timeout_s, snapshot, request.varying)
        self._request, self._table, self._failures = request, table, list[Trial]()
        self._reference = request.reference

    async def open(self) -> Opened:
        opened, request = await super().open(), self._request
        misled = request.baseline_misleads and not request.problem.expected
        row = int(opened.space.find([request.stand_in])[0]) if misled and request.stand_in else -1
        space = replace(opened.space, baseline=row) if row >= 0 else opened.space
        return replace(opened, subject=request.subject, space=space)

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        trials = await super().measure(configs)
        if self._is_blind:
            self._keep_stand_in(trials)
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

    @property
    def _is_blind(self) -> bool:
        return bool(self.findings.blind) and not self._request.takes_blind_checks

    def _keep_stand_in(self, trials: Sequence[Trial]) -> None:
        """Even data that shows nothing has shown that this runs, and that the baseline does not."""
        subject, working = self._request.subject, next((trial for trial in trials if trial.ok), None)
        if working and working.config != self._request.baseline and not self._table.trial(subject, working.config):
            kept = replace(working, strategy=CHECK, stamp=self.stamp(working), reference=UNCHECKED)
            self._table.store(subject, [kept])

    def _give_up_if_blind(self) -> None:
        if self._is_blind:
            raise Inconclusive(f"it {self.findings.blind}, so no result could be checked")
