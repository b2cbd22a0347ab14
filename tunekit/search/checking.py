"""Checks configurations that come from elsewhere against one launch's reference, with no search."""

import time
from collections.abc import Sequence
from contextlib import closing

from tunekit.errors import TuningError
from tunekit.measure.base import Measurer, Opened
from tunekit.records import Config, Trial
from tunekit.search.ledger import Ledger, with_verdict
from tunekit.tables.base import Table
from tunekit.tables.verdicts import CHECK


async def check(measurer: Measurer, configs: Sequence[Config], table: Table, stand_in: Config | None) -> None:
    """Open the measurer, do what `check_opened` does, and close it."""
    with closing(measurer):
        await check_opened(measurer, await measurer.open(), configs, table, stand_in)


async def check_opened(
    measurer: Measurer, opened: Opened, configs: Sequence[Config], table: Table, stand_in: Config | None
) -> None:
    """Store a verdict on each of `configs` in turn, until one passes.

    `stand_in` is the reference if the problem's own baseline fails.
    """
    ledger = Ledger(measurer, opened, table, CHECK, time.perf_counter())
    baseline, *small_group = (opened.space.config(row) for row in opened.space.references())
    tried: dict[Config, Trial] = {}
    for config in dict.fromkeys([baseline, *([stand_in] if stand_in else small_group)]):
        tried[config] = await _verdict(ledger, config)
        if tried[config].ok:
            break
    if measurer.findings.unverifiable:
        raise TuningError("the baseline's output changes from launch to launch, so nothing can be checked")
    # If no baseline works, the first of these that does becomes the reference, as in a search.
    for config in configs:
        if (tried.get(config) or await _verdict(ledger, config)).ok:
            return


async def _verdict(ledger: Ledger, config: Config) -> Trial:
    (trial,) = await ledger.measurer.measure([config])
    trial = ledger.marked(trial)
    if trial.ok and not ledger.measurer.findings.unverifiable:
        trial = await ledger.certify(trial)
        trial = trial if trial.ok else ledger.marked(trial)
    if trial.ok and ledger.refutation(config):  # It may serve as the reference, but other data does not clear it.
        return trial
    known = ledger.table.trial(ledger.opened.subject, config)
    if known and known.ok and trial.ok and known.stamp == trial.stamp:
        trial = with_verdict(known, trial)
    ledger.refutations.store([trial])
    return trial
