"""Fitting the alarm threshold to a budget of false alarms, on wells that the model had not seen."""

import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import polars as pl
from scipy.stats import chi2

from liftwatch.deploy.reports.alarms import AlarmScores, alarm_scores
from liftwatch.edge_runtime.bundle import Manifest
from liftwatch.edge_runtime.errors import InputError
from liftwatch.training.outcomes import Outcomes

_THRESHOLDS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999)
_CONFIDENCE = 0.8  # that the true rate, and not only the one seen, is within the budget


def parse_rate(text: str) -> float:
    """False alarms a well-month, written as 0.05 or 1/20."""
    match = re.fullmatch(r"(\d*\.?\d+)(?:/(\d*\.?\d+))?", text.replace(" ", ""))
    if not match or not float(match[1]) or not float(match[2] or 1):
        raise InputError(f"--false-alarms {text}: write it like 1/20, for one in 20 well-months")
    return float(match[1]) / float(match[2] or 1)


def fit_alarm(
    outcomes: Outcomes, frame: pl.DataFrame, manifest: Manifest, budget: float
) -> tuple[Manifest, list[str]]:
    """The manifest with the lowest threshold that keeps the budget, and what the data shows.

    A missed fault costs more than a false alarm, so the threshold never rises past the point where
    half of the model's fault answers could no longer raise one.
    """
    if not outcomes.classes:
        return manifest, []
    risk = 1 - outcomes.answers[:, outcomes.classes.index(outcomes.healthy or "")]
    faults = risk[risk > 0.5]
    share = 0.5 if manifest.validation.get("labelled", True) else 0.9  # Most `abnormal` are mild.
    ceiling = float(np.quantile(faults, share)) if len(faults) else 0.5
    for threshold in (value for value in _THRESHOLDS if value <= ceiling):
        tried = _with(manifest, thresholds=_with(manifest.thresholds, alarm=threshold))
        found = alarm_scores(outcomes, frame, tried)
        if not found or not found.healthy_months:
            return manifest, ["the rows have no times, so the alarm threshold stays at 0.5"]
        # An alarm that stays up on a healthy well counts again for each month.
        months_up = int(found.healthy_in_alarm * found.healthy_months)
        found = replace(found, false_alarms=found.false_alarms + months_up)
        if not found.false_alarms or _rate_below(found) <= budget:
            break
    assert found
    record = {
        "budget": budget,
        "false_alarms": found.false_alarms,
        "healthy_well_months": round(found.healthy_months, 2),
        "rate_below": round(_rate_below(found), 4),
        "events": len(found.events),
        "caught": len(found.caught),
    }
    note = _note(found, threshold, budget)
    return _with(tried, validation=manifest.validation | {"alarms": record}), [note]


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
