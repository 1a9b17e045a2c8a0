"""Answers beside the truth, from validation or from `evaluate`, and their scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from liftwatch.edge_runtime.rows import Array

SAMPLE_COLUMNS: dict[str, Any] = {
    "row": pl.Int64,  # the table's row that holds the label: a window's last
    "well": pl.String,
    "case": pl.String,
    "timestamp": pl.Int64,  # epoch milliseconds
    "status": pl.String,
    "reason": pl.String,
}
QUANTILES = np.array([0.05, 0.5, 0.95])


@dataclass(frozen=True)
class Outcomes:
    """`frame` has SAMPLE_COLUMNS and `truth`. Stopped and unlabelled samples are not in it."""

    frame: pl.DataFrame
    answers: Array  # probabilities, or [low, estimate, high]; NaN for `bad_data`
    classes: list[str]  # empty for an estimate
    healthy: str | None

    @property
    def answered(self) -> Array:
        answered: Array = ~np.isnan(self.answers[:, 0])
        return answered

    @property
    def labels(self) -> Array:
        """The label given, or "" for `bad_data`."""
        best = np.array(self.classes)[np.nan_to_num(self.answers).argmax(1)]
        return np.where(self.answered, best, "")

    def scores(self) -> dict[str, Any]:
        """`unsure` counts by its label, and `bad_data` as wrong."""
        counts = {"samples": len(self.frame), "bad_data": int((~self.answered).sum())}
        return (self._class_scores() if self.classes else self._estimate_scores()) | counts

    def _class_scores(self) -> dict[str, Any]:
        truth, labels = self.frame["truth"].to_numpy().astype(str), self.labels
        right, ok = truth == labels, (self.frame["status"] == "ok").to_numpy()
        members = {str(name): truth == name for name in np.unique(truth)}
        per_class = {
            name: {
                "samples": int(rows.sum()),
                "recall": float(right[rows].mean()),
                "f1": float(2 * right[rows].sum() / (rows.sum() + (labels == name).sum())),
            }
            for name, rows in members.items()
        }
        confidence = self.answers[self.answered].max(1)
        return {
            "macro_f1": macro_f1(truth, labels),
            "error": float(1 - right.mean()),
            "ok_error": float(1 - right[ok].mean()) if ok.any() else None,
            "ok_share": float(np.mean([ok[rows].mean() for rows in members.values()])),
            "calibration_error": calibration_error(confidence, right[self.answered]),
            "classes": per_class,
        }

    def _estimate_scores(self) -> dict[str, Any]:
        """An estimate withheld as `bad_data` has no error to measure; it counts as not covered."""
        truth = self.frame["truth"].to_numpy()
        inside = (self.answers[:, 0] <= truth) & (truth <= self.answers[:, 2])
        by_well = self.frame.with_columns(inside=inside).group_by("well").agg(pl.mean("inside"))
        truth, answers = truth[self.answered], self.answers[self.answered]
        if not len(truth):
            return {"mae": None, "coverage": 0.0}
        errors = truth[:, None] - answers
        return {
            "mae": float(np.abs(errors[:, 1]).mean()),
            "r2": float(1 - (errors[:, 1] ** 2).mean() / max(truth.var(), 1e-30)),
            "pinball": float(np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors).mean()),
            "coverage": float(np.sort(by_well["inside"].to_numpy()).mean()),
            "width": float((answers[:, 2] - answers[:, 0]).mean()),
        }


def macro_f1(truth: Array, labels: Array) -> float:
    """Averaged over the classes that occur in `truth`."""
    pairs = [(truth == name, labels == name) for name in np.unique(truth)]
    return float(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))


def calibration_error(confidence: Array, right: Array, bins: int = 10) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(place, confidence - right)).sum() / max(1, len(right)))
