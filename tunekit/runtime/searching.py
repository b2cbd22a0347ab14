"""Runs the loop for one launch. Its imports are the heavy ones, so the tuner loads it in the background."""

from collections.abc import Sequence
from dataclasses import replace

from tunekit.measure.base import Opened
from tunekit.measure.blocking import run_inline
from tunekit.measure.hosts import ContextHost
from tunekit.measure.live import LiveMeasurer
from tunekit.records import Config, Trial
from tunekit.runtime.request import Request
from tunekit.search.loop import Options, search
from tunekit.search.result import Result
from tunekit.search.strategy import Strategy


class Inconclusive(Exception):
    """On this launch's data a wrong configuration would pass its check. Nothing was stored."""


class _Measurer(LiveMeasurer):
    def __init__(self, request: Request) -> None:
        super().__init__(request.problem, ContextHost(request.queue, request.program))
        self._request = request

    async def open(self) -> Opened:
        return replace(await super().open(), subject=self._request.subject)

    async def measure(self, configs: Sequence[Config]) -> list[Trial]:
        trials, request = await super().measure(configs), self._request
        blind = self.findings.idle or self.findings.blank
        if blind and not request.problem.expected and (request.problem.values or request.group_word):
            raise Inconclusive
        return trials


def run(request: Request, strategy: Strategy | str, options: Options) -> Result:
    return run_inline(search(_Measurer(request), strategy, **options))
