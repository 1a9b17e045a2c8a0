"""Fitting the alarm threshold to a budget of false alarms, on wells that the model had not seen."""

import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl
from scipy.stats import chi2

from liftwatch.deploy.reports.alarms import AlarmScores, alarm_scores
from liftwatch.edge_runtime import verdict
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.outcomes import Outcomes

_THRESHOLDS = (*(n / 20 for n in range(10, 19)), 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)
_NARROW = 0.2
_CONFIDENCE = 0.8  # that the true rate, and not only the one seen, is within the budget


def parse_rate(text: str) -> float:
    """False alarms a well-month, written as 0.05 or 1/20."""
    match = re.fullmatch(r"(\d*\.?\d+)(?:/(\d*\.?\d+))?", text.replace(" ", ""))
    if not match or not float(match[1]) or not float(match[2] or 1):
        raise InputError(f"--false-alarms {text}: write it like 1/20, for one in 20 well-months")
    return float(match[1]) / float(match[2] or 1)


def fit_alarm(
    outcomes: Outcomes, frame: pl.DataFrame, manifest: Manifest, budget: float
) -> tuple[Manifest, Outcomes, list[str]]:
    """The manifest with the lowest threshold that keeps the budget, and what the data shows.

    Only `ok` answers raise an alarm, so a narrower margin for `unsure` is tried too. It is kept,
    and the outcomes change with it, if it catches more events within the budget.
    """
    if not outcomes.classes:
        return manifest, outcomes, []
    found = alarm_scores(outcomes, frame, manifest)
    if not found or not found.healthy_months:
        return manifest, outcomes, ["the rows have no times, so the alarm threshold stays at 0.5"]
    manifest, found = _lowest(outcomes, frame, manifest, budget)
    if manifest.thresholds.margin > _NARROW and len(found.caught) < len(found.events):
        narrow = _with(manifest, thresholds=_with(manifest.thresholds, margin=_NARROW))
        surer = _narrowed(outcomes)
        narrow, other = _lowest(surer, frame, narrow, budget)
        if _rate_below(other) <= budget and len(other.caught) > len(found.caught):
            manifest, found, outcomes = narrow, other, surer
            manifest.validation = manifest.validation | outcomes.scores()
    record = {
        "budget": budget,
        "false_alarms": found.false_alarms,
        "healthy_well_months": round(found.healthy_months, 2),
        "rate_below": round(_rate_below(found), 4),
        "events": len(found.events),
        "caught": len(found.caught),
    }
    note = _note(found, manifest.thresholds.alarm, budget)
    return _with(manifest, validation=manifest.validation | {"alarms": record}), outcomes, [note]


def _lowest(
    outcomes: Outcomes, frame: pl.DataFrame, manifest: Manifest, budget: float
) -> tuple[Manifest, AlarmScores]:
    """A missed fault costs more than a false alarm, so the search stops before faults fall silent.

    That is where a third of the events caught at first would be lost or, with no labels, where
    only the strongest tenth of the abnormal answers could still raise an alarm.
    """
    risk = 1 - outcomes.answers[:, outcomes.classes.index(outcomes.healthy or "")]
    ceiling = float(np.quantile(risk[risk > 0.5], 0.9)) if (risk > 0.5).any() else 0.5
    tried: list[tuple[Manifest, AlarmScores]] = []
    for threshold in (value for value in _THRESHOLDS if value <= ceiling):
        candidate = _with(manifest, thresholds=_with(manifest.thresholds, alarm=threshold))
        found = alarm_scores(outcomes, frame, candidate)
        assert found
        if tried and 3 * len(found.caught) < 2 * len(tried[0][1].caught):
            break
        # An alarm that stays up on a healthy well counts again for each month.
        months_up = int(found.healthy_in_alarm * found.healthy_months)
        tried.append((candidate, replace(found, false_alarms=found.false_alarms + months_up)))
        if not tried[-1][1].false_alarms or _rate_below(tried[-1][1]) <= budget:
            break
    return tried[-1]


def _narrowed(outcomes: Outcomes) -> Outcomes:
    sure = (pl.col("reason") == verdict.CLOSE) & pl.Series(
        verdict.lead(outcomes.answers) >= _NARROW
    )
    status = pl.when(sure).then(pl.lit("ok")).otherwise("status").alias("status")
    reason = pl.when(sure).then(None).otherwise("reason").alias("reason")
    return replace(outcomes, frame=outcomes.frame.with_columns(status, reason))


def _with(struct: Any, **changes: Any) -> Any:
    return msgspec.structs.replace(struct, **changes)


def _rate_below(found: AlarmScores) -> float:
    """The upper confidence limit of a Poisson rate."""
    return float(chi2.ppf(_CONFIDENCE, 2 * found.false_alarms + 2) / 2 / found.healthy_months)


def _note(found: AlarmScores, threshold: float, budget: float) -> str:
    months, bound = found.healthy_months, _rate_below(found)
    seen = f"an alarm at {threshold:g} gave {found.false_alarms} false alarms"
    seen += f" in {months:.3g} healthy well-months"
    if len(found.events):
        seen += f" and caught {len(found.caught)} of {len(found.events)} events"
    goal = f"the budget of one in {1 / budget:.3g}"
    if bound <= budget:
        return f"{seen}: within {goal}"
    if found.false_alarms > max(1, budget * months):
        return f"{seen}: over {goal}, but a higher threshold would silence most faults"
    return f"{seen}: too little data to show {goal}; it shows at most one in {1 / bound:.2g}"
