"""Works out a problem's metrics for a trial: from its formulas, or from what a table has kept of them."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress

from tunekit.errors import InputError
from tunekit.problem.formulas import Formula
from tunekit.records import Details, Subject, Trial


def metrics_of(formulas: Mapping[str, Formula], trial: Trial) -> dict[str, float]:
    """One that has no value for this trial is left out, as a figure for show must not cost a search."""
    values = {}
    for name, formula in formulas.items() if trial.ok else ():
        with suppress(InputError):
            values[name] = _value(formula, trial)
    return values


def metric_faults(formulas: Mapping[str, Formula], trial: Trial) -> list[str]:
    """Why `metrics_of` leaves some out."""
    faults = []
    for name, formula in formulas.items():
        try:
            _value(formula, trial)
        except InputError as error:
            faults.append(f"{name} has no value for {trial.config}: {error}")
    return faults


def _value(formula: Formula, trial: Trial) -> float:
    value = formula({**trial.config.params, "time_ms": trial.time_ms})
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    raise InputError(f"{formula.what} must give a finite number, not {value!r}")


def stored_formulas(details: Details, params: Collection[str], subject: Subject) -> dict[str, Formula]:
    """The metrics that a table has kept as expressions, less any that use a name which is not known here."""
    formulas = {}
    for name, text in details.metrics.items():
        if text:
            with suppress(InputError):
                formulas[name] = Formula(text, name, params, subject.sizes, ["time_ms"])
    return formulas


def stored_metrics(details: Details, subject: Subject, trial: Trial) -> dict[str, float]:
    """An expression serves any trial. What a Python function gave holds only at the time that it was given."""
    values = metrics_of(stored_formulas(details, trial.config.params, subject), trial)
    for kept in details.metric_values:
        if kept.config == trial.config and math.isclose(kept.time_ms, trial.time_ms):
            values |= kept.values
    return {name: values[name] for name in details.metrics if name in values}
